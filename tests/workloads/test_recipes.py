"""A printed recipe, run without numabench, gives the trial's graph and the trial's answer."""

import json
import subprocess
import sys

import numpy as np
import pytest

from numabench.graph.diff import fingerprint
from numabench.plan.recipe import recipe_for
from numabench.scenario.settings import Scope, Settings
from tests.support.workloads import load_workload, planned

CASES = {
    "freeze": {"freeze": True},
    "jit": {"xla": "jit"},
    "frozen-jit": {"freeze": True, "xla": "jit"},
    "dynamic": {"shapes": "dynamic"},
    "bfloat16": {"precision": "bfloat16"},
    "float16-training": {"precision": "float16", "mode": "training"},
}
MODEL = """
import keras

def build():
    keras.utils.set_random_seed(0)
    x, scale = keras.Input((4,), name="x"), keras.Input(batch_shape=(), name="scale")
    hidden = keras.layers.Dense(8, activation="relu")(x) * scale
    return keras.Model({"x": x, "scale": scale}, keras.layers.Dense(3)(hidden))
"""
USERS_SCRIPT = """
import json, pathlib, sys
sys.modules["numabench"] = None  # Importing it would now fail.
import keras, numpy as np, tensorflow as tf
from tensorflow.python.eager import context
import net

for name, code in json.loads(pathlib.Path("recipes.json").read_text()).items():
    exec(code, recipe := {})
    model, given = net.build(), dict(np.load(f"{name}.npz"))
    arguments = [{key: tf.constant(given[key]) for key in ("x", "scale")}]
    step = lambda inputs: model(inputs, training=False)
    if "targets" in given:
        optimizer = recipe["wrap_optimizer"](keras.optimizers.SGD(1e-3))
        arguments.append(tf.constant(given["targets"]))

        def step(inputs, targets):
            with tf.GradientTape() as tape:
                loss = (0 + tf.reduce_mean(tf.square(model(inputs, training=True) - targets))) / 1
                scaled = optimizer.scale_loss(loss)
            variables = model.trainable_variables
            optimizer.apply_gradients(zip(tape.gradient(scaled, variables), variables))
            return loss

    compiled = recipe["compile_step"](model, step, *arguments)
    context.context().enable_graph_collection()
    answers = [compiled(*arguments).numpy() for _ in range(3)]
    graphs = context.context().export_run_metadata().function_graphs
    context.context().disable_graph_collection()
    np.save(f"{name}.npy", answers)
    if "jit" in name:
        code = compiled.experimental_get_compiler_ir(*arguments)
        graph = code(stage="optimized_hlo_proto_serialized")
    else:
        graph = graphs[-1].partition_graphs[0].SerializeToString()
    pathlib.Path(f"{name}.graph").write_bytes(graph)
"""


def test_each_setting_that_changes_the_step_has_a_case():
    """The tests of swapping run its recipe, which needs numabench. Inputs are not in a recipe."""
    covered = {name for settings in CASES.values() for name in settings}
    assert set(Settings.names_in(Scope.STEP)) - covered == {"swap", "inputs"}


def test_recipes_give_the_trials_graph_and_answer(bench, monkeypatch):
    import tensorflow as tf

    from numabench.graph.proto import read_graph
    from numabench.workloads.tensorflow.graphs import capture

    monkeypatch.setattr("sys.path", [*sys.path])
    monkeypatch.setattr("sys.argv", [])
    bench.write("net.py", MODEL)
    recipes, answers = {}, {}
    for name, settings in CASES.items():
        recipes[name] = recipe_for(planned(model="net.py:build", batch=2, **settings)).python
        trial = load_workload("net.py:build", batch=2, **settings)
        inputs, *targets = trial.arguments
        np.savez(f"{name}.npz", **inputs, **dict(zip(["targets"], targets, strict=False)))
        answers[name] = [trial.function(*trial.arguments).numpy() for _ in range(3)]
        trial.capture_graph([f"{name}.before.pb", f"{name}.after.pb"], xla=False, weights=False)
    bench.write("recipes.json", json.dumps(recipes))
    script = bench.write("script.py", USERS_SCRIPT)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

    for name in CASES:
        assert np.load(f"{name}.npy") == pytest.approx(np.array(answers[name]), rel=1e-6), name
        content = (bench.folder / f"{name}.graph").read_bytes()
        if "jit" in name:
            graph = capture.kernels_of(content)
        else:
            graph = capture.as_one([tf.compat.v1.GraphDef.FromString(content)])
        assert fingerprint(graph) == fingerprint(read_graph(bench.folder / f"{name}.after.pb")), (
            name
        )
