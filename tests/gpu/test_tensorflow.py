"""What needs TensorFlow on a real card."""

import importlib.util

import pytest

from numabench.machine.discovery.sysfs import read_topology
from tests.support.bench import BRIEF, by_name

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not importlib.util.find_spec("tensorflow"), reason="needs tensorflow"),
]
ONCE = BRIEF | {"rounds": 1, "timeout": "10m"}
MLP = {"model": "mlp", "device": "gpu:0", "args": {"width": 8192}, "batch": 4096}
WEIGHTS_MIB = 2 * 8192**2 * 4 / 2**20


def test_a_model_runs_on_the_card_and_is_waited_for(bench, card):
    variants = {
        "larger": {"batch": 8 * 4096},
        "copying": {"copy_inputs": True},
        "jit": {"xla": "jit"},
    }
    found = by_name(bench.run(base=MLP, variants=variants, measure=ONCE))
    baseline = found["baseline"]
    assert all(variant["placement"]["ok"] for variant in found.values())
    assert found["copying"]["output"]["check"] == "passed"
    # Queuing the work takes the same time at any batch.
    assert found["larger"]["step_ms"]["mean"] > 3 * baseline["step_ms"]["mean"]
    assert WEIGHTS_MIB < baseline["peak_gpu_mib"] < baseline["gpus"][0]["driver_mib"]
    assert baseline["gpus"][0]["driver_mib"] < card.memory_mib / 2
    [first, *_] = bench.records("group")[0]["trials"]
    assert any("MatMul" in op for op in first["graph"]["devices"]["GPU:0"])


def test_a_full_card_fails_one_variant(bench, card):
    base = MLP | {"args": {"width": 16384, "features": 1, "depth": 1}}
    found = by_name(bench.run(base=base, vary={"batch": [2**24]}, measure=ONCE))
    assert found[f"batch={2**24}"]["reason"].startswith("ran out of GPU memory")
    assert found["baseline"]["status"] == "ok"


def test_replicas_on_two_cards_train_as_one_does(bench, card):
    if not read_topology().visible_gpus[1:]:
        pytest.skip("needs two GPUs")
    base = MLP | {"mode": "training"}
    pair = by_name(bench.run(base=base, vary={"device": ["gpu:0+1"]}, measure=ONCE))[
        "device=gpu:0+1"
    ]
    assert pair["output"]["check"] == "passed"
    assert pair["scaling_efficiency"] is not None
    assert all(gpu["peak_mib"] > WEIGHTS_MIB for gpu in pair["gpus"])
