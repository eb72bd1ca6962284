"""LiteRT, formerly TensorFlow Lite, whose converter is part of TensorFlow."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

from numabench.errors import NumabenchError
from numabench.workloads.catalog import Source
from numabench.workloads.files.signatures import DEFAULT_SIGNATURE
from numabench.workloads.inputs.pool import Batch
from numabench.workloads.runtimes.int8 import Int8Recipe, Kernel
from numabench.workloads.runtimes.runtime import Controls, Runtime

_MISSING_OP = re.compile(r"'tf\.(\w+)' op is neither a custom op nor a flex op")
_KERNEL = re.compile("CONV|FULLY_CONNECTED|BATCH_MATMUL|LSTM")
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
    quantiser, int8_recipes = "ai_edge_quantizer", ("dynamic", "static")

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

    def quantise(self, source: Path, target: Path, recipe: Int8Recipe, rows: list[Batch]) -> None:
        from ai_edge_quantizer import Quantizer, qtyping
        from ai_edge_quantizer import recipe as recipes

        rules = recipes.static_wi8_ai8() if recipe.is_static else recipes.dynamic_wi8_afp32()
        quantiser = Quantizer(_with_signature_of_tensors(source), rules)
        for end in (qtyping.TFLOperationName.INPUT, qtyping.TFLOperationName.OUTPUT):
            quantiser.update_quantization_recipe(".*", end, algorithm_key="no_quantize")
        ranges = quantiser.calibrate({DEFAULT_SIGNATURE: rows}) if recipe.is_static else None
        target.write_bytes(quantiser.quantize(ranges).quantized_model)

    def kernels(self, model: Any, path: Path, batch: Batch) -> list[Kernel]:
        """The file's kernels, each of which runs in the type that its weights have there."""
        from ai_edge_litert import schema_py_generated as schema
        from ai_edge_litert.tools import flatbuffer_utils

        file = flatbuffer_utils.read_model(path)
        return [
            Kernel("CONV" in name, graph.tensors[op.inputs[1]].type == schema.TensorType.INT8)
            for graph in file.subgraphs
            for op in graph.operators
            if _KERNEL.search(name := flatbuffer_utils.opcode_to_name(file, op.opcodeIndex))
        ]

    def input_names(self, model: Any) -> list[str]:
        return _names_in(model.get_input_details())

    def output_names(self, model: Any) -> list[set[str]]:
        return [{name} for name in _names_in(model.get_output_details())]

    def read_back(self, model: Any, threads_started: int) -> Controls:
        """The threads that it started, and the calling one. LiteRT cannot be asked for them."""
        return Controls(threads_started + 1, 1, None)

    def serves_any_size(self) -> bool:
        return False


def _names_in(details: Any) -> list[str]:
    """The tensors' names, from a runner's mapping or an interpreter's list."""
    return list(details) if isinstance(details, dict) else [one["name"] for one in details]


def _with_signature_of_tensors(path: Path) -> bytearray:
    """The file with a signature that names its own tensors. The quantiser calibrates through it."""
    from ai_edge_litert import schema_py_generated as schema
    from ai_edge_litert.tools import flatbuffer_utils

    file = flatbuffer_utils.read_model(path)
    if len(file.signatureDefs or ()) > 1:
        raise NumabenchError("it has several signatures; convert it again with only one")
    graph = file.subgraphs[0]
    inputs, outputs = (
        [schema.TensorMapT(graph.tensors[index].name, int(index)) for index in indices]
        for indices in (graph.inputs, graph.outputs)
    )
    file.signatureDefs = [schema.SignatureDefT(inputs, outputs, DEFAULT_SIGNATURE)]
    return bytearray(flatbuffer_utils.convert_object_to_bytearray(file))
