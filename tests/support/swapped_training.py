"""Trains with and without swapping, and prints what happened. It needs a process of its own.

The step runs on the device named by the argument; a second logical CPU stands in for a GPU.
"""

import json
import sys
from dataclasses import asdict

import keras
import numpy as np
import tensorflow as tf

import numabench
from numabench.graph.swap.rewrite import swap_nodes
from numabench.graph.swap.step import IN, OUT
from numabench.workloads.tensorflow.graphs import capture
from numabench.workloads.tensorflow.models import builtin
from numabench.workloads.tensorflow.models.unet3d import unet3d

MODELS = {
    "convnet": lambda: builtin.convnet(32, 8, 3, 10),
    "resnet50": lambda: keras.applications.ResNet50(
        weights=None, input_shape=(32, 32, 3), classes=10
    ),
    "unet3d": lambda: unet3d(8, 1, 4, 2, 3),
}


def training(model, batch=4):
    optimizer = keras.optimizers.SGD(1e-3, momentum=0.9)
    optimizer.build(model.trainable_variables)

    def step(x, y):
        with tf.GradientTape() as tape:
            losses = keras.losses.sparse_categorical_crossentropy(y, model(x, training=True))
            loss = tf.reduce_mean(losses)
        optimizer.apply(tape.gradient(loss, model.trainable_variables))
        return loss

    random = np.random.default_rng(0)
    x = tf.cast(random.uniform(0, 4, (batch, *model.input_shape[1:])), model.input.dtype)
    y = tf.constant(random.integers(0, 2, (batch, *model.output_shape[1:-1])))
    return step, (x, y), [*model.variables, *optimizer.variables]


def compare(name, **options):
    step, example, variables = training(MODELS[name]())
    start, runs = [variable.numpy() for variable in variables], []

    def train(function):
        for variable, value in zip(variables, start, strict=True):
            variable.assign(value)
        losses = [float(function(*example)) for _ in range(2)]
        runs.append((losses, np.concatenate([one.numpy().ravel() for one in variables])))

    train(tf.function(step))
    graphs = capture.graphs_of(lambda: train(numabench.swapped(step, min_kib=1, **options)))
    (losses, weights), (swapped_losses, swapped_weights) = runs
    traced, ran = map(capture.as_one, graphs)
    swaps = [*swap_nodes(ran, OUT), *swap_nodes(ran, IN)]
    return {
        "losses": [losses, swapped_losses],
        "weights_apart": float(np.abs(weights - swapped_weights).max()),
        "traced": [len(swap_nodes(traced, kind)) for kind in (OUT, IN)],
        "ran": [len(swap_nodes(ran, kind)) for kind in (OUT, IN)],
        "triggered": sum(node.inputs[-1][0] == "^" for node in swap_nodes(ran, IN)),
        "fenced": sum(len(ran.readers(node.name)) > 1 for node in swap_nodes(ran, OUT)),
        "swaps_on": sorted({node.device[-5:] for node in swaps}),
        "convolutions_on": sorted({n.device[-5:] for n in ran.values() if "Conv" in n.op}),
    }


def fit(swap):
    keras.utils.set_random_seed(0)
    model = MODELS["convnet"]()
    model.compile("adam", "sparse_categorical_crossentropy", jit_compile=False)
    if swap:
        model.train_step = numabench.swapped(model.train_step, min_kib=0)
    x, y = training(model, batch=10)[1]
    history = []
    _, ran = capture.graphs_of(
        lambda: history.append(model.fit(x, y, 4, epochs=2, shuffle=False, verbose=0))
    )
    return {"losses": history[0].history["loss"], "ins": len(swap_nodes(capture.as_one(ran), IN))}


def structures():
    def step(x, *, scale, name):
        return {
            "sum": tf.reduce_sum(x["a"]) * scale,
            "rest": (None, tf.RaggedTensor.from_tensor([x["a"]])),
        }

    result = numabench.swapped(tf.function(step))(
        {"a": tf.ones(2)}, name="n", scale=tf.constant(3.0)
    )
    return [float(result["sum"]), result["rest"][0], result["rest"][1].to_list()]


def fixed_batch():
    def step(x):
        return tf.ensure_shape(x, (4, 256)) + 1

    return asdict(numabench.predict_swapping(step, tf.ones((4, 256))))


def refusals():
    def double(x):
        return 2 * x

    attempts = [
        lambda: numabench.swapped(tf.function(double, jit_compile=True)),
        lambda: tf.function(numabench.swapped(double), jit_compile=True)(tf.ones(2)),
        lambda: numabench.swapped(numabench.swapped(double), lowr=1),
        lambda: numabench.swapped(None),
        lambda: numabench.predict_swapping(double),
        lambda: unet3d(10, 1, 4, 2, 3),
    ]
    for attempt in attempts:
        try:
            yield repr(attempt())
        except numabench.NumabenchError as error:
            yield str(error)


def memory(device, batch):
    step, example, _ = training(builtin.convnet(64, 16, 3, 10), batch)
    peaks = []
    for function in (tf.function(step), numabench.swapped(step)):
        function(*example).numpy()  # The first step tries out convolution algorithms.
        tf.config.experimental.reset_memory_stats(device)
        function(*example).numpy()
        peaks.append(tf.config.experimental.get_memory_info(device)["peak"] / 2**20)
    return {"peaks_mib": peaks, **asdict(numabench.predict_swapping(step, *example))}


def main(device):
    [cpu] = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    tf.config.threading.set_inter_op_parallelism_threads(1)
    tf.config.experimental.enable_op_determinism()
    keras.utils.set_random_seed(0)
    with tf.device(device):
        if device == "GPU:0":
            return {"memory": memory(device, 1024), "convnet": compare("convnet")}
        found = {"memory": memory(device, 64), "all passes": compare("convnet", trigger="chain")}
        # This pass reorders sums and products, and does so differently around swap nodes.
        tf.config.optimizer.set_experimental_options({"arithmetic_optimization": False})
        found |= {name: compare(name) for name in MODELS}
    found["fit"] = [fit(swap=False), fit(swap=True)]
    found["fixed batch"] = fixed_batch()
    return found | {"structures": structures(), "refusals": list(refusals())}


if __name__ == "__main__":
    print(json.dumps(main(sys.argv[1])))
