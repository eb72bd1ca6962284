import json
import shutil
import subprocess
import tarfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from numabench.errors import NumabenchError
from numabench.machine.discovery.sysfs import read_topology
from numabench.machine.discovery.sysroot import save_sysroot
from numabench.machine.ids import format_list, parse_list, parse_mask
from tests.support.bench import REPOSITORY, require
from tests.support.machines import machine, machines, write_files, write_sysroot

DUMPS = REPOSITORY.parent / "shared/machines"
CPU = "sys/devices/system/cpu"
HYBRIDS = {"hybrid-p-e": "12-19", "arm-gb10": "0-4,10-14"}


@pytest.mark.parametrize("name", sorted(path.stem for path in DUMPS.glob("*.json")))
def test_agrees_with_hwloc_on_a_real_machines_dump(name, tmp_path):
    with tarfile.open(DUMPS / f"{name}.tar.xz") as archive:
        archive.extractall(tmp_path / "dump", filter="data")
    topology = read_topology(tmp_path / "dump")
    found, expected = topology.as_json(), json.loads((DUMPS / f"{name}.json").read_text())
    assert [socket["cpus"] for socket in found["sockets"]] == expected["sockets"]
    assert {str(node["id"]): node["cpus"] for node in found["nodes"]} == expected["nodes"]
    for key in ("cores", "l3"):
        assert found[key] == sorted(expected[key])
    for key in ("kinds", "allowed_cpus"):
        assert found[key] == expected[key]
    assert format_list(topology.efficiency) == HYBRIDS.get(name, "")
    assert all(node.distances[node.id] == 10 for node in topology.nodes)
    save_sysroot(tmp_path / "saved", tmp_path / "dump")
    assert read_topology(tmp_path / "saved") == topology


def test_agrees_with_hwloc_on_this_machine():
    require(shutil.which("hwloc-calc"), "needs hwloc: make rigs")

    def calc(*arguments):
        command = ["hwloc-calc", "--disallowed", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()

    def groups(kind):
        count = int(calc("--number-of", kind, "all") or 0)
        lists = (
            calc("--physical-output", "--intersect", "pu", f"{kind}:{n}") for n in range(count)
        )
        return set(map(parse_list, lists)) - {frozenset()}

    topology = read_topology()
    assert set(topology.sockets) == groups("package")
    assert set(topology.cores) == groups("core")
    assert set(topology.l3) == groups("l3cache")
    assert {node.cpus for node in topology.nodes if node.cpus} == groups("numanode")


def test_a_saved_sysroot_describes_this_machine(tmp_path):
    save_sysroot(tmp_path)
    assert read_topology(tmp_path) == read_topology()
    assert "Pid" not in (tmp_path / "proc/self/status").read_text()


@settings(max_examples=25)
@given(machines(), st.booleans())
def test_reads_back_any_machine_from_lists_or_masks(tmp_path_factory, topology, masks):
    assert (
        read_topology(write_sysroot(tmp_path_factory.mktemp("root"), topology, masks=masks))
        == topology
    )


@given(st.frozensets(st.integers(0, 2000)))
def test_id_lists_and_masks_round_trip(ids):
    assert parse_list(format_list(ids)) == parse_mask(f"{sum(1 << n for n in ids):x}") == ids


@pytest.mark.parametrize(("siblings", "sockets"), [(["0-1", "0-1", "2-3", "2-3"], 2), ("0123", 1)])
def test_a_package_id_of_minus_one(tmp_path, siblings, sockets):
    write_sysroot(tmp_path, machine(1, cores=4, threads=1))
    for cpu, listed in enumerate(siblings):
        folder = tmp_path / f"{CPU}/cpu{cpu}/topology"
        write_files(folder, {"physical_package_id": -1, "package_cpus_list": listed})
    assert len(read_topology(tmp_path).sockets) == sockets


@pytest.mark.parametrize("files", [{f"{CPU}/online": "0-2"}, {f"{CPU}/cpu3/online": 0}])
def test_an_offline_cpu_is_in_no_group(tmp_path, files):
    topology = read_topology(write_files(write_sysroot(tmp_path, machine(1, cores=2)), files))
    assert topology.cores == ({0, 2}, {1})
    assert topology.nodes[0].cpus == topology.l3[0] == topology.allowed_cpus == {0, 1, 2}


@pytest.mark.parametrize(
    ("files", "efficiency"),
    [
        ({"sys/devices/cpu_atom/cpus": "1"}, {1}),
        ({f"{CPU}/cpu0/cpu_capacity": 400, f"{CPU}/cpu1/cpu_capacity": 1024}, {0}),
        ({f"{CPU}/cpu{n}/cpufreq/cpuinfo_max_freq": khz for n, khz in enumerate([50, 52])}, set()),
    ],
)
def test_tells_hybrid_cores_from_favoured_ones(tmp_path, files, efficiency):
    write_sysroot(tmp_path, machine(1, cores=2, threads=1))
    assert read_topology(write_files(tmp_path, files)).efficiency == efficiency


def test_a_folder_that_is_no_sysroot_is_refused(tmp_path):
    with pytest.raises(NumabenchError, match="topology --save"):
        read_topology(tmp_path)
    with pytest.raises(NumabenchError, match="damaged"):
        read_topology(write_files(write_sysroot(tmp_path, machine()), {f"{CPU}/online": "zero"}))
