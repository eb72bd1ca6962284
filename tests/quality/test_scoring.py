"""Scoring real models, in this process, and what is said of bad rows, labels and metrics."""

import json
from pathlib import Path

import numpy as np
import pytest

from numabench import NumabenchError
from numabench.runner.launcher import spec_of
from numabench.workloads.quality.metrics import metric_named
from numabench.workloads.quality.scoring import Scoring, score_rows
from numabench.workloads.spec import Spec
from tests.support.classifier import CENTRES, labelled_rows, save_classifier
from tests.support.own_files import load_file, plan_with, save_onnx
from tests.support.synthetic import plan_of

ROWS = labelled_rows(50)
IS_RIGHT = ((ROWS["x"] @ CENTRES.T).argmax(axis=1) == ROWS["label"]).astype(float).tolist()


@pytest.fixture(autouse=True)
def files(bench):
    save_classifier("m.onnx")
    np.savez("dev.npz", **ROWS)


def save_lines(name, rows):
    lines = [{key: rows[key][n].tolist() for key in rows} for n in range(len(rows["x"]))]
    Path(name).write_text("".join(f"{json.dumps(line)}\n" for line in lines))


def scores(
    metric="accuracy", model="m.onnx", *, baseline=True, labels="label", output=None, **more
):
    settings = {"inputs": "dev.npz"} | more
    spec = Spec(**spec_of(plan_with(model, **settings)))
    asked = Scoring(metric, labels, output, 0.99, "outputs", baseline)
    return score_rows(load_file(model, **settings)[1], spec, asked, lambda _: None).rows


@pytest.mark.parametrize("batch", [1, 7, 64])
@pytest.mark.parametrize("inputs", ["dev.npz", "dev.jsonl"])
def test_each_row_is_scored_once_whatever_the_batch(batch, inputs):
    save_lines("dev.jsonl", ROWS)
    assert scores(batch=batch, inputs=inputs) == IS_RIGHT


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_file_larger_than_a_pool_is_scored_whole(monkeypatch, save, order):
    for module in ("npz", "real"):
        monkeypatch.setattr(f"numabench.workloads.inputs.{module}.MOST_BYTES", 500)
    save("dev.npz", images=np.asarray(ROWS["x"], order=order), label=ROWS["label"])
    assert load_file("m.onnx", inputs="dev.npz", batch=3)[1].pool.rows < 15
    assert scores(batch=3) == IS_RIGHT


@pytest.mark.parametrize("limit", ["real._MOST_BATCHES", "lines._MOST_LINES"])
def test_a_long_file_of_lines_is_scored_whole(monkeypatch, limit):
    monkeypatch.setattr(f"numabench.workloads.inputs.{limit}", 7)
    save_lines("dev.jsonl", ROWS)
    assert scores(batch=3, inputs="dev.jsonl") == IS_RIGHT


def test_agreement_and_cosine_are_with_the_baselines_output():
    other = CENTRES + np.random.default_rng(2).normal(0, 1.5, CENTRES.shape).astype(np.float32)
    save_classifier("other.onnx", other)
    ours, theirs = ROWS["x"] @ other.T, ROWS["x"] @ CENTRES.T
    cosines = (ours * theirs).sum(1) / np.linalg.norm(ours, axis=1) / np.linalg.norm(theirs, axis=1)
    agrees = ours.argmax(1) == theirs.argmax(1)
    assert 0 < agrees.mean() < 1
    for metric, wanted in {"agreement": 1.0 * agrees, "cosine": cosines.clip(0)}.items():
        assert scores(metric, labels=None) == [1] * 50
        found = scores(metric, "other.onnx", baseline=False, labels=None, batch=8)
        assert found == pytest.approx(wanted, abs=1e-5)


@pytest.mark.parametrize(
    ("output", "labels"),
    [
        ([[0.9], [0.4], [0.6]], [1, 0, 0]),
        ([3.0, -1.0, 0.4], [[1], [0], [0]]),
        ([2, 0, 1], [2, 0, 0]),
        ([[0.0, 1.0], [1.0, 0.0], [0.0, 1.0]], [[0, 1], [1, 0], [1, 0]]),
    ],
    ids=["probability", "logit", "class", "one-hot"],
)
def test_accuracy_reads_the_usual_forms_of_outputs_and_labels(output, labels):
    metric = metric_named("accuracy", labels)
    metric.add(np.array(output), 3)
    assert metric.scores([]) == [1, 1, 0]


def save_quantised_copy(name):
    """The classifier with an output in uint8, whose zero point is far from 0."""
    if name.endswith(".onnx"):
        nodes = [("MatMul", "x w", "logits"), ("QuantizeLinear", "logits scale zero", "y")]
        weights = {"w": CENTRES.T, "scale": np.abs(ROWS["x"] @ CENTRES.T).max() / 127}
        inputs = {"x": ("float32", ["batch", CENTRES.shape[1]])}
        return save_onnx(name, inputs, nodes, ["y"], zero=np.uint8(128), **weights)
    import tensorflow as tf

    step = tf.function(lambda x: x @ CENTRES.T).get_concrete_function(ROWS["x"][:1])
    converter = tf.lite.TFLiteConverter.from_concrete_functions([step])
    converter.optimizations, converter.inference_output_type = [tf.lite.Optimize.DEFAULT], tf.uint8
    converter.representative_dataset = lambda: ([row[None]] for row in ROWS["x"])
    Path(name).write_bytes(converter.convert())
    return name


@pytest.mark.parametrize("runtime", [{}, {"runtime": "openvino"}], ids=["own", "openvino"])
@pytest.mark.parametrize("name", ["q.onnx", "q.tflite"])
def test_a_quantised_output_is_scored_as_the_numbers_that_it_stands_for(name, runtime):
    scores("cosine", labels=None)
    found = scores("cosine", save_quantised_copy(name), baseline=False, labels=None, **runtime)
    assert np.mean(found) > 0.99


def test_a_variant_cannot_pass_through_the_size_of_its_outputs(bench):
    bench.write("score.py", "def true(y, labels): return y[range(len(y)), labels].clip(0)")
    scores("score.py:true")
    save_classifier("wrong.onnx", 100 * np.roll(CENTRES, 1, axis=0))
    with pytest.raises(NumabenchError, match="even with shuffled labels"):
        scores("score.py:true", "wrong.onnx", baseline=False)


def test_a_users_metric_gets_each_batch_with_its_labels(bench):
    bench.write("score.py", "def hit(logits, labels): return logits.argmax(axis=1) == labels")
    assert scores("score.py:hit", batch=8) == IS_RIGHT


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("1 / 0", "hit raised ZeroDivisionError.* on row 1"),
        ("labels * float('nan')", "hit returned nan for row 1"),
        ("-1.0 - labels", "a score of 0 or more"),
        ("0.5", "returned 1 scores for a batch of 8"),
        ("logits.argmax(axis=1) != labels", "higher for a better answer, not a loss"),
        ("exit()", "hit raised SystemExit"),
        ("0 * labels", "scores every row 0"),
    ],
)
def test_a_metric_that_cannot_be_trusted_is_refused(bench, body, message):
    bench.write("score.py", f"def hit(logits, labels): return {body}")
    with pytest.raises(NumabenchError, match=message):
        scores("score.py:hit", batch=8)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ({"label": ROWS["label"] + 1}, "is 4; give each row the number of its class, from 0 to 3"),
        ({"label": np.array(["cat"] * 50)}, "the label of row 1 is cat"),
        ({"label": np.roll(ROWS["label"], 1)}, "always guessing the commonest label"),
        ({"x": np.where(np.arange(50)[:, None] == 9, np.nan, ROWS["x"])}, "NaN for row 10"),
        ({"label": ROWS["label"][:16]}, "more rows than its 16 labels"),
    ],
)
def test_rows_and_labels_that_prove_nothing_are_refused(rows, message):
    np.savez("dev.npz", **ROWS | rows)
    with pytest.raises(NumabenchError, match=message):
        scores()


@pytest.mark.parametrize(
    ("metric", "message"),
    [("agreement", "100.0% of the rows the same class"), ("cosine", "a constant would score 100")],
)
def test_a_baseline_that_a_constant_would_match_is_refused(metric, message):
    np.savez("dev.npz", x=ROWS["x"] + 100 * CENTRES[0])
    with pytest.raises(NumabenchError, match=message):
        scores(metric, labels=None)


def test_the_sign_of_a_regression_is_not_taken_for_its_class():
    save_classifier("m.onnx", CENTRES[:1])
    with pytest.raises(NumabenchError, match="neither a class nor a probability"):
        scores("agreement", labels=None)


def test_one_of_several_outputs_has_to_be_named():
    nodes = [("Identity", "x", "hidden"), ("MatMul", "x w", "logits")]
    save_onnx("m.onnx", {"x": ("float32", ["batch", 16])}, nodes, ["hidden", "logits"], w=CENTRES.T)
    with pytest.raises(NumabenchError, match=r"hidden, logits; name one as 'quality\.output'"):
        scores()
    assert scores(output="logits") == IS_RIGHT
    with pytest.raises(NumabenchError, match="unknown output 'logit'"):
        scores(model=save_classifier("one.onnx"), output="logit")


@pytest.mark.parametrize(
    ("base", "quality", "message"),
    [
        ({}, {"labels": "lable"}, "unknown array 'lable'; did you mean 'label'"),
        ({"inputs": "short.npz"}, {"labels": "label"}, r"\[49\], which does not go with x \[50, "),
        ({"inputs": "gap.jsonl"}, {"labels": "label"}, r"gap.jsonl:51: this line has no 'label'"),
        ({}, {"keep": "99%"}, "accuracy needs 'labels'.* 'metric: agreement'"),
        ({}, {"metric": "plain.py:nope"}, "plain.py defines no 'nope'"),
        ({}, {"metric": "acuracy"}, "did you mean 'accuracy'"),
        ({}, {"metric": "none.py:f"}, "metric: no file at"),
        ({}, {"labels": "label", "calibration": "none.npz"}, "calibration: no file at"),
        ({}, {"keep": "120%"}, "out of range"),
        ({"inputs": None}, {"labels": "label"}, "'quality' needs real rows"),
        ({"model": "mlp", "mode": "training"}, {"labels": "label"}, "'quality' scores inference"),
    ],
)
def test_the_plan_refuses_what_cannot_be_scored(base, quality, message):
    np.savez("short.npz", x=ROWS["x"], label=ROWS["label"][:49])
    save_lines("gap.jsonl", ROWS)
    with Path("gap.jsonl").open("a") as file:
        file.write(json.dumps({"x": [0] * 16}))
    with pytest.raises(NumabenchError, match=message):
        plan_of({"base": {"model": "m.onnx", "inputs": "dev.npz"} | base, "quality": quality})
