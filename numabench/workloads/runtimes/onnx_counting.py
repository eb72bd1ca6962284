"""Counting the work of an `.onnx` file, from the shapes that ONNX Runtime's profile records.

The profile has an event for each op that ran, so loops and computed shapes need no analysis.
"""

from __future__ import annotations

import math
import re
from pathlib import Path
from typing import Any

from numabench.workloads.files.parts import parts_of
from numabench.workloads.inputs.pool import Batch
from numabench.workloads.runtimes.onnx_runtime import import_onnx_runtime, profiled_nodes
from numabench.workloads.work import UncountedError, Work, unpadded_share

_RECURRENT = ("LSTM", "GRU", "RNN")
_OTHER_ARITHMETIC = re.compile(r"Conv|MatMul|Gemm|Attention|Einsum|LSTM|DFT|STFT|MoE|SVM|Linear")
_FLOAT_BYTES = 4
_TYPES = {"float": "float32", "double": "float64"}


def count_work(path: Path, batch: Batch, precision: str) -> Work:
    """Count the work of a batch, unless the file's coarsest type, `precision`, is narrower."""
    if precision != "float32":
        return Work(0, 0, [precision])
    onnxruntime = import_onnx_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    # Higher levels fuse ops and pad channels, and a weight that is packed loses its shape.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.add_session_config_entry("session.disable_prepacking", "1")
    [nodes] = profiled_nodes(path, options, [batch])
    flop, weights, types = 0, {}, set()
    for node in nodes:
        facts = node["args"]
        if multiply_adds := _multiply_adds(facts):
            flop += 2 * multiply_adds
            weights[node["name"]] = _weight_bytes(facts, is_in_loop=node["name"] in weights)
            types |= {_TYPES.get(name, name) for name in facts["input_type_shape"][0]}
    # Ops that share a weight each report it.
    weight_bytes = min(sum(weights.values()), sum(part.stat().st_size for part in parts_of(path)))
    read_bytes = weight_bytes + sum(array.nbytes for array in batch.values())
    return Work(flop, read_bytes, sorted(types), sum(_looked_up_bytes(n["args"]) for n in nodes))


def _looked_up_bytes(facts: dict[str, Any]) -> int:
    """The size of an op's result if it takes rows from a table, which is larger than its ids."""
    is_lookup = facts["op_name"] == "Gather" and (
        int(facts["parameter_size"]) > int(facts["activation_size"])
    )
    return int(facts["output_size"]) if is_lookup else 0


def _weight_bytes(facts: dict[str, Any], *, is_in_loop: bool) -> int:
    """The bytes of an op's weights. In a loop's body it reports none, so its matrix counts."""
    [shape] = facts["input_type_shape"][1].values()
    is_matrix = is_in_loop and len(shape) == 2
    return int(facts["parameter_size"]) or is_matrix * _FLOAT_BYTES * math.prod(shape)


def _multiply_adds(facts: dict[str, Any]) -> int:
    op = facts["op_name"]
    inputs, outputs = (
        [shape for tensor in facts[side] for shape in tensor.values()]
        for side in ("input_type_shape", "output_type_shape")
    )
    if op == "MatMul":
        return math.prod([*outputs[0], inputs[0][-1]])
    if op == "Gemm":
        return math.prod([*inputs[0], outputs[0][-1]])
    if op in ("Conv", "ConvTranspose"):
        image, result = (inputs[0], outputs[0]) if op == "Conv" else (outputs[0], inputs[0])
        share = unpadded_share(image[2:], inputs[1][2:], result[2:])
        return round(math.prod([*result, *inputs[1][1:]]) * share)
    if op in _RECURRENT:  # Each position of each sequence meets both matrices of weights.
        return math.prod(inputs[0][:2]) * (math.prod(inputs[1]) + math.prod(inputs[2]))
    if _OTHER_ARITHMETIC.search(op):
        raise UncountedError(f"it has the op {op}, whose arithmetic is not counted")
    return 0
