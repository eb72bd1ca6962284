"""The forms in which people export models: versions, tags, TensorFlow 1, Keras 2, bare weights."""

import json
import shutil
import sys

import numpy as np
import pytest

from numabench import NumabenchError
from numabench.workloads.spec import UnsupportedError
from tests.support.bench import BRIEF, by_name, warnings_of
from tests.support.stored import command
from tests.support.workloads import answer_of, planned


def first_value(workload, name="y"):
    return workload.step()[name].numpy().ravel()[0]


def test_the_highest_version_is_taken_and_the_run_is_named_after_the_model(
    load, exported, capsys, tmp_path
):
    assert first_value(load("versioned")) == 11
    assert "the highest, 11, is measured" in command(capsys, "plan", exported("versioned")).err
    for number, part in enumerate(["", "2", "2/saved_model.pb"]):
        scenario = tmp_path / f"{number}.yaml"
        command(capsys, "init", exported("versioned") / part, "-o", scenario)
        assert 'name: "versioned"' in scenario.read_text()


def test_serve_is_the_default_tag_set(load):
    values = [first_value(load("tagged", tags=tags)) for tags in ([], "train", ["gpu", "serve"])]
    assert values == [2, 1, 3]


def test_a_saved_model_in_the_text_format_runs(load):
    assert first_value(load("in_text_format")) == 1


def test_a_model_that_only_a_session_runs_is_measured_and_inspected(bench, exported, load):
    workload = load("counts_calls", batch=500)
    assert [workload.step()["calls"] for _ in range(2)] == [1, 2]
    assert workload.step()["y"].max() > 900
    assert "AssignAdd" in {op for _, op, _ in workload.profile(2)}

    base, vary = {"model": str(exported("counts_calls"))}, {"freeze": [True], "inter_op": [1]}
    found = by_name(bench.run(base=base, vary=vary, measure=BRIEF | {"rounds": 1}))
    assert found["baseline"]["graph"]["nodes"] > 2
    assert found["inter_op=1"]["output"]["check"] == "passed"
    assert "only in a session" in found["freeze=true"]["reason"]
    assert not warnings_of(bench.summary(), "wrong-output")


@pytest.mark.parametrize(
    ("model", "reason"), [("looks_up_words", "lookup table"), ("stateful.keras", "stateful layer")]
)
def test_a_model_that_cannot_be_frozen_is_skipped_with_the_reason(load, model, reason):
    with pytest.raises(UnsupportedError, match=reason):
        load(model, freeze=True).step()


def test_a_file_of_keras_2_infers_and_trains(load, tmp_path):
    assert load("from_keras_2.h5").step().shape == (2, 3, 3, 1)
    training = load("from_keras_2.h5", mode="training")
    training.prepare_answer()
    assert answer_of(training, tmp_path, training.step()).scales["weights"].signal.rms > 0
    assert "its own optimizer (SGD)" in training.note


def test_a_layer_that_only_keras_2_has_is_loaded_there(load):
    assert load("op_layer.h5").step().numpy().tolist() == [[1, 1], [1, 1]]


def test_without_keras_2_the_message_keeps_the_cause_and_names_the_extra(
    load, exported, monkeypatch
):
    exported("from_keras_2.h5")
    monkeypatch.setitem(sys.modules, "tf_keras", None)
    assert load("from_keras_2.h5").step().shape == (2, 3, 3, 1)
    with pytest.raises(NumabenchError, match=r"'lr'.*pip install 'numabench\[keras2\]'"):
        load("from_keras_2.h5", mode="training")


@pytest.mark.parametrize(
    ("model", "settings", "message"),
    [
        ("only.weights.h5", {}, "holds only weights.*file.py:function"),
        ("checkpoint", {}, "holds only weights.*file.py:function"),
        ("tagged", {"tags": "eval"}, r"no tag set \[eval\]; set 'tags' to one of \[train\], "),
        ("tagged", {"signature": "predict"}, "set 'signature' to one of serving_default$"),
        ("echo", {}, r"unknown dimensions.*base.inputs.x.shape=\[128\]"),
        ("open_length.keras", {}, r"unknown dimensions.*base.inputs.frames.shape=\[128, 2\]"),
        ("echo", {"inputs": {"X": {"shape": [1]}}}, "unknown input 'X'"),
        ("tagged", {"inputs": {"x": {"shape": [3]}}}, r"has the shape \[2\], not \[3\]"),
        ("echo", {"inputs": {"x": {"shape": ["9-3"]}}}, "shortest length first, as in 3-9"),
    ],
)
def test_a_plan_refuses_what_a_look_at_the_files_shows(exported, model, settings, message):
    with pytest.raises(NumabenchError, match=message):
        planned(model=str(exported(model)), **settings)


def test_a_graph_file_that_is_cut_short_is_refused_once_and_without_tensorflow(bench, exported):
    graph = shutil.copytree(exported("echo"), bench.folder / "cut") / "saved_model.pb"
    graph.write_bytes(graph.read_bytes()[:500])
    done = bench.cli("run", "cut", prefix=["env", "PYTHONPROFILEIMPORTTIME=1"])
    assert (done.returncode, done.stderr.count("damaged or cut short")) == (2, 1)
    assert "cut: cut:" not in done.stderr
    assert "| tensorflow" not in done.stderr
    assert json.loads(bench.cli("plan", exported("tagged"), "--json").stdout)["variants"]


@pytest.mark.parametrize(
    ("model", "arrays", "message"),
    [
        ("tagged", {"x": np.ones((4, 3))}, r"has the shape \[2\], not \[3\]"),
        ("tagged", {"x": np.array([[1], [1, 2]], object)}, "rows of different lengths in a .jsonl"),
        ("open_length.keras", {"a": [1], "b": [1]}, "no array for input 'frames'"),
    ],
)
def test_a_plan_refuses_arrays_that_do_not_fit(exported, tmp_path, model, arrays, message):
    np.savez(tmp_path / "rows.npz", **arrays)
    with pytest.raises(NumabenchError, match=message):
        planned(model=str(exported(model)), inputs=str(tmp_path / "rows.npz"))


def test_a_plan_refuses_records_that_are_cut_short(exported, tmp_path):
    from tests.support.exported import write_records

    write_records(path := tmp_path / "rows.tfrecord", [b"one", b"two"])
    assert planned(model=str(exported("echo")), inputs=str(path)).status == "ok"
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(NumabenchError, match="it ends within record 2"):
        planned(model=str(exported("echo")), inputs=str(path))


def test_an_op_that_refuses_made_up_inputs_is_reported_once_with_advice(bench, exported):
    done = bench.cli("run", exported("parses_sequences"), "--only", "baseline")
    said = " ".join((done.stdout + done.stderr).split())
    assert (done.returncode, said.count("Invalid protocol message input")) == (1, 1), said
    assert "give real ones, as in 'inputs: sample.npz'" in said
