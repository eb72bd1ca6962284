"""The inputs of an `.onnx` file, and its outputs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from numabench.errors import NumabenchError
from numabench.workloads.files.onnx_uses import describe_uses, quantisation_in, subgraphs_of
from numabench.workloads.inputs.input_spec import InputSpec

_NO_NAME = re.compile(r"\W*|-?\d+|none|null|unk(nown)?|dynamic", re.IGNORECASE)
"""What exporters write for any open size, so that two axes of this name need not agree."""
_QUANTISED_OP = re.compile(r"[Qq]uantize|^Q[A-Z]|Integer|NBits")
"""The ops of a quantised model, such as DequantizeLinear, QLinearConv and MatMulInteger."""
_SCALE_OPERANDS = {
    "QuantizeLinear": slice(1, 3),
    "QLinearConv": slice(6, 8),
    "QLinearMatMul": slice(6, 8),
}
"""The operands that hold the scale and the zero point of each op's result."""
_RANDOM_OP = re.compile(r"Random.*|Multinomial|Bernoulli")
_HALF_TYPES = {onnx.TensorProto.BFLOAT16: "bfloat16", onnx.TensorProto.FLOAT16: "float16"}


def read_inputs(path: Path) -> dict[str, InputSpec]:
    try:
        graph = onnx.load(path, load_external_data=False).graph
        if not graph.output:
            raise DecodeError
    except DecodeError:
        raise NumabenchError(
            "not a readable ONNX model; copy or export it again, or correct 'model'"
        ) from None
    weights = {tensor.name for tensor in graph.initializer}
    inputs = {one.name: _input_spec(one) for one in graph.input if one.name not in weights}
    describe_uses(graph, inputs)
    return inputs


def read_facts(path: Path) -> dict[str, Any]:
    graph = onnx.load(path, load_external_data=False).graph
    graphs = list(_with_subgraphs(graph))
    types = {tensor.data_type for one in graphs for tensor in one.initializer}
    precision = next((name for code, name in _HALF_TYPES.items() if code in types), "float32")
    ops = {node.op_type for one in graphs for node in one.node}
    return {
        "outputs": [output.name for output in graph.output],
        "output_scales": _output_scales(graph),
        "precision": "int8" if any(map(_QUANTISED_OP.search, ops)) else precision,
        "random": any(map(_RANDOM_OP.fullmatch, ops)),
    }


def _output_scales(graph: Any) -> dict[str, tuple[float, int] | None]:
    weights = {tensor.name: tensor for tensor in graph.initializer}
    outputs = {output.name for output in graph.output}
    return {
        node.output[0]: quantisation_in([weights.get(n) for n in node.input[operands] if n])
        for node in graph.node
        if (operands := _SCALE_OPERANDS.get(node.op_type)) and node.output[0] in outputs
    }


def _with_subgraphs(graph: Any) -> Iterator[Any]:
    yield graph
    for node in graph.node:
        for subgraph in subgraphs_of(node):
            yield from _with_subgraphs(subgraph)


def _input_spec(info: Any) -> InputSpec:
    tensor = info.type.tensor_type
    if tensor.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
        raise NumabenchError(f"input '{info.name}' is not a tensor of numbers")
    sizes = tuple(size.dim_value if size.dim_value > 0 else None for size in tensor.shape.dim)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    labels = (size.dim_param for size in tensor.shape.dim)
    names = tuple(None if _NO_NAME.fullmatch(label) else label for label in labels)
    return InputSpec(sizes if tensor.HasField("shape") else None, dtype, axis_names=names)
