"""TensorFlow's side of `device`, for real: on logical CPU devices, and on a card it cannot open."""

import pytest

from tests.support.bench import BRIEF, by_name
from tests.support.driver import MockHost

ONCE = BRIEF | {"rounds": 1}


@pytest.mark.preloads_tensorflow
def test_replicas_train_and_infer_as_one_device_does(bench):
    bench.write(
        "net.py",
        """
        import keras
        def build():
            layers = [keras.Input((8,)), keras.layers.Dense(16, "relu"), keras.layers.Dense(3)]
            return keras.Sequential(layers)
        """,
    )
    base = {"model": "convnet", "args": {"size": 8, "width": 4, "depth": 1}, "batch": 4}
    two = {"device": "cpu:0+1"}
    own = {"model": "net.py:build", "args": None, "mode": "training"}
    variants = {
        "inferring": two,
        "copying": two | {"copy_inputs": True},
        "training": two | {"mode": "training"},
        "own": two | own,
    }
    found = by_name(bench.run(base=base, variants=variants, measure=ONCE))
    graphs = {t["variant"]: t["graph"] for g in bench.records("group") for t in g["trials"]}
    for name in variants:
        variant = found[name]
        assert variant["status"] == "ok", variant["reason"]
        assert variant["output"]["check"] == "passed", (name, variant["output"])
        assert variant["items_per_s"] == pytest.approx(8 / variant["step_ms"]["mean"] * 1e3)
        products = [
            sum(count for op, count in ops.items() if "MatMul" in op)
            for ops in graphs[name]["devices"].values()
        ]
        assert products[0] > 0
        assert products == [products[0]] * 2
    for name in ("inferring", "training", "own"):
        single = found[found[name]["baseline"]]["items_per_s"]
        assert found[name]["scaling_efficiency"] == pytest.approx(
            found[name]["items_per_s"] / (2 * single)
        )


@pytest.mark.rig
def test_a_model_never_runs_on_the_cpu_in_place_of_a_gpu(bench):
    """NVML shows a card, which TensorFlow cannot open."""
    bench.write(
        "own.py",
        """
        def build(kind=None):
            if not kind:
                return lambda: None
            import tensorflow as tf
            model = tf.keras.Sequential([tf.keras.Input((2,)), tf.keras.layers.Dense(1)])
            return model if kind == "model" else lambda: model(tf.ones((1, 2)))
        """,
    )
    variants = {kind: {"args.kind": kind, "device": "gpu:0"} for kind in ("model", "step")}
    status, summary = MockHost(bench, cuda=False).run(
        base={"model": "own.py:build"}, variants=variants, measure=ONCE
    )
    assert status == 0
    for name in variants:
        variant = by_name(summary)[name]
        assert variant["status"] == "skipped"
        assert "tensorflow[and-cuda]" in variant["reason"]
