"""The features that one of TensorFlow's ops parses from a `tf.train.Example`."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf

from numabench.workloads.inputs.input_spec import InputSpec
from numabench.workloads.tensorflow.inputs.dataflow import Tensor

PARSING_OPS = ("ParseExample", "ParseExampleV2", "ParseSingleExample")


class Feature(NamedTuple):
    name: str
    spec: InputSpec
    ports: tuple[str, str]
    """The output that has its values, as a graph names it and as a function does."""


def parsed_features(op: Tensor) -> Iterator[Feature]:
    """The features that an op parses, each with the output that has its values."""
    attributes, (sparse, dense, ragged) = op.node.attr, _keys(op)
    for index, (key, dtype) in enumerate(zip(sparse, attributes["sparse_types"].list.type)):
        yield Feature(key, _any_length(dtype), (f"{len(sparse) + index}", f"sparse_values:{index}"))
    first = 3 * len(sparse)
    for index, (key, dtype) in enumerate(zip(dense, attributes["Tdense"].list.type)):
        spec = _dense(tf.TensorShape(attributes["dense_shapes"].list.shape[index]), dtype)
        yield Feature(key, spec, (f"{first + index}", f"dense_values:{index}"))
    first += len(dense)
    for index, key in enumerate(ragged):
        dtype = attributes["ragged_value_types"].list.type[index]
        yield Feature(key, _any_length(dtype), (f"{first + index}", f"ragged_values:{index}"))


def _dense(shape: Any, dtype: int) -> InputSpec:
    """The spec of a dense feature. One of open length has a multiple of its other sizes."""
    if shape.is_fully_defined():
        return InputSpec((None, shape.num_elements()), tf.as_dtype(dtype).name)
    return replace(_any_length(dtype), shape=(None, None, shape[1:].num_elements()))


def _any_length(dtype: int) -> InputSpec:
    return InputSpec((None, None), tf.as_dtype(dtype).name, "ragged", ragged_rank=1)


def _keys(op: Tensor) -> list[list[str]]:
    """The names of the sparse, the dense and the ragged features."""
    attributes = op.node.attr
    keys: list[Any]
    if op.node.op == "ParseSingleExample":
        keys = [attributes["sparse_keys"].list.s, attributes["dense_keys"].list.s, []]
    elif op.node.op == "ParseExample":
        sparse, dense = attributes["Nsparse"].i, attributes["Ndense"].i
        names = [np.ravel(key.constant)[0] for key in op.inputs[2 : 2 + sparse + dense]]
        keys = [names[:sparse], names[sparse:], []]
    else:
        keys = [np.ravel(key.constant) for key in op.inputs[2:5]]
    return [[key.decode() for key in of_kind] for of_kind in keys]
