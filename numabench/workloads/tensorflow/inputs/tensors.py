"""A model's pool of batches as tensors: the user's rows, its warm-up requests, or made-up ones."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import tensorflow as tf

from numabench.errors import NumabenchError
from numabench.workloads.files.saved_model import WARMUP_FILE, Choice
from numabench.workloads.files.signatures import DEFAULT_SIGNATURE
from numabench.workloads.inputs.casting import refuse_lossy_cast
from numabench.workloads.inputs.input_spec import InputSpec
from numabench.workloads.inputs.made_up import made_up_pool
from numabench.workloads.inputs.pool import Examples, Pool, Ragged, Sparse
from numabench.workloads.inputs.real import read_arrays, real_pool
from numabench.workloads.inputs.rows import Rows, rows_of
from numabench.workloads.inputs.shapes import resolve_shapes
from numabench.workloads.spec import Spec
from numabench.workloads.tensorflow.inputs import records
from numabench.workloads.tensorflow.inputs.graph_uses import describe_uses

Inputs = dict[str, InputSpec]
ReadUses = Callable[[Inputs, dict[str, Any]], None]
"""A function that fills in what the graph does with each input, given the type it is fed as."""


def make_pool(
    types: Mapping[str, Any], read_uses: ReadUses, spec: Spec, saved: Choice | None, requests: int
) -> Pool:
    """The pool for inputs of these `tf.TypeSpec`s. Each batch merges that many `requests`."""
    inputs = {name: _describe(types[name]) for name in sorted(types)}
    try:
        pool = _pool_of_arrays(inputs, types, read_uses, spec, saved, requests)
    except NumabenchError as error:
        raise NumabenchError(f"{spec.model}: {error}") from None
    return pool.converted(lambda name, value: _as_tensor(name, value, inputs[name], types[name]))


def _pool_of_arrays(
    inputs: Inputs,
    types: Mapping[str, Any],
    read_uses: ReadUses,
    spec: Spec,
    saved: Choice | None,
    requests: int,
) -> Pool:
    def dealt(rows: Rows) -> Pool:
        return real_pool(rows, inputs, spec.batch, requests).share_of(spec.rank, spec.ranks)

    signature = saved.signature if saved else DEFAULT_SIGNATURE
    if isinstance(spec.inputs, str):
        if any(one.dtype == "string" for one in inputs.values()):
            read_uses(inputs, dict(types))
        return dealt(_read_rows(spec, inputs, signature))
    dense = all(one.layout == "dense" for one in inputs.values())
    warmup = saved.folder / WARMUP_FILE if saved and dense and not spec.inputs else None
    if (
        warmup
        and warmup.exists()
        and (parts := list(records.request_rows(warmup, inputs, signature)))
    ):
        return dealt(rows_of(parts, inputs, "the model's warm-up requests"))
    shapes = resolve_shapes(inputs, spec.inputs, spec.batch)
    if any(_may_be_looked_up(inputs[name], len(sizes)) for name, sizes in shapes.items()):
        read_uses(inputs, {name: _with_sizes(types[name], shapes[name]) for name in inputs})
    return made_up_pool(inputs, spec.inputs, spec.batch, spec.rank, requests)


def _read_rows(spec: Spec, inputs: Inputs, signature: str) -> Rows:
    path = Path(spec.inputs).expanduser()
    if rows := read_arrays(path, inputs, spec.batch, spec.first_row):
        for name, array in rows.parts[0].items():
            if inputs[name].features and array.dtype.kind == "S":
                rows.parts[0][name] = records.with_final_zeros(array)
        return rows
    if path.name == Path(WARMUP_FILE).name:
        parts = list(records.request_rows(path, inputs, signature))
    else:
        parts = list(records.example_rows(path, inputs))
    if not parts:
        raise NumabenchError(f"{path}: it has no record for this model; correct 'inputs'")
    return rows_of(parts, inputs, path.name)


def _describe(type_spec: Any) -> InputSpec:
    shape = None if type_spec.shape.rank is None else tuple(type_spec.shape.as_list())
    if isinstance(type_spec, tf.RaggedTensorSpec):
        return InputSpec(shape, type_spec.dtype.name, "ragged", type_spec.ragged_rank)
    layout = "sparse" if isinstance(type_spec, tf.SparseTensorSpec) else "dense"
    return InputSpec(shape, type_spec.dtype.name, layout)


def _may_be_looked_up(spec: InputSpec, rank: int) -> bool:
    """Whether an input may index a table. Even Keras inputs for an embedding may be floats."""
    return "int" in spec.dtype or spec.dtype == "string" or (rank <= 2 and spec.dtype != "bool")


def _with_sizes(type_spec: Any, sizes: list[range]) -> Any:
    if isinstance(type_spec, tf.RaggedTensorSpec):
        return type_spec
    shape = [size[0] if len(size) == 1 else None for size in sizes]
    return type(type_spec)(shape, type_spec.dtype)


def _as_tensor(name: str, value: Any, spec: InputSpec, type_spec: Any) -> Any:
    def dense(array: Any) -> Any:
        refuse_lossy_cast(name, array, spec.dtype)
        tensor = tf.constant(array)
        return tensor if tensor.dtype == type_spec.dtype else tf.cast(tensor, type_spec.dtype)

    if isinstance(value, Examples):
        return dense(records.serialise(value, spec.features))
    if isinstance(value, Sparse):
        return tf.SparseTensor(value.indices, dense(value.values), value.dense_shape)
    if isinstance(value, Ragged):
        lengths = [tf.cast(one, type_spec.row_splits_dtype) for one in value.nested_row_lengths]
        return tf.RaggedTensor.from_nested_row_lengths(dense(value.values), lengths, validate=False)
    tensor = dense(value)
    if spec.layout == "ragged":  # The user's rows are padded with zeros or empty strings.
        padding = tf.zeros(tensor.shape[spec.ragged_rank + 1 :], tensor.dtype)
        return tf.RaggedTensor.from_tensor(
            tensor, None, padding, spec.ragged_rank, row_splits_dtype=type_spec.row_splits_dtype
        )
    return tf.sparse.from_dense(tensor) if spec.layout == "sparse" else tensor


def uses_in_function(forward: Any, inputs: Inputs, types: dict[str, Any]) -> None:
    """The `ReadUses` of a `tf.function` that takes all inputs in one dictionary."""
    function = forward.get_concrete_function(types)
    placeholders = [tensor.op.name for tensor in function.inputs]
    fed = {}
    for name in sorted(types):
        parts = [placeholders.pop(0) for _ in tf.nest.flatten(types[name], expand_composites=True)]
        fed[parts[1 if inputs[name].layout == "sparse" else 0]] = inputs[name]
    handles = dict(zip(placeholders, function.captured_inputs))
    describe_uses(function.graph.as_graph_def(add_shapes=True), fed, handles)
