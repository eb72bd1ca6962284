"""The built-in models. Their weights are random, so nothing is downloaded."""

from __future__ import annotations

import inspect
from typing import Any

import keras
import numpy as np
from keras import layers

from numabench.errors import NumabenchError, unknown
from numabench.workloads.catalog import application_names, builtin_arguments
from numabench.workloads.spec import SEED
from numabench.workloads.tensorflow.models.calibration import keep_signal
from numabench.workloads.tensorflow.models.unet3d import unet3d


def convnet(size: int, width: int, depth: int, classes: int) -> Any:
    x = images = keras.Input((size, size, 3), name="images")
    for stage in range(depth):
        x = layers.Conv2D(width * 2**stage, 3, padding="same")(x)
        x = layers.ReLU()(layers.BatchNormalization()(x))
        x = layers.MaxPooling2D(padding="same")(x)
    x = layers.GlobalAveragePooling2D()(x)
    return keras.Model(images, layers.Dense(classes, activation="softmax")(x))


def mlp(features: int, width: int, depth: int, classes: int) -> Any:
    x = rows = keras.Input((features,), name="features")
    for _ in range(depth):
        x = layers.Dense(width, activation="relu")(x)
    return keras.Model(rows, layers.Dense(classes, activation="softmax")(x))


def transformer(length: int, width: int, depth: int, heads: int, vocabulary: int) -> Any:
    tokens = keras.Input((length,), dtype="int32", name="tokens")
    x = layers.Embedding(vocabulary, width)(tokens)
    for _ in range(depth):
        attended = layers.MultiHeadAttention(heads, max(1, width // heads))(x, x)
        x = layers.LayerNormalization()(x + attended)
        expanded = layers.Dense(4 * width, activation="gelu")(x)
        x = layers.LayerNormalization()(x + layers.Dense(width)(expanded))
    x = layers.GlobalAveragePooling1D()(x)
    return keras.Model(tokens, layers.Dense(2, activation="softmax")(x))


_OWN: dict[str, Any] = {
    "convnet": convnet,
    "mlp": mlp,
    "transformer": transformer,
    "unet3d": unet3d,
}


def build(name: str, args: dict[str, Any]) -> Any:
    keras.config.set_floatx("float32")  # A user's keras.json must not change what a name means.
    keras.config.set_image_data_format("channels_last")
    defaults = builtin_arguments(name)
    model = _application(name, args) if defaults is None else _OWN[name](**(defaults | args))
    if args.get("weights") is None:
        _unsettle(model)
        keep_signal(model)
    if args.get("include_top", True):
        model.compile(keras.optimizers.SGD(1e-3, momentum=0.9), "sparse_categorical_crossentropy")
    return model


def _unsettle(model: Any) -> None:
    """Move biases and scales off 0 and 1, where they would fold away, unlike trained ones."""
    random = np.random.default_rng(SEED)
    for weight in model.weights:
        if len(weight.shape) == 1 and weight.dtype == "float32":
            weight.assign(weight.numpy() + random.uniform(0, 0.002, weight.shape).astype("float32"))


def _application(name: str, args: dict[str, Any]) -> Any:
    spellings = {known.lower(): known for known in application_names()}
    if name not in spellings:
        raise NumabenchError(f"Keras {keras.__version__}: {unknown('model', name, spellings)}")
    builder = getattr(keras.applications, spellings[name])
    parameters = inspect.signature(builder).parameters
    for key in args.keys() - parameters.keys():
        raise NumabenchError(f"args: {unknown(f'argument of {name}', key, parameters)}")
    keywords = {"weights": None} | {
        k: tuple(v) if isinstance(v, list) else v for k, v in args.items()
    }
    if name.startswith("mobilenetv3"):  # The others have a default size; these leave it open.
        keywords.setdefault("input_shape", (224, 224, 3))
    return builder(**keywords)
