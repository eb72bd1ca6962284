"""ONNX Runtime, with tf2onnx as its converter."""

from __future__ import annotations

import json
import os
import re
import tempfile
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from numabench.errors import NumabenchError
from numabench.workloads.catalog import Source
from numabench.workloads.inputs.pool import Batch
from numabench.workloads.runtimes.int8 import INT8_RECIPES, Int8Recipe, Kernel
from numabench.workloads.runtimes.runtime import Controls, Runtime
from numabench.workloads.spec import OpTimes
from numabench.workloads.tensorflow.internals import SCRATCH

_OPSET = 17
_CALLS = ("Loop", "Scan", "If")
"""The ops that only run the ops inside them, which have events of their own."""
_KERNEL = re.compile("Conv|MatMul|Gemm|Attention|LSTM|GRU")
_INT8_KERNEL = re.compile("^Q|Integer|DynamicQuantize")
_DYNAMIC_OPS = ["MatMul", "Attention", "LSTM"]
"""The ops to quantise dynamically. A convolution would get slower, and an embedding no faster."""
_CODE = """\
import os
os.environ['ORT_DISABLE_TELEMETRY'] = '1'
import onnxruntime

def load_model(path):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = {intra_op}  # Unless this is set, it pins its threads.
    options.inter_op_num_threads = {inter_op}
    options.execution_mode = onnxruntime.ExecutionMode.{mode}
    session = onnxruntime.InferenceSession(path, options, ['CPUExecutionProvider'])
    return session, lambda inputs: session.run(None, inputs)"""


class OnnxRuntime(Runtime):
    title, extra, module, converter = "ONNX Runtime", "onnx", "onnxruntime", "tf2onnx"
    file_name, reads = "model.onnx", (Source.ONNX,)
    has_inter_op = has_profiler = True
    quantiser = "onnxruntime"
    int8_recipes = tuple(name for name, one in INT8_RECIPES.items() if not one.for_transformers)

    def code(self, controls: Controls) -> str:
        mode = "ORT_PARALLEL" if controls.inter_op > 1 else "ORT_SEQUENTIAL"
        return _CODE.format(mode=mode, **controls._asdict())

    def convert(self, frozen: Any, names: list[str], path: Path) -> None:
        """Convert with tf2onnx, and raise any error that it only logs, such as a missing op."""
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import logging.handlers  # Every trial imports this module, and few need these.

        import tf2onnx

        log = logging.handlers.BufferingHandler(10**6)
        inputs = [tensor.name for tensor in frozen.inputs]
        logging.getLogger("tf2onnx").addHandler(log)
        tf2onnx.convert.from_graph_def(
            frozen.graph.as_graph_def(),
            input_names=inputs,
            output_names=[tensor.name for tensor in frozen.outputs],
            tensors_to_rename=dict(zip(inputs, names)),
            opset=_OPSET,
            custom_op_handlers={"Erfc": (_convert_erfc, [])},
            output_path=str(path),
        )
        for record in log.buffer:
            if record.levelno >= logging.ERROR:
                raise NumabenchError(record.getMessage())

    def quantise(self, source: Path, target: Path, recipe: Int8Recipe, rows: list[Batch]) -> None:
        """Quantise to unsigned activations and signed weights, which x86 multiplies fastest."""
        onnxruntime, folded = import_onnx_runtime(), target.parent.with_name("folded.onnx")
        from onnxruntime import quantization

        options = onnxruntime.SessionOptions()  # This folds batch normalisation into the weights.
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
        options.optimized_model_filepath = str(folded)
        onnxruntime.InferenceSession(source, options, ["CPUExecutionProvider"])
        weights = {"per_channel": recipe.per_channel, "reduce_range": recipe.reduced_range}
        if recipe.is_static:
            reader = SimpleNamespace(get_next=partial(next, iter(rows), None))
            unsigned = quantization.QuantType.QUInt8
            quantization.quantize_static(
                folded, target, reader, activation_type=unsigned, **weights
            )
        else:
            quantization.quantize_dynamic(folded, target, _DYNAMIC_OPS, **weights)

    def kernels(self, model: Any, path: Path, batch: Batch) -> list[Kernel]:
        ops = {name: op for name, op, _ in self.time_ops(model, path, [batch])[0]}
        return [
            Kernel("Conv" in op, bool(_INT8_KERNEL.search(op)))
            for op in filter(_KERNEL.search, ops.values())
        ]

    def input_names(self, model: Any) -> list[str]:
        return [one.name for one in model.get_inputs()]

    def output_names(self, model: Any) -> list[set[str]]:
        return [{one.name} for one in model.get_outputs()]

    def read_back(self, model: Any, threads_started: int) -> Controls:
        options = model.get_session_options()
        return Controls(options.intra_op_num_threads, options.inter_op_num_threads, None)

    def time_ops(self, model: Any, path: Path, batches: list[Batch]) -> list[OpTimes]:
        options, usual = import_onnx_runtime().SessionOptions(), model.get_session_options()
        for name in ("intra_op_num_threads", "inter_op_num_threads", "execution_mode"):
            setattr(options, name, getattr(usual, name))
        return [
            [
                (node["name"].removesuffix("_kernel_time"), op, node["dur"] / 1e3)
                for node in nodes
                if (op := node["args"]["op_name"]) not in _CALLS
            ]
            for nodes in profiled_nodes(path, options, batches)
        ]


def import_onnx_runtime() -> Any:
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime


def profiled_nodes(path: Path, options: Any, batches: list[Batch]) -> list[list[dict[str, Any]]]:
    """Run each batch in a new session, and return the profiler's events of the ops in each run."""
    with tempfile.TemporaryDirectory(dir=os.environ.get(SCRATCH)) as folder:
        options.enable_profiling, options.profile_file_prefix = True, f"{folder}/profile"
        session = import_onnx_runtime().InferenceSession(path, options, ["CPUExecutionProvider"])
        for batch in batches:
            session.run(None, batch)
        events = json.loads(Path(session.end_profiling()).read_bytes())
    runs: list[list[dict[str, Any]]] = [[]]
    for event in events:  # Each is written when it ends.
        if event["name"] == "model_run":
            runs.append([])
        elif event["name"].endswith("_kernel_time"):
            runs[-1].append(event)
    return runs[:-1]


def _convert_erfc(graph: Any, node: Any, name: str, _: object) -> None:
    """Convert `erfc(x)`, which TensorFlow's GELU uses and tf2onnx lacks, as `1 - erf(x)`."""
    import numpy as np
    from tf2onnx.utils import map_onnx_to_numpy_type

    dtype = map_onnx_to_numpy_type(graph.get_dtype(node.input[0]))
    one, erf = (
        graph.make_const(f"{name}_one", np.ones((), dtype)),
        graph.make_node("Erf", node.input),
    )
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])
