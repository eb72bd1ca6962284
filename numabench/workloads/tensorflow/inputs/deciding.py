"""The inputs of a graph whose values set a size or a number of iterations."""

from __future__ import annotations

from collections.abc import Iterator

from numabench.workloads.tensorflow.inputs.dataflow import Body, Tensor

_SIZE_OPERANDS = {
    **dict.fromkeys(("Range", "RaggedRange"), slice(None)),
    **dict.fromkeys(("Fill", "RandomUniform", "RandomStandardNormal", "LoopCond"), slice(0, 1)),
    **dict.fromkeys(("Tile", "TopKV2", "BroadcastTo", "Pad", "PadV2", "OneHot"), slice(1, 2)),
    **dict.fromkeys(("ResizeBilinear", "ResizeNearestNeighbor", "ResizeBicubic"), slice(1, 2)),
    **dict.fromkeys(("Slice", "NonMaxSuppressionV3", "NonMaxSuppressionV5"), slice(2, 3)),
    "StridedSlice": slice(1, None),
}
_SHAPE_OPS = ("Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike", "TensorListLength")
"""The ops whose results do not depend on the values of their inputs."""


def deciding_nodes(graph: Body) -> set[str]:
    """The names of the graph's nodes on whose values some size depends."""
    waiting = [tensor for op in graph.all_ops() for tensor in _sizes_taken_by(op)]
    seen: set[Tensor] = set()
    while waiting:
        tensor = waiting.pop()
        if tensor not in seen:
            seen.add(tensor)
            waiting += [] if tensor.node.op in _SHAPE_OPS else tensor.inputs
    return {tensor.name for tensor in seen if tensor.body is graph}


def _sizes_taken_by(op: Tensor) -> Iterator[Tensor]:
    kind = op.node.op
    if kind in ("While", "StatelessWhile"):
        yield op.body.first_result(op.node, "cond")
    elif kind in _SIZE_OPERANDS:
        yield from op.inputs[_SIZE_OPERANDS[kind]]
