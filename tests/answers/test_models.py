"""Models with a pool of batches, in real runs. Most are ONNX files, which start quickly."""

import json

import numpy as np
import pytest

from tests.support.bench import BRIEF, by_name
from tests.support.own_files import save_onnx
from tests.support.stored import command

ONCE = BRIEF | {"rounds": 1}
TWELVE_HEADS = """
    import keras

    def build():
        x = keras.Input((4,))
        return keras.Model(x, [keras.layers.Dense(3)(x) for _ in range(12)])
"""


@pytest.fixture(autouse=True)
def _own_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def save(name, nodes, shape, outputs=("y",), **weights):
    save_onnx(name, {"x": ("f4", ["batch", *shape])}, nodes, outputs, **weights)


def output_finding(bench, capsys, **base):
    bench.scenario(base={"model": "new.onnx"} | base, gate={"output": "same"}, measure=ONCE)
    done = command(capsys, "check", "s.yaml", "--against-set", "model=old.onnx", "--json")
    assert done.out, done.err
    findings = json.loads(done.out)["findings"]
    return next(one for one in findings if one["metric"] in ("output", "status"))


@pytest.mark.parametrize(
    ("op", "bad_rows", "reason"), [("Sqrt", range(1, 64), "NaN"), ("Relu", [37], "is off by")]
)
def test_every_real_row_is_checked(bench, capsys, op, bad_rows, reason):
    rows = np.random.default_rng(0).uniform(1, 2, (64, 4)).astype("float32")
    rows[bad_rows] *= -1
    np.savez("rows.npz", x=rows)
    save("old.onnx", [("Abs", "x", "a"), (op, "a", "y")], [4])
    save("new.onnx", [(op, "x", "y")], [4])
    finding = output_finding(bench, capsys, inputs="rows.npz")
    assert finding["outcome"] == "regression"
    assert reason in finding["reason"]


def test_every_length_is_checked(bench, capsys):
    largest = {"axes": [1]}
    save("old.onnx", [("ReduceMean", "x", "y", largest)], ["length", 4])
    nodes = [("Slice", "x start end axis", "head"), ("ReduceMean", "head", "y", largest)]
    save("new.onnx", nodes, ["length", 4], start=[0], end=[16], axis=[1])
    finding = output_finding(bench, capsys, inputs={"x": {"shape": ["16-128", 4]}})
    assert (finding["outcome"], "is off by" in finding["reason"]) == ("regression", True)


def test_the_outputs_of_a_file_are_matched_by_name(bench, capsys):
    nodes = [("Sin", "x", "a"), ("Cos", "x", "b")]
    save("old.onnx", nodes, [4], ("a", "b"))
    save("new.onnx", nodes, [4], ("b", "a"))
    assert output_finding(bench, capsys)["outcome"] == "pass"


@pytest.mark.parametrize(("axis", "check"), [(0, "failed"), (1, "passed")])
def test_a_merged_batch_must_give_each_request_its_own_answer(bench, capsys, axis, check):
    nodes = [("ReduceMax", "x", "top", {"axes": [axis]}), ("Add", "x top", "y")]
    save("model.onnx", nodes, [4])
    base, vary = {"model": "model.onnx", "rate": 10**5}, {"batching": [{"size": 4}]}
    output = bench.run(base=base, vary=vary, measure=ONCE)["variants"][1]["output"]
    assert output["check"] == check
    if check == "passed":
        text = " ".join(command(capsys, "report", bench.out).out.split())
        assert "The check covered all 64 inputs, in every merged size." in text
    else:
        assert "requests merged, its output is off by" in output["reason"]


@pytest.mark.rig
def test_a_file_that_draws_random_numbers_is_not_wrong_for_drawing_others(bench):
    save("noisy.onnx", [("RandomNormalLike", "x", "noise"), ("Add", "x noise", "y")], [4])
    vary = {"runtime": ["openvino"]}
    _, variant = bench.run(base={"model": "noisy.onnx"}, vary=vary, measure=ONCE)["variants"]
    assert (variant["output"]["check"], variant["output"]["differs"]) == ("unchecked", True)
    assert "draws random numbers" in variant["output"]["reason"]


@pytest.mark.rig
def test_a_quantised_model_has_the_tolerance_of_int8_in_another_runtime(bench):
    from onnxruntime.quantization import quantize_dynamic

    random, nodes, weights = np.random.default_rng(1), [], {}
    for n, (source, result) in enumerate(zip("xabcde", "abcdey", strict=True)):
        weights[f"w{n}"] = random.normal(0, 0.17, (64, 64)).astype("float32")
        nodes += [("MatMul", f"{source} w{n}", f"m{n}"), ("Tanh", f"m{n}", result)]
    save("float.onnx", nodes, [32, 64], **weights)
    quantize_dynamic("float.onnx", "int8.onnx")
    vary = {"runtime": ["openvino"]}
    output = bench.run(base={"model": "int8.onnx"}, vary=vary, measure=ONCE)["variants"][1][
        "output"
    ]
    assert (output["check"], output["tolerance"]) == ("passed", pytest.approx(0.25, 0.1))


@pytest.mark.rig
@pytest.mark.preloads_tensorflow
def test_a_converted_model_keeps_the_order_of_a_dozen_outputs(bench):
    bench.write("heads.py", TWELVE_HEADS)
    vary = {"runtime": ["onnxruntime", "openvino", "litert"]}
    found = by_name(bench.run(base={"model": "heads.py:build"}, vary=vary, measure=ONCE))
    assert [variant["output"]["check"] for variant in found.values()] == ["passed"] * 4
