"""Steps as each runtime's own documentation writes them."""

import os
import sys
from pathlib import Path

import numpy as np

sys.path.append(str(Path(__file__).parents[1]))  # A trial imports this file by its path.
os.environ |= {"ORT_DISABLE_TELEMETRY": "1", "OPENVINO_TELEMETRY_OPTOUT": "1"}


def onnxruntime(path, images, threads):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(path, options)
    feed = {session.get_inputs()[0].name: images}
    return lambda: session.run(None, feed)


def openvino(path, images, threads):
    import openvino

    config = {"INFERENCE_NUM_THREADS": threads, "INFERENCE_PRECISION_HINT": "f32"}
    model = openvino.compile_model(path, "CPU", config)
    return lambda: model(images)[0]


def litert(path, images, threads):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(path, num_threads=threads)
    interpreter.allocate_tensors()
    [given], [result] = interpreter.get_input_details(), interpreter.get_output_details()

    def step():
        interpreter.set_tensor(given["index"], images)
        interpreter.invoke()
        return interpreter.get_tensor(result["index"])

    return step


def _backend(runtime, converted, batch):
    from dataclasses import replace

    from numabench.runner.launcher import spec_of
    from numabench.workloads.backends import backend_for
    from numabench.workloads.spec import Spec
    from tests.support.workloads import planned

    variant = planned(model="convnet", batch=batch, runtime=runtime)
    spec = Spec(**spec_of(replace(variant, compiled=converted)))
    return backend_for(spec).load(spec).step


def build(
    runtime=None, path=None, shape=(1, 224, 224, 3), threads=2, backend_from=None, recipe=None
):
    """Without arguments, ResNet-50 as a plain `tf.function`."""
    images = np.random.default_rng(0).random(shape, np.float32)
    if backend_from:
        return _backend(runtime, backend_from, shape[0])
    if recipe:
        exec(recipe, defined := {})
        model = defined["model"]
        name = model.input().any_name if hasattr(model, "input") else model.get_inputs()[0].name
        return lambda: defined["step"]({name: images})
    if runtime:
        return globals()[runtime](path, images, threads)
    import keras
    import tensorflow as tf

    resnet, tensor = keras.applications.ResNet50(weights=None), tf.constant(images)
    function = tf.function(resnet).get_concrete_function(tensor)
    return lambda: function(tensor)
