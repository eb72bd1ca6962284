"""LiteRT, formerly TensorFlow Lite, whose converter is part of TensorFlow."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from numabench.errors import NumabenchError
from numabench.workloads.catalog import Source
from numabench.workloads.files.signatures import DEFAULT_SIGNATURE
from numabench.workloads.runtimes.runtime import Controls, Runtime

_MISSING_OP = re.compile(r"'tf\.(\w+)' op is neither a custom op nor a flex op")
_CODE = """\
from ai_edge_litert.interpreter import Interpreter

def load_model(path):
    model = Interpreter(path, num_threads={intra_op})
{choose_signature}\
    model.allocate_tensors()
    indices = {{one['name']: one['index'] for one in model.get_input_details()}}
    outputs, allocated = [one['index'] for one in model.get_output_details()], {{}}

    def step(inputs):
        shapes = {{name: array.shape for name, array in inputs.items()}}
        if shapes != allocated:
            for name, shape in shapes.items():
                model.resize_tensor_input(indices[name], shape)
            model.allocate_tensors()
            allocated.update(shapes)
        for name, array in inputs.items():
            model.set_tensor(indices[name], array)
        model.invoke()
        return [model.get_tensor(index) for index in outputs]

    return model, step"""
_CHOOSE_SIGNATURE = """\
    if len(model.get_signature_list()) > 1:
        runner = model.get_signature_runner({signature!r})
        return runner, lambda inputs: list(runner(**inputs).values())
"""


class LiteRt(Runtime):
    title, extra, module, converter = "LiteRT", "litert", "ai_edge_litert", "tensorflow"
    file_name, reads = "model.tflite", (Source.TFLITE,)

    def code(self, controls: Controls) -> str:
        return _CODE.format(intra_op=controls.intra_op, choose_signature="")

    def code_for_own_file(self, controls: Controls, signature: str | None) -> str:
        choice = _CHOOSE_SIGNATURE.format(signature=signature or DEFAULT_SIGNATURE)
        return _CODE.format(intra_op=controls.intra_op, choose_signature=choice)

    def convert(self, frozen: Any, names: list[str], path: Path) -> None:
        import tensorflow as tf

        try:
            path.write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([frozen]).convert())
        except Exception as error:  # Its message names the ops only after pages of stack frames.
            if missing := sorted(set(_MISSING_OP.findall(str(error)))):
                raise NumabenchError(f"it has no op for {', '.join(missing)}") from error
            raise

    def input_names(self, model: Any) -> list[str]:
        return _names_in(model.get_input_details())

    def output_names(self, model: Any) -> list[set[str]]:
        return [{name} for name in _names_in(model.get_output_details())]

    def read_back(self, model: Any, threads_started: int) -> Controls:
        """It cannot be asked for its threads. The calling thread is one of its pool."""
        return Controls(threads_started + 1, 1, None)

    def serves_any_size(self) -> bool:
        return False


def _names_in(details: Any) -> list[str]:
    """A signature's runner has its tensors by name, and an interpreter has them in a list."""
    return list(details) if isinstance(details, dict) else [one["name"] for one in details]
