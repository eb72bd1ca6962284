"""Valid inputs for a model: made from its signature, or read from the user's `.npz`."""

from __future__ import annotations

import re
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from numabench.errors import NumabenchError, unknown
from numabench.workloads.spec import SEED, Spec
from numabench.workloads.tensorflow.models.loaders import Network

_PROBE_ID = 2**24  # Beyond nearly every table, and still exact as a float32.
_OUT_OF_RANGE = re.compile(r"is not in \[0, (\d+)\)")


def make_inputs(network: Network, spec: Spec, forward: Any) -> dict[str, Any]:
    if isinstance(spec.inputs, str):
        return _read_inputs(network, spec, spec.inputs)
    for name in spec.inputs.keys() - network.specs.keys():
        raise NumabenchError(f"{spec.model}: inputs: {unknown('input', name, network.specs)}")

    given = {name: spec.inputs.get(name, {}) for name in network.specs}
    shapes = _shapes(network, spec, given)
    random = np.random.default_rng(SEED)
    inputs = {
        name: _fill(random, name, shapes[name], tensor.dtype, given[name].get("range"))
        for name, tensor in network.specs.items()
    }
    candidates = [n for n, x in inputs.items() if not given[n].get("range") and _may_be_ids(n, x)]
    if candidates and _has_lookup(forward.get_concrete_function(inputs)):
        # Only the CPU objects to an id that is too large, and a GPU's batch may be too much for it.
        few = spec.device.startswith("gpu") and all(map(_has_open_batch, network.specs.values()))
        probe = {name: x[:1] if few else x for name, x in inputs.items()}
        for name in candidates:
            if rows := _table_rows(forward, probe, name):
                # Id 0 often means padding, which a model may skip.
                ids = random.integers(int(rows > 2), rows, shapes[name])
                inputs[name] = tf.cast(ids, inputs[name].dtype)
    return inputs


def _shapes(network: Network, spec: Spec, given: dict[str, Any]) -> dict[str, list[int]]:
    shapes: dict[str, list[int]] = {}
    open_ended = []
    for name, tensor in network.specs.items():
        shape = given[name].get("shape")
        if tensor.shape.rank == 0:
            shapes[name] = []
        elif shape or tensor.shape[1:].is_fully_defined():
            shapes[name] = [spec.batch, *(shape or tensor.shape[1:])]
            _check_shape(name, tensor, shapes[name], spec, f"inputs.{name}.shape")
        else:
            sizes = tensor.shape[1:] if tensor.shape.rank else [None]
            example = ", ".join(str(size or 128) for size in sizes)
            open_ended.append((name, f"--set 'base.inputs.{name}.shape=[{example}]'"))
    if open_ended:
        names, options = zip(*open_ended)
        raise NumabenchError(
            f"{spec.model}: unknown dimensions in the shape of {', '.join(names)}; give each "
            f"shape without the batch, in 'inputs' or as in {' '.join(options)}"
        )
    return shapes


def _check_shape(name: str, tensor: Any, shape: list[int], spec: Spec, setting: str) -> None:
    if tensor.shape.rank and tensor.shape[0] not in (None, spec.batch):
        raise NumabenchError(
            f"{spec.model}: input '{name}' takes batches of {tensor.shape[0]} only, not "
            f"{spec.batch}; set 'batch: {tensor.shape[0]}', or save the model with an open batch"
        )
    if not tensor.shape.is_compatible_with(shape):
        raise NumabenchError(
            f"{spec.model}: without the batch, input '{name}' has the shape "
            f"{tensor.shape[1:].as_list()}, not {shape[1:]}; correct '{setting}'"
        )


def _fill(random: Any, name: str, shape: list[int], dtype: Any, bounds: Any) -> Any:
    if dtype == tf.string:
        return tf.fill(shape, "the quick brown fox jumps over the lazy dog")
    if bounds is None and (dtype.is_bool or "mask" in name.lower()):
        # A mask keeps everything; a lone switch, such as `is_training`, is off.
        return tf.cast(tf.fill(shape, int(bool(shape))), dtype)
    if dtype.is_floating or dtype.is_complex:
        return tf.cast(tf.constant(random.uniform(*(bounds or (0, 1)), shape)), dtype)
    low, high = bounds or (0, 255 if dtype == tf.uint8 else 1)
    return tf.cast(random.integers(int(low), int(high), shape, endpoint=True), dtype)


def _may_be_ids(name: str, tensor: Any) -> bool:
    """Keras inputs are floats unless told otherwise, even those that feed an embedding."""
    if "mask" in name.lower() or tensor.dtype.size < 4:
        return False
    return bool(tensor.dtype.is_integer or (tensor.dtype.is_floating and tensor.shape.rank <= 2))


def _has_open_batch(tensor: Any) -> bool:
    return tensor.shape.rank != 0 and not tensor.shape[:1].is_fully_defined()


def _has_lookup(function: Any) -> bool:
    graph = function.graph.as_graph_def()
    inner = (node for body in graph.library.function for node in body.node_def)
    return any("Gather" in node.op for node in (*graph.node, *inner))


def _table_rows(forward: Any, inputs: dict[str, Any], name: str) -> int | None:
    """The smallest table that an input indexes, which TensorFlow names when an id is too large."""
    rows = None
    while True:
        largest = rows - 1 if rows else _PROBE_ID
        try:
            forward({**inputs, name: tf.zeros_like(inputs[name]) + largest})
        except tf.errors.OpError as error:
            found = _OUT_OF_RANGE.search(error.message)
            if found and 0 < int(found[1]) <= largest:
                rows = int(found[1])
                continue
        return rows


def _read_inputs(network: Network, spec: Spec, path: str) -> dict[str, Any]:
    try:
        with np.load(Path(path).expanduser()) as file:
            arrays = dict(file)
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        raise NumabenchError(
            f"{path}: not a readable .npz ({error}); write it with numpy.savez, or correct 'inputs'"
        ) from error
    if len(arrays) == len(network.specs) == 1:
        arrays = dict(zip(network.specs, arrays.values()))
    inputs = {}
    for name, tensor in network.specs.items():
        if name not in arrays or not arrays[name].size:
            raise NumabenchError(
                f"{path}: no array for input '{name}' (it has {', '.join(arrays) or 'none'}); "
                "add one under that name, or correct 'inputs'"
            )
        rows = arrays[name]
        if rows.ndim:
            rows = rows.take(range(spec.batch), axis=0, mode="wrap")
        _check_shape(name, tensor, list(rows.shape), spec, "inputs")
        inputs[name] = tf.cast(tf.constant(rows), tensor.dtype)
    return inputs
