"""ONNX Runtime, with tf2onnx as its converter."""

from __future__ import annotations

import logging
import os
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

from numabench.errors import NumabenchError
from numabench.workloads.catalog import Source
from numabench.workloads.runtimes.runtime import Controls, Runtime

_OPSET = 17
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
    has_inter_op = True

    def code(self, controls: Controls) -> str:
        mode = "ORT_PARALLEL" if controls.inter_op > 1 else "ORT_SEQUENTIAL"
        return _CODE.format(mode=mode, **controls._asdict())

    def convert(self, frozen: Any, names: list[str], path: Path) -> None:
        """tf2onnx only logs an op that it cannot convert, and writes a model that will not load."""
        os.environ["ORT_DISABLE_TELEMETRY"] = "1"
        import tf2onnx

        log, inputs = BufferingHandler(10**6), [tensor.name for tensor in frozen.inputs]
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

    def input_names(self, model: Any) -> list[str]:
        return [one.name for one in model.get_inputs()]

    def output_names(self, model: Any) -> list[set[str]]:
        return [{one.name} for one in model.get_outputs()]

    def read_back(self, model: Any, threads_started: int) -> Controls:
        options = model.get_session_options()
        return Controls(options.intra_op_num_threads, options.inter_op_num_threads, None)


def _convert_erfc(graph: Any, node: Any, name: str, _: object) -> None:
    """TensorFlow's GELU uses `erfc(x)`, which tf2onnx lacks. It is `1 - erf(x)`."""
    import numpy as np
    from tf2onnx.utils import map_onnx_to_numpy_type

    dtype = map_onnx_to_numpy_type(graph.get_dtype(node.input[0]))
    one, erf = (
        graph.make_const(f"{name}_one", np.ones((), dtype)),
        graph.make_node("Erf", node.input),
    )
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])
