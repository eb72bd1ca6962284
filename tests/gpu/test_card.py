"""What needs a real card, but no TensorFlow."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys

import pytest

from numabench.machine.discovery.sysfs import read_topology
from numabench.machine.gpus import nvml
from numabench.machine.gpus.visible import visible_by_rule, visible_to_cuda
from tests.support.bench import BRIEF, by_name, warnings_of

pytestmark = pytest.mark.gpu
ONCE = BRIEF | {"rounds": 1, "min_time": 0.5, "timeout": "5m"}
TORCH = {"model": "steps.py:torch_products", "device": "gpu:0"}
MATRIX_MIB = 8192**2 * 4 / 2**20


def needs(module):
    return pytest.mark.skipif(not importlib.util.find_spec(module), reason=f"needs {module}")


def test_discovery_agrees_with_nvidia_smi(bench, card):
    query = ["nvidia-smi", "--query-gpu=uuid,pci.bus_id,name,memory.total", "--format=csv,nounits"]
    rows = subprocess.run(query, capture_output=True, text=True, check=True).stdout.splitlines()
    assert f"{card.uuid}, 0000{card.pci.upper()}, {card.name}, {card.memory_mib}" in rows
    live = json.loads(bench.cli("topology", "--json", "--save", "saved").stdout)
    saved = json.loads(bench.cli("topology", "--json", "--sysroot", "saved").stdout)
    assert saved["gpus"] == live["gpus"] != []


@pytest.mark.parametrize(
    "variable",
    ["", "0", "-1", "99", "0,99", "99,0", "0,-1", "0,0", "{uuid}", "{uuid:.12}", "GPU-z"],
)
def test_cuda_reads_the_variable_as_we_do(card, monkeypatch, variable):
    variable = variable.format(uuid=card.uuid)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", variable)
    monkeypatch.setenv("CUDA_DEVICE_ORDER", "PCI_BUS_ID")
    devices = nvml.list_devices()
    assert visible_by_rule(devices, variable) == visible_to_cuda(devices)


@pytest.mark.parametrize(
    "framework", [pytest.param(name, marks=needs(name)) for name in ("torch", "jax")]
)
def test_the_clock_waits_for_the_card_and_the_card_is_recorded(bench, card, framework):
    """Unawaited, a step would take a hundredth of its true time."""
    base = TORCH | {"model": f"steps.py:{framework}_products"}
    summary = bench.run(base=base, measure=ONCE)
    [variant] = summary["variants"]
    [gpu] = variant["gpus"]
    true_ms = float((bench.folder / "true-ms").read_text())
    print(json.dumps([true_ms, variant["step_ms"], gpu, summary["warnings"]], indent=1))
    assert true_ms / 2 < variant["step_ms"]["p50"] < 2 * true_ms
    assert (gpu["uuid"], gpu["pci"]) == (card.uuid, card.pci)
    assert 2 * MATRIX_MIB <= variant["peak_gpu_mib"] < gpu["driver_mib"] < card.memory_mib / 2
    assert gpu["utilisation"] > 0.5
    assert 100 < gpu["clock_mhz"] < 5000
    assert 10 < gpu["power_w"] < 2000
    assert gpu["joules_per_item"] == pytest.approx(gpu["power_w"] * true_ms / 1e3, rel=0.5)
    assert not warnings_of(summary, "gpu-shared")


@needs("torch")
def test_variants_share_a_card_and_each_fault_fails_its_own(bench, card):
    variants = {
        "near": {"cpus": "gpu"} if card.node is None or shutil.which("numactl") else {},
        "copying": {"copy_inputs": True},
        "too-large": {"args.item_mib": 2 * card.memory_mib},
        "on-the-cpu": {"args": {"device": "cpu", "size": 64}},
        "hidden": {"device": "cpu"},
    }
    found = by_name(bench.run(base=TORCH, variants=variants, measure=ONCE))
    assert found["too-large"]["reason"].startswith("ran out of GPU memory")
    assert "did not use gpu:0" in found["on-the-cpu"]["reason"]
    assert "No CUDA GPUs are available" in found["hidden"]["reason"]
    assert found["near"]["status"] == found["copying"]["status"] == "ok"
    assert found["copying"]["peak_gpu_mib"] > found["baseline"]["peak_gpu_mib"] + MATRIX_MIB / 2
    if variants["near"] and card.node is not None:
        assert set(found["near"]["placement"]["cpus"]) == card.cpus & read_topology().allowed_cpus
        assert found["near"]["gpus"][0]["near"]
    assert "interleaved" in {group["schedule"] for group in bench.records("group")}


@needs("torch")
def test_the_largest_batch_fills_the_card(bench, card):
    """Five items and a half would fill it."""
    args = {"size": 256, "item_mib": int(card.memory_mib / 5.5)}
    summary = bench.run(base=TORCH | {"batch": "max", "args": args}, measure=ONCE)
    [variant] = summary["variants"]
    assert variant["settings"]["batch"] == 5
    assert variant["batch_limit"] == "a batch of 6 ran out of GPU memory"
    assert variant["peak_gpu_mib"] > 5 * args["item_mib"]


@needs("torch")
def test_a_script_is_timed_and_a_stranger_is_reported(bench, card):
    loop = "for _ in numabench.steps(range(10**6)):\n    step()"
    bench.write("loop.py", f"import numabench, steps\nstep = steps.torch_products(1)\n{loop}")
    hold = "import torch; x = torch.ones(1, device='cuda'); print(flush=True); open(0).read()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    env = os.environ | {"CUDA_VISIBLE_DEVICES": card.uuid}
    with subprocess.Popen([sys.executable, "-c", hold], env=env, **pipes) as stranger:
        stranger.stdout.readline()
        base = {"command": [sys.executable, "loop.py"], "device": "gpu:0"}
        summary = bench.run(base=base, measure=ONCE)
    true_ms = float((bench.folder / "true-ms").read_text())
    assert true_ms / 2 < summary["variants"][0]["step_ms"]["p50"] < 2 * true_ms
    assert warnings_of(summary, "gpu-shared")
