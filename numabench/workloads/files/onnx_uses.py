"""What an ONNX graph does with each input: the tables it indexes, its scale, the sizes it sets."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import onnx

from numabench.workloads.inputs.batch_axis import BATCH
from numabench.workloads.inputs.input_spec import InputSpec

_REARRANGING_OPS = (
    *("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Slice", "Transpose", "Flatten"),
    "Expand",
)
_RECURRENT_OPS = ("LSTM", "GRU", "RNN")
_LOOKUPS = {
    "Gather": [(1, 0)],
    "GatherBlockQuantized": [(1, 0)],
    "EmbedLayerNormalization": [(0, 2), (1, 4)],
    "QEmbedLayerNormalization": [(0, 2), (1, 4)],
}
"""For each op, the positions of its ids and of their table among its inputs."""
_SIZE_OPERANDS = {
    **dict.fromkeys(("Range", "ConstantOfShape", "If"), slice(None)),
    **dict.fromkeys(("Expand", "Reshape", "Tile", "TopK", "Slice", "Split"), slice(1, None)),
    **dict.fromkeys(("Resize", "Upsample"), slice(1, None)),
    **dict.fromkeys(("Pad", "OneHot"), slice(1, 2)),
    **dict.fromkeys(_RECURRENT_OPS, slice(4, 5)),
    "Loop": slice(0, 2),
    "NonMaxSuppression": slice(2, None),
}
"""The inputs of each op whose values set a size, a number of iterations or a branch."""


def describe_uses(graph: Any, inputs: Mapping[str, InputSpec]) -> None:
    """Fill in the specs. ONNX lists each node after its inputs, so one pass is enough."""
    _read_tables_and_scales(graph, dict(inputs), {})
    _name_recurrent_batches(graph, inputs)
    for name in _deciding_inputs(graph, {name: frozenset({name}) for name in inputs}):
        inputs[name].decides_work = True


def subgraphs_of(node: Any) -> list[Any]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def _name_recurrent_batches(graph: Any, inputs: Mapping[str, InputSpec]) -> None:
    """Name the second axis of a recurrent op's sequence and states as the batch."""
    sequence_first = [
        node
        for node in graph.node
        if node.op_type in _RECURRENT_OPS
        and not any(one.name == "layout" and one.i for one in node.attribute)
    ]
    fed = (
        inputs.get(name) for node in sequence_first for name in (node.input[0], *node.input[5:7])
    )
    for spec in (one for one in fed if one and len(one.axis_names) == 3):
        label = spec.axis_name(1)
        for other in inputs.values():
            other.axis_names = tuple(BATCH if label and n == label else n for n in other.axis_names)
        spec.axis_names = (spec.axis_names[0], BATCH, spec.axis_names[2])


def _read_tables_and_scales(
    graph: Any, holds_values_of: dict[str, InputSpec], weights: dict[str, Any]
) -> None:
    weights = weights | {tensor.name: tensor for tensor in graph.initializer}
    for node in graph.node:
        kind, first = node.op_type, node.input[0] if node.input else None
        if kind == "Constant" and node.attribute[0].HasField("t"):
            weights[node.output[0]] = node.attribute[0].t
        elif kind in ("DequantizeLinear", "Cast", "Identity") and first in weights:
            weights[node.output[0]] = weights[first]
        elif kind in _REARRANGING_OPS and first in holds_values_of:
            holds_values_of[node.output[0]] = holds_values_of[first]
        elif kind == "DequantizeLinear" and first in holds_values_of:
            _read_scale(holds_values_of[first], [weights.get(n) for n in node.input[1:] if n])
        for ids, table in _LOOKUPS.get(kind, ()):
            spec = holds_values_of.get(node.input[ids])
            if spec and node.input[table] in weights:
                axis = sum(one.i for one in node.attribute if one.name in ("axis", "gather_axis"))
                rows = weights[node.input[table]].dims[axis]
                spec.table_rows[None] = min(rows, spec.table_rows.get(None, rows))
        for subgraph in subgraphs_of(node):
            _read_tables_and_scales(subgraph, dict(holds_values_of), weights)


def _read_scale(spec: InputSpec, tensors: list[Any]) -> None:
    if "int" in spec.dtype:
        spec.quantisation = quantisation_in(tensors) or spec.quantisation


def quantisation_in(tensors: list[Any]) -> tuple[float, int] | None:
    """The scale and any zero point that these weights hold, unless they are per channel."""
    if any(one is None or one.external_data for one in tensors):
        return None
    scale, *zero_point = (onnx.numpy_helper.to_array(one) for one in tensors)
    if scale.size != 1 or not scale.item():
        return None
    return float(scale.item()), int(sum(one.item() for one in zero_point))


def _deciding_inputs(graph: Any, sources: dict[str, frozenset[str]]) -> set[str]:
    """The inputs that set a size or a branch. `sources` has the inputs behind each tensor."""

    def sources_of(tensors: Any) -> frozenset[str]:
        return frozenset().union(*(sources.get(tensor, ()) for tensor in tensors))

    deciding: set[str] = set()
    for node in graph.node:
        reached = sources_of(() if node.op_type in ("Shape", "Size") else node.input)
        deciding |= sources_of(node.input[_SIZE_OPERANDS.get(node.op_type, slice(0))])
        for subgraph in subgraphs_of(node):
            # A loop's body takes the node's last inputs, after a counter of its own.
            for inner, outer in zip(subgraph.input[::-1], node.input[::-1]):
                sources[inner.name] = sources_of([outer])
            deciding |= _deciding_inputs(subgraph, sources)
            reached |= sources_of(output.name for output in subgraph.output)
            if node.op_type == "Loop":
                deciding |= sources_of([subgraph.output[0].name])
        sources.update(dict.fromkeys(filter(None, node.output), reached))
    return deciding
