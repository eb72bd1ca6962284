"""Keras models, from a file or from a function."""

from __future__ import annotations

import importlib.util
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from numabench.errors import NumabenchError
from numabench.workloads.files import keras_file
from numabench.workloads.spec import Spec, UnsupportedError
from numabench.workloads.tensorflow.models.load_errors import cause_of
from numabench.workloads.tensorflow.models.network import Network

_SAVED_WITH_GROUPS = ("DepthwiseConv1D", "DepthwiseConv2D", "Conv2DTranspose")
"""The layers that Keras 2 saved with an unused `groups` argument, which Keras 3 refuses."""


def load_keras(path: Path, custom_objects: dict[str, Any], spec: Spec) -> Network:
    keras_file.refuse_unloadable(path, spec.safe_mode)
    options = {"compile": spec.mode == "training", "safe_mode": spec.safe_mode}
    from_keras_2 = keras_file.is_from_keras_2(path)
    layers = {name: _ignoring_groups(name) for name in _SAVED_WITH_GROUPS if from_keras_2}
    try:
        model = keras.saving.load_model(path, layers | custom_objects, **options)
    except (ValueError, TypeError, AttributeError) as error:
        if not from_keras_2:
            raise
        model = _load_with_keras_2(path, custom_objects, options, error)
    return wrap_keras(model, spec)


def _ignoring_groups(name: str) -> type:
    layer = getattr(keras.layers, name)

    def from_config(config: dict[str, Any]) -> Any:
        return layer.from_config({key: config[key] for key in config.keys() - {"groups"}})

    return type(name, (layer,), {"from_config": staticmethod(from_config)})


def _load_with_keras_2(
    path: Path, custom_objects: dict[str, Any], options: dict[str, bool], refusal: Exception
) -> Any:
    if not importlib.util.find_spec("tf_keras"):
        raise NumabenchError(
            f"Keras 2 wrote this file, and Keras 3 does not load it ({cause_of(refusal)}); to load "
            "it with tf-keras, run: pip install 'numabench[keras2]'"
        )
    import tf_keras

    if options["safe_mode"] and keras_file.has_lambda_layer(path):  # Keras 2 would not ask.
        raise NumabenchError(keras_file.HOLDS_CODE)
    return tf_keras.models.load_model(path, custom_objects, **options)


def wrap_keras(model: Any, spec: Spec) -> Network:
    if isinstance(model, keras.Model) and keras.backend.backend() != "tensorflow":
        raise NumabenchError(
            f"{spec.model}: Keras built it for {keras.backend.backend()}, as KERAS_BACKEND or "
            "keras.json asks; add 'env: {KERAS_BACKEND: tensorflow}' to the scenario"
        )
    if spec.precision != "float32" and not isinstance(model, keras.Model):
        raise UnsupportedError("Keras 2 cannot change the precision of a model that is built")
    structure = _declared_inputs(model, spec)
    flat = tf.nest.flatten(structure)
    by_key = isinstance(structure, dict) and len(structure) == len(flat)
    names = sorted(structure) if by_key else [tensor.name for tensor in flat]

    def call(inputs: dict[str, Any], training: bool) -> Any:
        packed = tf.nest.pack_sequence_as(structure, [inputs[name] for name in names])
        return model(packed, training=training)

    return Network(dict(zip(names, map(_type_of, flat))), call, model)


def _type_of(tensor: Any) -> Any:
    if hasattr(tensor, "type_spec"):  # Keras 2
        return tensor.type_spec
    if getattr(tensor, "ragged", False):
        ragged_rank = getattr(tensor, "ragged_rank", None)
        return tf.RaggedTensorSpec(tensor.shape, tensor.dtype, ragged_rank)
    kind = tf.SparseTensorSpec if getattr(tensor, "sparse", False) else tf.TensorSpec
    return kind(tensor.shape, tensor.dtype)


def _declared_inputs(model: Any, spec: Spec) -> Any:
    if declared := getattr(model, "inputs", None):
        return declared[0] if isinstance(model, keras.Sequential) else model.input
    # A subclassed model declares nothing, but remembers the shape that it was built for.
    built: Any = (model.get_build_config() or {}).get("input_shape")
    names = list(spec.inputs) if isinstance(spec.inputs, dict) else []
    if len(names) > 1:
        return {name: tf.TensorSpec(None, name=name) for name in names}
    plain = isinstance(built, (list, tuple)) and all(isinstance(n, int) for n in built[1:])
    return tf.TensorSpec([None, *built[1:]] if plain else None, name=(names or ["input"])[0])
