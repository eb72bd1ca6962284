"""A step's function with flat inputs and outputs, as a converter or a server takes it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from numabench.errors import NumabenchError
from numabench.workloads.exporting import MODEL_FOLDER, Exported, input_in
from numabench.workloads.inputs.pool import Pool


def plain_names(names: list[str]) -> dict[str, str]:
    """Names that every converter keeps as they are."""
    plain = [re.sub("[^a-z0-9]+", "_", name.lower()).strip("_") for name in names]
    if not all(map(str.isidentifier, plain)) or len(set(plain)) < len(plain):
        plain = [f"input_{number}" for number in range(len(names))]
    return dict(zip(names, plain))


def output_names(outputs: Any) -> list[str]:
    """A name for each output in the order of `tf.nest.flatten`: its key, or else its position."""
    count = len(tf.nest.flatten(outputs))
    if isinstance(outputs, Mapping) and len(outputs) == count:
        return list(map(str, sorted(outputs)))
    return [f"output_{position}" for position in range(count)] if count > 1 else ["output"]


def named(outputs: Any) -> dict[str, Any]:
    return dict(zip(output_names(outputs), tf.nest.flatten(outputs)))


def refuse_unless_dense(types: Mapping[str, Any]) -> None:
    if not all(isinstance(one, tf.TensorSpec) and one.dtype != tf.string for one in types.values()):
        raise NumabenchError("it takes strings, or ragged or sparse tensors")


def as_arrays(pool: Pool) -> Pool:
    return pool.converted(lambda _, tensor: np.asarray(tensor))


def save_step(step: Any, pool: Pool, folder: Path, *, merges: bool) -> Exported:
    """Save a compiled step as a SavedModel."""
    first = pool.batch(0)
    refuse_unless_dense({name: tf.type_spec_from_value(value) for name, value in first.items()})
    results = step(first)
    if not all(tf.is_tensor(one) and one.dtype != tf.string for one in tf.nest.flatten(results)):
        raise NumabenchError("it returns strings, or something other than tensors")
    pool, names = as_arrays(pool), plain_names(sorted(first))
    inputs = [input_in(pool, name, plain, merges=merges) for name, plain in names.items()]

    def flat(*tensors: Any) -> dict[str, Any]:
        outputs = tf.nest.flatten(step(dict(zip(names, tensors))))
        return {f"output_{position}": output for position, output in enumerate(outputs)}

    specs = [
        tf.TensorSpec([None if size < 0 else size for size in one.shape], one.dtype, one.fed_as)
        for one in inputs
    ]
    signature = tf.function(flat, autograph=False).get_concrete_function(*specs)
    if sum(one.dtype == tf.resource for one in signature.captured_inputs) > len(
        signature.variables
    ):
        raise NumabenchError("it looks values up in a table, which cannot be saved with its step")
    root = tf.Module()
    root.weights = list(signature.variables)
    tf.saved_model.save(root, str(folder / MODEL_FOLDER), signature)
    positions = {name: position for position, name in enumerate(output_names(results))}
    return Exported(folder / MODEL_FOLDER, inputs, positions, pool, "tensorflow")
