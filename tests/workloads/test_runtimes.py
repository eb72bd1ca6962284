"""ONNX Runtime, OpenVINO and LiteRT, each for real. One run is shared by the tests that read it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from numabench import NumabenchError
from numabench.machine.discovery.tools import Tools
from numabench.plan.planner import make_plan
from numabench.scenario.reading import read_mapping
from numabench.workloads.cache import filling
from numabench.workloads.runtimes.own_files import read_inputs
from tests.support.bench import BRIEF, Bench, by_name, require_two_cpus, warnings_of
from tests.support.machines import machine
from tests.support.own_files import advised
from tests.support.synthetic import plan_of
from tests.support.workloads import planned

RUNTIMES = ["onnxruntime", "openvino", "litert"]
ONCE = BRIEF | {"rounds": 1}
MODELS = """
import keras
import tensorflow as tf

def two_by_two():
    x, ids = keras.Input((4,), name="Rows.x"), keras.Input((3,), dtype="int32", name="ids")
    words = keras.layers.Flatten()(keras.layers.Embedding(50, 2)(ids))
    hidden = keras.layers.Dense(8, activation="tanh")(keras.layers.Concatenate()([x, words]))
    outputs = {"z": keras.layers.Dense(3)(hidden), "a": keras.layers.Dense(3)(hidden)}
    return keras.Model({"Rows.x": x, "ids": ids}, outputs)

def exotic():
    x = keras.Input((4,))
    return keras.Model(x, keras.layers.Lambda(lambda x: tf.math.igamma(x, x), (4,))(x))
"""


def converted(folder, base, **sections):
    bench = Bench(folder)
    bench.write("net.py", MODELS)
    bench.scenario(base=base, vary={"runtime": RUNTIMES}, measure=ONCE, **sections)
    env = os.environ | {"XDG_CACHE_HOME": str(folder / "cache")}
    done = bench.cli("run", "s.yaml", "-o", "out", env=env)
    assert done.returncode == 0, done.stdout + done.stderr
    return bench


def assert_alike(bench):
    found = by_name(bench.summary())
    for runtime in RUNTIMES:
        variant = found[f"runtime={runtime}"]
        assert variant["output"]["check"] == "passed", variant["reason"] or variant["output"]
        assert (variant["effect"]["tensorflow"], variant["no_effect"]) == (None, [])
        assert variant["effect"]["runtime"]["precision"] == {"openvino": "float32"}.get(runtime)
    assert not warnings_of(bench.summary(), "misplaced")


@pytest.fixture(scope="module")
def two_by_two(tmp_path_factory):
    require_two_cpus()
    variants = {f"{name} apart": {"runtime": name, "instances": 2} for name in RUNTIMES}
    base = {"model": "net.py:two_by_two", "batch": 2, "freeze": True}
    return converted(tmp_path_factory.mktemp("runtimes"), base, variants=variants)


@pytest.mark.rig
def test_two_inputs_and_outputs_in_each_runtime_with_threads_read_back(two_by_two):
    assert_alike(two_by_two)
    for runtime in RUNTIMES:
        apart = by_name(two_by_two.summary())[f"{runtime} apart"]
        assert apart["effect"]["runtime"]["intra_op"] <= len(apart["effect"]["affinity"])
        assert apart["no_effect"] == []
        assert len(list(two_by_two.folder.glob(f"cache/numabench/{runtime}/*"))) == 1


@pytest.mark.rig
def test_recipes_run_without_tensorflow_and_agree(two_by_two):
    before = "import sys\nsys.modules.update(tensorflow=None, numabench=None)\nimport numpy as np"
    inputs = "{'rows_x': np.ones((2, 4), 'f'), 'ids': np.full((2, 3), 7, 'i')}"
    answers = []
    for runtime in RUNTIMES:
        code = by_name(two_by_two.summary())[f"runtime={runtime}"]["recipe"]["python"]
        interface = (
            Path(re.search(r"load_model\('(.*)'", code)[1]).with_name("model.txt").read_text()
        )
        assert "rows_x (the model's Rows.x): float32 (2, 4)" in interface
        assert "{'z': 1, 'a': 0}" in interface
        assert str(two_by_two.out / "models") in code
        script = f"{before}\n{code}\nprint(np.array(step({inputs})).tolist())"
        answers.append(json.loads(subprocess.check_output([sys.executable, "-c", script])))
    assert np.array(answers) == pytest.approx(np.array([answers[0]] * 3), abs=1e-5)


@pytest.mark.rig
@pytest.mark.parametrize(("file", "runtime"), [("onnx", "onnxruntime"), ("tflite", "litert")])
def test_a_runtimes_own_file_is_a_model(two_by_two, bench, file, runtime):
    shutil.copy(next(two_by_two.out.glob(f"models/*/model.{file}")), bench.folder)
    base, vary = {"model": f"model.{file}", "batch": 2}, {"runtime": ["openvino", "tensorflow"]}
    found = by_name(bench.run(base=base, vary=vary, measure=ONCE))
    assert found["baseline"]["effect"]["runtime"]["name"] == runtime
    assert found["runtime=openvino"]["output"]["check"] == "passed"
    assert "TensorFlow does not run" in found["runtime=tensorflow"]["reason"]
    with pytest.raises(NumabenchError, match="takes batches of 2 only"):
        planned(model=f"model.{file}")
    bench.write(f"text.{file}", "not a model")
    with pytest.raises(NumabenchError, match="not a readable"):
        planned(model=f"text.{file}")


@pytest.mark.rig
def test_a_convnet_serves_merged_requests_in_each_runtime(tmp_path):
    base = {"model": "convnet", "args": {"depth": 1}, "rate": 10**6, "batching": {"size": 2}}
    bench = converted(tmp_path, base)
    assert_alike(bench)
    assert all(one["requests"]["mean_batch"] > 1.5 for one in bench.summary()["variants"])


@pytest.mark.rig
def test_a_transformer_with_integer_inputs_runs_in_each_runtime(tmp_path):
    args = {"length": 8, "width": 16, "depth": 1}
    assert_alike(converted(tmp_path, {"model": "transformer", "args": args}))


@pytest.mark.rig
@pytest.mark.preloads_tensorflow
def test_a_model_that_will_not_convert_is_skipped_with_its_op(tmp_path):
    bench = converted(tmp_path, {"model": "net.py:exotic"})
    baseline, *others = bench.summary()["variants"]
    assert baseline["status"] == "ok"
    assert [(one["status"], "Igamma" in one["reason"]) for one in others] == [("skipped", True)] * 3
    assert not list(bench.folder.glob("cache/numabench/*/*"))


@pytest.mark.rig
def test_a_published_onnx_model_runs_on_ids_from_its_whole_vocabulary(bench):
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    inputs = read_inputs(Path(path))[0]
    assert inputs["input_ids"].table_rows == {None: 30522}
    assert advised(path) == ["base.inputs.input_ids.shape=[128]"]
    base = {"model": path, "inputs": {"input_ids": {"shape": [16]}}}
    found = by_name(bench.run(base=base, vary={"runtime": ["openvino"]}, measure=ONCE))
    assert found["runtime=openvino"]["output"]["check"] == "passed"


def test_the_cache_tells_apart_models_that_differ_only_in_their_wiring():
    import tensorflow as tf

    from numabench.workloads.tensorflow.graphs.capture import exact_content

    steps = [lambda a, b: a - b, lambda a, b: a - b, lambda a, b: b - a]
    functions = [
        tf.function(step).get_concrete_function(*[tf.TensorSpec([2])] * 2) for step in steps
    ]
    one, same, flipped = (list(exact_content(function)) for function in functions)
    assert one == same != flipped


def test_a_conversion_that_is_killed_leaves_nothing_under_its_name(tmp_path):
    script = (
        "import os, pathlib, sys; from numabench.workloads.cache import filling\n"
        "with filling(pathlib.Path(sys.argv[1])) as ready:\n"
        "    (ready / 'half').touch(); os._exit(9)"
    )
    folder = tmp_path / "model"
    assert subprocess.run([sys.executable, "-c", script, folder]).returncode == 9
    assert not folder.exists()
    with filling(folder) as ready:
        (ready / "whole").touch()
    assert [file.name for file in folder.iterdir()] == ["whole"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"grappler": False}, "'grappler' means nothing to LiteRT"),
        ({"xla": "jit"}, "'xla' means nothing"),
        ({"onednn": True}, "'onednn' means nothing"),
        ({"precision": "bfloat16"}, "no switch for computing in bfloat16"),
        ({"inter_op": 2}, "'inter_op' means nothing"),
        ({"inter_op": 1}, "the same launch as"),
    ],
)
def test_a_setting_that_means_nothing_to_a_runtime_is_never_measured(change, reason):
    scenario = {"base": {"runtime": "litert"}, "vary": {k: [v] for k, v in change.items()}}
    *_, variant = plan_of(scenario).values()
    assert (variant.status, reason in variant.reason) == ("skipped", True)


def test_a_missing_runtime_is_skipped_with_the_command_that_installs_it():
    class WithoutConverter(Tools):
        def has_module(self, module):
            return module != "tf2onnx"

    scenario = read_mapping({"base": {}, "vary": {"runtime": RUNTIMES}})
    reasons = [one.reason for one in make_plan(scenario, machine(), WithoutConverter()).variants]
    assert reasons == [
        None,
        "tf2onnx is not installed; run: pip install 'numabench[onnx]'",
        None,
        None,
    ]


def test_the_sweep_for_a_bare_model_has_the_installed_runtimes(bench):
    assert len(re.findall("^runtime=", bench.cli("plan", "mlp").stdout, re.MULTILINE)) == 3
