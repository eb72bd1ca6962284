"""The inputs of an `.onnx` file, and the tables that they index."""

from __future__ import annotations

from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError

from numabench.errors import NumabenchError
from numabench.workloads.inputs.input_spec import InputSpec

_REARRANGING_OPS = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Slice", "Transpose")


def read_inputs(path: Path) -> dict[str, InputSpec]:
    try:
        graph = onnx.load(path, load_external_data=False).graph
        if not graph.output:
            raise DecodeError
    except DecodeError:
        raise NumabenchError(
            "not a readable ONNX model; copy or export it again, or correct 'model'"
        ) from None
    weights = {tensor.name: tensor.dims for tensor in graph.initializer}
    inputs = {one.name: _input_spec(one) for one in graph.input if one.name not in weights}
    holds_values_of = dict(inputs)
    for node in graph.node:  # ONNX lists each node after its inputs.
        if node.op_type in _REARRANGING_OPS and node.input[0] in holds_values_of:
            holds_values_of[node.output[0]] = holds_values_of[node.input[0]]
        if node.op_type == "Gather" and node.input[0] in weights:
            axis = sum(attribute.i for attribute in node.attribute if attribute.name == "axis")
            if spec := holds_values_of.get(node.input[1]):
                rows = weights[node.input[0]][axis]
                spec.table_rows[None] = min(rows, spec.table_rows.get(None, rows))
    return inputs


def _input_spec(info: Any) -> InputSpec:
    tensor = info.type.tensor_type
    if tensor.elem_type in (onnx.TensorProto.UNDEFINED, onnx.TensorProto.STRING):
        raise NumabenchError(f"input '{info.name}' is not a tensor of numbers")
    sizes = tuple(size.dim_value if size.dim_value > 0 else None for size in tensor.shape.dim)
    dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
    return InputSpec(sizes if tensor.HasField("shape") else None, dtype)
