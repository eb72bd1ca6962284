import json
import tarfile
from dataclasses import replace

import pytest

from numabench.errors import NumabenchError
from numabench.machine.discovery.sysfs import read_topology
from numabench.machine.discovery.sysroot import save_sysroot
from numabench.machine.gpus.nvml import Device
from numabench.machine.gpus.visible import visible_by_rule
from tests.support.bench import REPOSITORY
from tests.support.driver import ADDRESSES, UUIDS, MockHost
from tests.support.machines import machine, with_gpus, write_files, write_sysroot

SERVER = with_gpus(machine(sockets=2, cores=2, cpuless=1), 0, 1, None)
DEVICES = [
    Device("0000:01:00.0", "GPU-aa11"),
    Device("0000:02:00.0", "GPU-aa22"),
    Device("0000:03:00.0", "MIG-cc11", aliases=("MIG-GPU-bb/1/0", "GPU-bb")),
    Device("0000:03:00.0", "MIG-cc22", aliases=("MIG-GPU-bb/2/0", "GPU-bb")),
]


@pytest.fixture(autouse=True)
def _no_inherited_choice(monkeypatch):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    ("variable", "shown"),
    [
        (None, [0, 1, 2, 3]),
        ("", []),
        ("-1", []),
        ("NoDevFiles", []),
        ("1", [1]),
        ("1, 0", [1, 0]),
        ("0,7,1", [0]),
        ("1,-1,0", [1]),
        ("0,0", []),
        ("GPU-aa22,GPU-aa11", [1, 0]),
        ("GPU-aa2", [1]),
        ("GPU-aa", []),
        ("MIG-cc22", [3]),
        ("MIG-GPU-bb/2/0", [3]),
        ("GPU-bb", [2]),
        ("2", [2]),
    ],
)
def test_reads_every_form_of_cuda_visible_devices(variable, shown):
    assert visible_by_rule(DEVICES, variable) == [DEVICES[number] for number in shown]


def test_a_sysroot_gives_each_card_its_node_and_nearest_cpus(tmp_path):
    gpus = read_topology(write_sysroot(tmp_path / "a", SERVER)).gpus
    assert gpus == tuple(replace(gpu, memory_mib=None) for gpu in SERVER.gpus)
    assert [sorted(gpu.cpus) for gpu in gpus] == [[0, 1, 4, 5], [2, 3, 6, 7], []]
    save_sysroot(tmp_path / "saved", tmp_path / "a")
    assert read_topology(tmp_path / "saved").gpus == gpus


def test_numbers_count_the_visible_devices(tmp_path, monkeypatch):
    root = write_sysroot(tmp_path, SERVER)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2,0")
    found = [(gpu.index, gpu.pci[5:7], gpu.node) for gpu in read_topology(root).gpus]
    assert found == [(0, "03", None), (1, "01", 0), (None, "02", 1)]
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    assert "CUDA_VISIBLE_DEVICES='' hides every GPU" in read_topology(root).gpu_fault


def test_the_user_can_supply_a_node(tmp_path, monkeypatch):
    root = write_sysroot(tmp_path, SERVER)
    monkeypatch.setenv("NUMABENCH_GPU_NODES", "0000:03:00.0=1, 0000:02:00.0=2")
    _, without_cpus, supplied = read_topology(root).gpus
    assert (supplied.node, supplied.cpus) == (1, SERVER.node[1].cpus)
    assert (without_cpus.node, without_cpus.cpus) == (2, SERVER.node[0].cpus)
    for value, message in [
        ("1", "is not ADDRESS=NODE"),
        ("0000:03:00.1=0", "did you mean '0000:03:00.0'"),
        ("0000:03:00.0=9", "no node 9"),
    ]:
        monkeypatch.setenv("NUMABENCH_GPU_NODES", value)
        with pytest.raises(NumabenchError, match=message):
            read_topology(root)


def test_a_damaged_listing_is_refused(tmp_path):
    root = write_files(write_sysroot(tmp_path, SERVER), {"nvml.json": "[1]"})
    with pytest.raises(NumabenchError, match=r"nvml\.json: damaged"):
        read_topology(root)


def test_a_virtual_machines_card_has_no_node(bench):
    dump = REPOSITORY.parent / "shared/machines/vm-gpu-no-node.tar.xz"
    if not dump.exists():
        pytest.skip("needs the dumps of real machines")
    with tarfile.open(dump) as archive:
        archive.extractall("dump", filter="data")
    [gpu] = json.loads(bench.cli("topology", "--sysroot", "dump", "--json").stdout)["gpus"]
    assert (gpu["index"], gpu["pci"], gpu["node"], gpu["cpus"]) == (0, "0000:06:00.0", None, [])
    assert "NUMABENCH_GPU_NODES=0000:06:00.0=" in bench.cli("topology", "--sysroot", "dump").stdout


def test_nvml_names_cards_and_slices_and_a_saved_sysroot_keeps_them(bench):
    host = MockHost(bench, "mig")
    gpus = host.gpus("--save", "saved")
    assert [(gpu["index"], gpu["pci"], gpu["uuid"][:6]) for gpu in gpus] == [
        (0, ADDRESSES[0], "GPU-aa"),
        (1, ADDRESSES[1], "MIG-cc"),
        (2, ADDRESSES[1], "MIG-dd"),
    ]
    assert (gpus[0]["name"], gpus[0]["memory_mib"]) == ("Mock", 1000)
    assert host.gpus("--sysroot", "saved") == gpus
    assert host.gpus(CUDA_VISIBLE_DEVICES=f"MIG-{UUIDS[1]}/4/0")[0] == gpus[2] | {"index": 0}


def test_cuda_itself_orders_unlike_cards(bench):
    host = MockHost(bench, "unlike")
    assert [gpu["uuid"] for gpu in host.gpus()] == UUIDS[::-1]
    assert [gpu["uuid"] for gpu in host.gpus(CUDA_DEVICE_ORDER="PCI_BUS_ID")] == UUIDS


def test_a_card_without_a_driver_cannot_be_used(tmp_path, monkeypatch):
    from numabench.machine.gpus import discovery, nvml

    monkeypatch.setattr(nvml, "_LIBRARY", "libnvidia-absent.so.1")
    monkeypatch.setattr(nvml, "_nvml", nvml._nvml.__wrapped__)
    found, fault = discovery.read_gpus(write_sysroot(tmp_path, SERVER), SERVER.nodes, live=True)
    assert [gpu.index for gpu in found] == [None] * 3
    assert "driver is not working (libnvidia-absent.so.1 is not installed)" in fault
