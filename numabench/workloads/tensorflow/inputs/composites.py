"""The ragged and sparse inputs of a SavedModel, which its signature has split into their parts."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from numabench.workloads.files.saved_model import Choice
from numabench.workloads.tensorflow import internals
from numabench.workloads.tensorflow.inputs.dataflow import Body

_SPARSE_PARTS = ("indices", "values", "dense_shape")
_INPUTS_THAT_SPLIT_ROWS = {
    "RaggedTensorToTensor": slice(3, None),
    "RaggedTensorToSparse": slice(0, -1),
    "RaggedTensorToVariant": slice(0, -1),
    "RaggedGather": slice(0, -2),
    "StridedSlice": slice(0, 1),
}


def find_composites(function: Any, saved: Choice) -> Iterator[tuple[str, list[str], Any]]:
    """Each ragged or sparse input's name, the names of its parts, and its type."""
    for name, info in internals.parse_signature(saved.signature_def).inputs.items():
        if info.HasField("coo_sparse"):
            spec = tf.SparseTensorSpec(tf.TensorShape(info.tensor_shape), tf.as_dtype(info.dtype))
            yield name, [f"{name}_{part}" for part in _SPARSE_PARTS], spec

    # TensorFlow 2 only numbers the parts, as in `rows` and `rows_1`.
    flat = function.structured_input_signature[1]
    names = sorted(flat, key=_in_natural_order)
    if not saved.object_graph or not any(f"{name}_1" in flat for name in names):
        return
    traced = internals.traced_input_types(saved.object_graph)
    stated = [one for one in traced if isinstance(one, (tf.RaggedTensorSpec, tf.SparseTensorSpec))]
    row_splits = _used_as_row_splits(function)
    while names:
        parts = [flat[name] for name in names]
        guesses = _guess_types(parts, [name in row_splits for name in names])
        spec = next((one for one in (*stated, *guesses) if _begin_with(parts, one)), None)
        count = len(tf.nest.flatten(spec, expand_composites=True))
        if spec is not None:
            yield names[0], names[:count], spec
        del names[:count]


def _in_natural_order(name: str) -> list[tuple[str, int]]:
    return [(text, int(digits or -1)) for text, digits in re.findall(r"(\D*)(\d*)", name)]


def _begin_with(parts: list[Any], spec: Any) -> bool:
    wanted = tf.nest.flatten(spec, expand_composites=True)
    return len(parts) >= len(wanted) and all(
        one.is_compatible_with(part) and one.shape.rank == part.shape.rank
        for one, part in zip(wanted, parts)
    )


def _guess_types(parts: list[Any], splits_rows: list[bool]) -> Iterator[Any]:
    """The types that these parts may make up, for a model that does not state its types."""
    first, ragged_rank = parts[0], [*splits_rows[1:], False].index(False)
    if ragged_rank and first.shape.rank and parts[1].dtype.is_integer:
        shape = [None] * (1 + ragged_rank) + first.shape[1:].as_list()
        yield tf.RaggedTensorSpec(shape, first.dtype, ragged_rank, parts[1].dtype)
    if len(parts) > 2 and first.shape.rank == 2 and parts[2].shape == [first.shape[1] or 0]:
        yield tf.SparseTensorSpec([None] * first.shape[1], parts[1].dtype)


def _used_as_row_splits(function: Any) -> set[str]:
    graph = Body.of(function.graph.as_graph_def())
    sources = [
        tensor.source
        for op in graph.all_ops()
        if op.node.op in _INPUTS_THAT_SPLIT_ROWS and "Ragged" in op.node.op + op.name
        for tensor in op.inputs[_INPUTS_THAT_SPLIT_ROWS[op.node.op]]
    ]
    nodes = {source.name for source in sources if source.body is graph}
    names = sorted(function.structured_input_signature[1])
    return {name for name, tensor in zip(names, function.inputs) if tensor.op.name in nodes}
