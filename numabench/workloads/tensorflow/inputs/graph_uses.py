"""What a graph does with each input: the tables it indexes, and the records or images it parses.

The model is never called to find that out, since a guess at its inputs may be invalid.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from numabench.workloads.inputs.input_spec import InputSpec
from numabench.workloads.spec import SEED
from numabench.workloads.tensorflow.inputs.dataflow import Body, Tensor
from numabench.workloads.tensorflow.inputs.deciding import deciding_nodes
from numabench.workloads.tensorflow.inputs.parsed_features import PARSING_OPS, parsed_features

_GATHERS = ("Gather", "GatherV2", "ResourceGather")
_SEGMENT_SUMS = ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN")
_IMAGE_DECODERS = ("DecodeImage", "DecodeJpeg", "DecodePng")
_SPLITS = ("StringSplit", "StringSplitV2")
_REARRANGING_OPS = (
    *("Identity", "Cast", "Reshape", "Squeeze", "ExpandDims", "Transpose", "Tile", "EnsureShape"),
    *("Slice", "StridedSlice", "SplitV", "Unpack", "Pad", "Unique", "GatherNd", "StopGradient"),
    *("TensorListFromTensor", "TensorListGetItem", "StringLower", "StaticRegexReplace", "Enter"),
    *_GATHERS,
    *_SPLITS,
)
_INPUTS_PASSED_ON = {
    **dict.fromkeys(_REARRANGING_OPS, slice(0, 1)),
    **dict.fromkeys(("Split", "SparseFillEmptyRows", "RaggedTensorToTensor"), slice(1, 2)),
    **dict.fromkeys(("Select", "SelectV2"), slice(1, 3)),
    "SparseToDense": slice(2, 3),
    "ConcatV2": slice(0, -1),
    "Pack": slice(None),
}
"""For the ops whose output holds the values of some of their inputs: which inputs those are."""
_PORTS_WITH_VALUES = {
    "Unique": ("0", "y:0"),
    "SparseFillEmptyRows": ("1", "output_values:0"),
    **dict.fromkeys(_SPLITS, ("1", "values:0")),
}
_MOST_CHOICES = 100_000
_IMAGES, _IMAGE_SHAPE = 8, (224, 224, 3)


@dataclass(frozen=True)
class _Path:
    """What happened to an input's values on their way to an op."""

    feature: str | None = None
    column: int | None = None
    added: int = 0
    split_into_words: bool = False


def describe_uses(graph_def: Any, fed: Mapping[str, InputSpec], handles: Mapping[str, Any]) -> None:
    """Fill in the specs. Both mappings are by node name; `handles` has variables and tables."""
    graph = Body.of(graph_def)
    reader, ops = _UseReader(graph, fed, handles), list(graph.all_ops())
    for op in ops:
        if op.node.op in PARSING_OPS:
            for spec, _ in reader.origins(op.input(0)):
                spec.features.update({one.name: one.spec for one in parsed_features(op)})
    for op in ops:
        reader.read(op)
    for name in deciding_nodes(graph) & fed.keys():
        fed[name].decides_work = True


class _UseReader:
    def __init__(
        self, graph: Body, fed: Mapping[str, InputSpec], handles: Mapping[str, Any]
    ) -> None:
        self._graph, self._fed, self._handles = graph, fed, handles

    def read(self, op: Tensor) -> None:
        kind = op.node.op
        if kind in (*_GATHERS, *_SEGMENT_SUMS):
            self._limit_ids(op.input(1), self._table_rows(op))
        elif kind in ("OneHot", "FloorMod"):
            self._limit_ids(op.input(0), _largest(op.input(1)))
        elif kind == "LookupTableFindV2":
            for spec, path in self.origins(op.input(1)):
                spec.choices = spec.choices or self._vocabulary(op)
                spec.split_into_words |= path.split_into_words
        elif kind in (*_IMAGE_DECODERS, "StringToNumber"):
            for spec, _ in self.origins(op.input(0)):
                spec.choices = _images() if kind in _IMAGE_DECODERS else [b"0", b"1"]

    def _limit_ids(self, ids: Tensor, rows: int | None) -> None:
        for spec, path in self.origins(ids):
            if rows and rows > path.added and spec.dtype not in ("string", "bool"):
                known = spec.table_rows.get(path.column, rows)
                spec.table_rows[path.column] = min(known, rows - path.added)

    def _table_rows(self, gather: Tensor) -> int | None:
        table, attributes = gather.input(0), gather.node.attr
        axis = _largest(gather.input(2)) if gather.node.op == "GatherV2" else 0
        axis = axis or (attributes["batch_dims"].i if "batch_dims" in attributes else 0)
        handle = self._handle(table)
        shape = table.shape if handle is None else tf.raw_ops.VariableShape(input=handle).numpy()
        return int(shape[axis] or 0) or None

    def _vocabulary(self, lookup: Tensor) -> list[Any]:
        handle, types = self._handle(lookup.input(0)), lookup.node.attr
        if handle is None:
            return []
        keys, _ = tf.raw_ops.LookupTableExportV2(
            table_handle=handle, Tkeys=types["Tin"].type, Tvalues=types["Tout"].type
        )
        return sorted(keys.numpy().ravel().tolist())[:_MOST_CHOICES]  # A table has no order.

    def _handle(self, tensor: Tensor) -> Any:
        source = tensor.source
        handle = self._handles.get(source.name) if source.body is self._graph else None
        return handle if handle is not None and handle.dtype == tf.resource else None

    def origins(self, tensor: Tensor) -> Iterator[tuple[InputSpec, _Path]]:
        """The inputs, or the features of their records, whose values this tensor holds."""
        waiting, seen = [(tensor, _Path())], set()
        while waiting:
            tensor, path = waiting.pop()
            if (tensor, path) in seen:
                continue
            seen.add((tensor, path))
            if tensor.body is self._graph and tensor.name in self._fed:
                spec = self._fed[tensor.name]
                yield spec.features[path.feature] if path.feature else spec, path
            else:
                waiting += self._one_op_back(tensor, path)

    def _one_op_back(self, tensor: Tensor, path: _Path) -> list[tuple[Tensor, _Path]]:
        kind = tensor.node.op
        if kind in PARSING_OPS:
            names = [one.name for one in parsed_features(tensor) if tensor.port in one.ports]
            return [(tensor.input(0), replace(path, feature=name)) for name in names]
        if kind in ("Add", "AddV2"):
            pairs = (tensor.inputs, tensor.inputs[::-1])
            addends = [(values, _largest(other)) for values, other in pairs]
            return [(x, replace(path, added=path.added + n)) for x, n in addends if n is not None]
        if kind not in _INPUTS_PASSED_ON:
            return []
        if kind in _PORTS_WITH_VALUES and tensor.port not in _PORTS_WITH_VALUES[kind]:
            return []
        path = replace(path, split_into_words=path.split_into_words or kind in _SPLITS)
        if kind in ("StridedSlice", "Unpack") and self._is_fed_matrix(tensor.input(0).source):
            path = replace(path, column=_column_taken_by(tensor))
        return [(earlier, path) for earlier in tensor.inputs[_INPUTS_PASSED_ON[kind]]]

    def _is_fed_matrix(self, tensor: Tensor) -> bool:
        spec = self._fed.get(tensor.name) if tensor.body is self._graph else None
        return spec is not None and spec.layout == "dense" and tensor.shape.rank == 2


def _column_taken_by(tensor: Tensor) -> int | None:
    """The `n` of `x[:, n]` or `x[:, n:n+1]`, or of one output of `tf.unstack(x, axis=1)`."""
    attributes = tensor.node.attr
    if tensor.node.op == "Unpack":
        return int(tensor.port.rpartition(":")[2]) if attributes["axis"].i in (1, -1) else None
    begin, end = tensor.input(1).constant, tensor.input(2).constant
    if begin is None or end is None or len(begin) != 2 or attributes["new_axis_mask"].i:
        return None
    return int(begin[1]) if end[1] - begin[1] == 1 and not attributes["end_mask"].i & 2 else None


def _largest(tensor: Tensor) -> int | None:
    value = tensor.constant
    return (
        int(value.max()) if value is not None and value.size and value.dtype.kind in "iu" else None
    )


def _images() -> list[bytes]:
    """Smooth colours, which compress about as well as photographs do."""
    coarse = np.random.default_rng(SEED).uniform(0, 255, (_IMAGES, 28, 28, 3))
    images = tf.cast(tf.image.resize(coarse, _IMAGE_SHAPE[:2]), tf.uint8)
    return [tf.io.encode_jpeg(image).numpy() for image in images]
