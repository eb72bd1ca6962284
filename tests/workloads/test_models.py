"""Built-in and saved models. This process runs TensorFlow itself, as a notebook would."""

import json
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import numabench
from numabench.workloads.answers.parts import parts_of
from numabench.workloads.catalog import application_names
from tests.support.bench import BRIEF, by_name
from tests.support.shortcuts import shortcuts
from tests.support.workloads import answer_of, load_workload

LAYER = """
import keras
class Double(keras.layers.Layer):
    def call(self, x):
        return 2 * x
"""


@pytest.fixture(scope="module")
def keras():
    import keras

    return keras


@pytest.fixture(scope="module")
def saved(tmp_path_factory, keras):
    import tensorflow as tf
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    folder, layers = tmp_path_factory.mktemp("мои модели"), keras.layers
    dense = keras.Sequential([keras.Input((4,), name="x"), layers.Dense(3, activation="softmax")])
    dense.save(folder / "uncompiled.keras")
    dense.compile("adam", "sparse_categorical_crossentropy")
    dense.save(folder / "dense.keras")
    dense.save(folder / "dense.h5")
    dense.export(folder / "fixed", input_signature=[tf.TensorSpec((4, 4), name="x")], verbose=False)

    kinds = {"ids": "int32", "kinds": "float32", "padding_mask": "bool"}
    inputs = {name: keras.Input((None,), dtype=dtype, name=name) for name, dtype in kinds.items()}
    embedded = layers.Embedding(50, 4)(inputs["ids"]) + layers.Embedding(90, 4)(inputs["ids"])
    embedded += layers.Embedding(5, 4)(inputs["kinds"])
    pooled = layers.GlobalAveragePooling1D()(embedded, mask=inputs["padding_mask"])
    text = keras.Model(inputs, {"a": layers.Dense(2)(pooled), "b": layers.Dense(1)(pooled)})
    text.save(folder / "text.keras")
    text.export(folder / "text", verbose=False)

    specs = [tf.TensorSpec((None, 6), dtype, name) for name, dtype in kinds.items()]
    function = tf.function(lambda *values: text(dict(zip(kinds, values, strict=True))))
    frozen = convert_variables_to_constants_v2(function.get_concrete_function(*specs))
    (folder / "text.pb").write_bytes(frozen.graph.as_graph_def().SerializeToString())

    module = tf.Module()
    module.double = tf.function(lambda x: 2 * x, input_signature=[tf.TensorSpec((None, 2))])
    module.total = tf.function(
        lambda x: tf.reduce_sum(x), input_signature=[tf.TensorSpec((None, 2))]
    )
    tf.saved_model.save(
        module, str(folder / "two"), {"double": module.double, "total": module.total}
    )

    (folder / "my_layers.py").write_text(LAYER)
    namespace = {"__name__": "gone"}
    exec(LAYER, namespace)
    for name, layer in {
        "custom": namespace["Double"](),
        "lambda": layers.Lambda(lambda x: x + 1),
    }.items():
        keras.Sequential([keras.Input((2,)), layer]).save(folder / f"{name}.keras")
    keras.Sequential([keras.Input((2,)), namespace["Double"]()]).save(folder / "custom.h5")
    for name in ("corrupt.keras", "corrupt.h5", "corrupt.pb", "corrupt.npz"):
        (folder / name).write_bytes(b"no model at all")
    np.savez(folder / "real.npz", x=np.array([[1, 2], [3, 4]]))
    return folder


@pytest.fixture
def workload(saved, monkeypatch):
    monkeypatch.chdir(saved)
    monkeypatch.setattr("sys.path", [*sys.path])
    monkeypatch.setattr("sys.argv", [])

    def workload(model, **settings):
        return load_workload(model, **({"batch": 2} | settings))

    return workload


SHAPES = {name: {"shape": [64]} for name in ("ids", "kinds", "padding_mask")}


@pytest.mark.preloads_tensorflow
def test_each_format_runs_from_end_to_end(bench, saved):
    variants = {
        "h5": {"model": f"{saved}/dense.h5", "mode": "training"},
        "saved model": {"model": f"{saved}/text", "inputs": SHAPES},
        "frozen": {"model": f"{saved}/text.pb"},
        "function": {"model": "net.py:build"},
    }
    bench.write(
        "net.py",
        "from keras import *\nbuild = lambda: Sequential([Input((2,)), layers.Dense(1)])",
    )
    scenario = {"base": {"model": saved / "dense.keras", "batch": 2}, "variants": variants}
    with shortcuts():
        results = numabench.run(scenario | {"measure": BRIEF | {"rounds": 1}}, output="out")
    assert set(results.summary["status"]) == {"ok"}
    assert set(results.steps["variant"]) >= {"baseline", *variants}
    assert (
        "own loss (sparse_categorical_crossentropy) and its own optimizer (Adam)"
        in (by_name(bench.summary())["h5"]["note"])
    )


def test_a_saved_model_gives_a_decision_in_one_command(bench, saved):
    brief = ["--set", "measure.rounds=1", "--set", "measure.min_time=0.1", "--only", "inter_op=1"]
    done = bench.cli("run", saved / "dense.keras", *brief)
    assert (done.returncode, "Keep the baseline" in done.stdout) == (0, True)
    [scenario] = Path("results/dense").glob("*/scenario.yaml")
    assert "onednn=true" in by_name(json.loads(bench.cli("plan", scenario, "--json").stdout))


@pytest.mark.parametrize("model", ["convnet", "mlp", "transformer", "mobilenetv3small"])
def test_built_in_models_infer_the_same_every_time(workload, model):
    first, second = (workload(model).step().numpy() for _ in range(2))
    assert first.shape[0] == 2
    assert np.isfinite(first).all()
    assert (first == second).all()


def test_the_input_of_a_depthwise_model_still_shows_in_its_output(workload, tmp_path):
    scale = answer_of(workload("mobilenetv2", args={"alpha": 0.35}), tmp_path).scales["output"]
    assert scale.signal.rms > 0.05 * scale.size.rms


def test_tensors_of_every_layout_and_type_are_part_of_an_answer():
    import tensorflow as tf

    ragged, text = tf.ragged.constant([[1], [2, 3]]), tf.constant(["a", "b"])
    result = [ragged, ragged.to_sparse(), text, tf.ones(2, tf.bfloat16)]
    assert {name: (part.dtype, part.shape) for name, part in parts_of(result).items()} == {
        "output 0 values": ("int32", (3,)),
        "output 0 row splits": ("int64", (3,)),
        "output 1 values": ("int32", (3,)),
        "output 1 indices": ("int64", (3, 2)),
        "output 1 shape": ("int64", (2,)),
        "output 2": ("text", (2,)),
        "output 3": ("bfloat16", (2,)),
    }


def test_the_catalog_is_what_keras_offers(keras):
    assert set(application_names()) == {
        name for name in dir(keras.applications) if name[0].isupper()
    }


@pytest.mark.parametrize(
    ("model", "settings", "note"),
    [
        ("convnet", {}, "own loss"),
        ("transformer", {}, "own loss"),
        ("dense.keras", {}, "its own optimizer (Adam)"),
        ("dense.h5", {}, "its own optimizer (Adam)"),
        ("uncompiled.keras", {}, "mean squared error (the model has no loss) and SGD"),
        ("text.keras", {"inputs": SHAPES}, "mean squared error"),
        ("fixed", {"batch": 4}, "mean squared error"),
    ],
)
def test_training_lowers_the_loss(workload, model, settings, note):
    training = workload(model, mode="training", **settings)
    losses = [float(training.step()) for _ in range(len(training.pool) + 1)]
    assert losses[-1] < losses[0]
    assert note in training.note


@pytest.mark.parametrize(
    ("model", "given"), [("text.keras", SHAPES), ("text", SHAPES), ("text.pb", {})]
)
def test_ids_fill_their_embeddings_range_and_masks_keep_everything(workload, model, given):
    made = workload(model, batch=200, inputs=given).pool.batch(0)
    bounds = {name: (np.min(tensor), np.max(tensor)) for name, tensor in made.items()}
    assert bounds == {"ids": (1, 49), "kinds": (1, 4), "padding_mask": (True, True)}


def test_signatures_ranges_and_real_inputs(workload):
    def output(**settings):
        return workload("two", **settings).step()["output_0"].numpy().tolist()

    assert output(signature="double", inputs="real.npz", batch=3) == [[2, 4], [6, 8], [2, 4]]
    assert output(signature="total", inputs={"x": {"range": [5, 5]}}) == 20


@pytest.mark.parametrize(
    ("model", "settings", "problem", "fix"),
    [
        ("corrupt.keras", {}, "corrupt.keras: not a readable", "'model'"),
        ("corrupt.h5", {}, "corrupt.h5: not a readable", "'model'"),
        ("corrupt.pb", {}, "corrupt.pb: not a GraphDef", "tf.io.write_graph"),
        ("./", {}, "not a readable SavedModel", "'model'"),
        ("dense.keras", {"inputs": "corrupt.npz"}, "corrupt.npz: not a readable", "'inputs'"),
        ("dense.keras", {"inputs": "real.npz"}, "input 'x' has the shape [4], not [2]", "'inputs'"),
        ("text.keras", {"inputs": "real.npz"}, "no array for input 'ids'", "'inputs'"),
        ("text.keras", {}, "unknown dimensions in the shape of ids", "base.inputs.ids.shape=[128]"),
        (
            "text.keras",
            {"inputs": {"id": {"shape": [4]}}},
            "unknown input 'id'",
            "did you mean 'ids'",
        ),
        ("fixed", {}, "input 'x' takes batches of 4 only", "'batch: 4'"),
        ("two", {}, "two: there is no signature", "'signature' to one of double, total"),
        ("custom.keras", {}, "custom.keras: cannot find 'Double'", "'imports'"),
        ("custom.h5", {}, "custom.h5: cannot find 'Double'", "'imports'"),
        ("lambda.keras", {}, "lambda.keras: the model holds Python code", "'safe_mode: false'"),
        ("resnet50", {"args": {"clases": 3}}, "unknown argument of resnet50", "'classes'"),
    ],
)
def test_bad_input_names_the_file_and_the_setting_that_fixes_it(
    workload, model, settings, problem, fix
):
    with pytest.raises(numabench.NumabenchError) as error:
        workload(model, **settings)
    assert problem in str(error.value)
    assert fix in str(error.value)


@pytest.mark.parametrize(
    ("model", "settings", "expected"),
    [
        ("custom.keras", {"imports": ["my_layers.py"]}, [[2, 4], [6, 8]]),
        ("custom.h5", {"imports": ["my_layers.py"]}, [[2, 4], [6, 8]]),
        ("lambda.keras", {"safe_mode": False}, [[2, 3], [4, 5]]),
    ],
)
def test_the_named_fixes_work(workload, model, settings, expected):
    assert workload(model, inputs="real.npz", **settings).step().numpy().tolist() == expected


def test_the_callback_does_nothing_outside_numabench(keras):
    model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    history = model.fit(
        np.ones((4, 2)), np.ones(4), epochs=2, verbose=0, callbacks=[numabench.keras_callback()]
    )
    assert history.epoch == [0, 1]


@pytest.mark.parametrize(("at_once", "counts"), [(1, [1] * 10), (4, [4, 4, 2])])
def test_the_callback_counts_every_batch_of_an_execution(keras, at_once, counts):
    """The dataset's length is unknown, as that of a TFRecord file is."""
    import tensorflow as tf

    from numabench.workloads.keras_callback import batch_callback

    seen = []
    loop = SimpleNamespace(enter=list, leave=list, steps_done=lambda _, count: seen.append(count))
    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse", steps_per_execution=at_once)
    rows = tf.data.Dataset.from_tensor_slices((np.ones((10, 1)),) * 2).filter(lambda x, y: True)
    model.fit(rows.batch(1), epochs=2, verbose=0, callbacks=[batch_callback(loop)])
    assert seen == 2 * counts
