"""Runs, checks and searches under `quality`, with real quantisers."""

import csv
import io
import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import numabench
from numabench import NumabenchError
from numabench.experiment import scoring
from numabench.experiment.search.tune import Tuner
from numabench.machine.discovery.sysfs import read_topology
from numabench.machine.discovery.tools import Tools
from numabench.plan.planner import make_plan
from numabench.scenario.reading import read_mapping
from tests.support.bench import Bench, by_name
from tests.support.classifier import CENTRES, accuracy, labelled_rows, save_classifier
from tests.support.stored import command

ROWS = labelled_rows(700)
BASE = {"model": "m.onnx", "inputs": "dev.npz", "batch": 8}
ONCE = {"rounds": 1, "min_time": 0.02}
SWAPPED = CENTRES[[1, 0, 2, 3]]
IN_KERAS = """
import keras, numpy as np

def build():
    keras.utils.set_random_seed(0)
    x = keras.Input((16,), name="x")
    wide = keras.layers.Dense(16, kernel_initializer="identity")(x)
    logits = keras.layers.Dense(4, use_bias=False, name="head")(wide)
    model = keras.Model(x, {"logits": logits, "hidden": keras.ops.tanh(wide)})
    model.get_layer("head").set_weights([np.load("centres.npy").T])
    return model
"""


def save_files():
    save_classifier("m.onnx")
    save_classifier("swapped.onnx", SWAPPED)
    np.savez("dev.npz", **ROWS)


@pytest.fixture(scope="module")
def ranked(tmp_path_factory):
    """One run of an ONNX file against other launches, files and recipes."""
    bench, asked = Bench(tmp_path_factory.mktemp("ranked")), []
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(bench.folder)
        patch.setenv("XDG_CACHE_HOME", str(bench.folder / "cache"))
        ask = scoring.ask_alone
        patch.setattr(scoring, "ask_alone", lambda one, *more: asked.append(one) or ask(one, *more))
        save_files()
        variants = {
            "one thread": {"intra_op": 1},
            "swapped": {"model": "swapped.onnx"},
            "auto": {"precision": "int8"},
            "auto, one thread": {"precision": "int8", "intra_op": 1},
            "static": {"int8_recipe": "static-reduced-range"},
        }
        summary = bench.run(base=BASE, variants=variants, quality={"labels": "label"}, measure=ONCE)
    return bench, by_name(summary), [variant.name for variant in asked]


def test_scores_are_those_of_a_plain_loop_and_each_model_is_scored_once(ranked):
    _, variants, scored = ranked
    assert scored == ["baseline", "swapped", "auto", "static"]
    assert variants["baseline"]["quality"]["score"] == pytest.approx(accuracy(ROWS))
    swapped = variants["swapped"]
    assert (swapped["baseline"], swapped["meets_limits"]) == ("baseline", False)
    assert swapped["quality"]["rows"] == 700
    assert swapped["quality"]["kept"]["value"] == pytest.approx(
        accuracy(ROWS, SWAPPED) / accuracy(ROWS)
    )
    assert variants["one thread"]["quality"]["kept"] == {"value": 1, "low": 1, "high": 1}
    assert variants["auto, one thread"]["quality"] == variants["auto"]["quality"]


def test_a_changed_scenario_is_refused_before_a_model_is_scored(ranked, monkeypatch, capsys):
    monkeypatch.chdir(ranked[0].folder)
    monkeypatch.setattr(scoring, "ask_alone", lambda *_: pytest.fail("a model was scored"))
    resume = ["run", "s.yaml", "-o", ranked[0].out, "--resume", "--set", "quality.keep=99.9%"]
    assert "has changed since this run began (quality)" in command(capsys, *resume).err


def test_int8_kernels_ran_and_rows_that_calibrate_are_not_scored(ranked):
    auto, static = ranked[1]["auto"], ranked[1]["static"]
    assert auto["settings"]["int8_recipe"].startswith("dynamic")
    assert auto["quantised"] == {"int8_kernels": 1, "kernels": 1, "calibration": None}
    assert static["quantised"]["calibration"] == "64 rows of dev.npz"
    assert (auto["quality"]["rows"], static["quality"]["rows"]) == (700, 700 - 64)
    assert all(one["meets_limits"] and one["output"]["differs"] for one in (auto, static))


def test_recipes_and_exports_hold_the_quantised_file(ranked, capsys, monkeypatch):
    bench, variants, _ = ranked
    monkeypatch.setenv("XDG_CACHE_HOME", str(bench.folder / "emptied"))
    exec(variants["auto"]["recipe"]["python"], names := {})
    [logits] = names["step"]({"x": ROWS["x"]})
    assert 0 < np.abs(logits - ROWS["x"] @ CENTRES.T).max() < 0.5
    server = bench.folder / "server"
    options = ["--format=server", "--variant=static", "-o", server]
    assert command(capsys, "export", bench.out, *options).status == 0
    assert "QuantizeLinear" in {
        n.op_type for n in onnx.load(server / "model/model.onnx").graph.node
    }
    assert "of its accuracy on 636 rows" in (server / "run.sh").read_text().replace("\n#", "")


def test_exports_say_which_variant_loses_too_much(ranked, capsys):
    def exported(*options):
        return command(capsys, "export", ranked[0].out, *options).out

    rows = {row["variant"]: row for row in csv.DictReader(io.StringIO(exported("--format=csv")))}
    assert [name for name, row in rows.items() if row["quality_shortfall"]] == ["swapped"]
    assert exported("--format=junit").count("<failure") == 1
    assert "Warning: it keeps " in exported("--format=systemd", "--variant=swapped")


@pytest.mark.preloads_tensorflow
def test_a_keras_model_is_quantised_and_scored_in_every_runtime(bench):
    np.save("centres.npy", CENTRES)
    np.savez("dev.npz", **ROWS)
    calibration = labelled_rows(24, seed=5)
    np.savez("train.npz", x=np.concatenate([calibration["x"], ROWS["x"][:8]]))
    bench.write("net.py", IN_KERAS)
    recipes = [(one, "static") for one in ("onnxruntime", "openvino", "litert")]
    variants = {
        f"{runtime} {recipe}": {"runtime": runtime, "int8_recipe": recipe}
        for runtime, recipe in [*recipes, ("litert", "dynamic")]
    }
    summary = bench.run(
        base=BASE | {"model": "net.py:build"},
        variants=variants,
        quality={"labels": "label", "output": "logits", "calibration": "train.npz"},
        measure=ONCE,
    )
    for name, variant in list(by_name(summary).items())[1:]:
        assert variant["status"] == "ok", variant["reason"]
        assert variant["quantised"]["int8_kernels"] == variant["quantised"]["kernels"] > 0
        assert variant["quality"]["unscored_outputs"] == ["hidden"]
        assert variant["quality"]["rows"] == (692 if "static" in name else 700)
        assert variant["quality"]["score"] == pytest.approx(accuracy(ROWS), abs=0.01)


def test_a_model_that_cannot_be_quantised_or_scored_costs_only_its_variant(ranked, bench):
    save_files()
    save_classifier("broken.onnx", CENTRES * np.nan)
    np.savez("other.npz", **labelled_rows(700, seed=2))
    quantised = next((ranked[0].out / "models").glob("*/model.onnx"))
    variants = {
        "twice": {"model": str(quantised), "precision": "int8"},
        "broken": {"model": "broken.onnx"},
        "other rows": {"inputs": "other.npz"},
    }
    quality = {"metric": "agreement", "labels": "label"}
    found = by_name(bench.run(base=BASE, variants=variants, quality=quality, measure=ONCE))
    assert "its inputs are not its baseline's" in found["other rows"]["reason"]
    assert (found["twice"]["status"], found["broken"]["status"]) == ("skipped", "failed")
    assert "is in int8; give the original" in found["twice"]["reason"]
    assert found["broken"]["reason"] == "it cannot be scored: its logits is NaN for row 1"


def test_a_missing_quantiser_skips_its_variant_and_names_the_extra():
    class WithoutNncf(Tools):
        def has_module(self, module):
            return module != "nncf"

    scenario = read_mapping({"base": {"runtime": "openvino"}, "vary": {"precision": "int8"}})
    baseline, int8 = make_plan(scenario, read_topology(), WithoutNncf()).variants
    assert (baseline.status, int8.status) == ("ok", "skipped")
    assert int8.reason == "nncf is not installed; run: pip install 'numabench[int8]'"


@pytest.mark.parametrize("repeats", [1, 9])
def test_too_few_distinct_rows_are_refused_before_anything_is_timed(bench, repeats):
    save_files()
    np.savez("dev.npz", **{key: one.repeat(repeats, 0) for key, one in labelled_rows(100).items()})
    with pytest.raises(
        NumabenchError, match=r": 100 \w* ?rows cannot show .* give at least [34]\d0 rows"
    ):
        numabench.run(bench.scenario(base=BASE, quality={"labels": "label"}), output=bench.out)
    assert not bench.out.exists()


def test_a_check_fails_on_a_loss_of_quality(bench, capsys):
    save_files()
    base = BASE | {"model": "swapped.onnx"}
    path = bench.scenario(base=base, quality={"labels": "label"}, measure=ONCE)
    done = command(capsys, "check", path, "--against-set", "model=m.onnx", "--json", "-o", "out")
    [found] = [one for one in json.loads(done.out)["findings"] if one["metric"] == "quality"]
    assert (done.status, found["outcome"], found["threshold"]) == (1, "regression", 0.01)
    assert found["ratio"]["value"] == pytest.approx(accuracy(ROWS, SWAPPED) / accuracy(ROWS))
    assert "the quality of baseline fell by" in Path("out/report.html").read_text()


@pytest.mark.parametrize("quality", [{"labels": "label"}, None])
def test_a_search_for_a_lower_precision_opens_with_int8_in_each_runtime(bench, quality):
    save_files()
    path = bench.scenario(base=BASE, quality=quality, measure={"budget": "2m"})
    space = Tuner(str(path), [], read_topology(), lower_precision=True)._space
    names = {one.name for one in map(space.plan, space.openings()) if one and "int8" in one.name}
    assert names == ({"precision=int8", "precision=int8,runtime=openvino"} if quality else set())


def test_a_search_tries_recipes_also_where_the_scenario_varies_the_precision(bench):
    save_files()
    sections = {"vary": {"precision": ["int8"]}, "quality": {"labels": "label"}}
    path = bench.scenario(base=BASE, measure={"budget": "2m"}, **sections)
    space = Tuner(str(path), [], read_topology(), lower_precision=True)._space
    assert [axis[1][0].key for axis in space.axes] == ["precision", "int8_recipe"]
