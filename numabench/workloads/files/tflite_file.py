"""The signatures, inputs and outputs of a `.tflite` file."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from numabench.errors import NumabenchError
from numabench.workloads.files.signatures import choose_signature
from numabench.workloads.inputs.input_spec import InputSpec


def read_inputs(path: Path, signature: str | None) -> tuple[dict[str, InputSpec], dict[str, str]]:
    """The inputs under the names that users know, and the name that the step takes for each."""
    model = _open(path)
    if runner := _runner(model, signature):
        details = dict(sorted(runner.get_input_details().items()))
        names = {name: name for name in details}
    else:
        # The converter names the input `x` of the default signature `serving_default_x:0`.
        details = {
            re.sub(r"^serving_default_|:0$", "", one["name"]): one
            for one in model.get_input_details()
        }
        names = {name: one["name"] for name, one in details.items()}
    return {name: _input_spec(name, one) for name, one in details.items()}, names


def read_facts(path: Path, signature: str | None) -> dict[str, Any]:
    """The file's outputs and precision. Only int8 lowers that, since float16 is widened."""
    model = _open(path)
    scales = (one["quantization_parameters"]["scales"] for one in model.get_tensor_details())
    runner = _runner(model, signature)
    tensors = {one["name"]: one for one in model.get_output_details()}
    outputs = runner.get_output_details() if runner else tensors
    return {
        "outputs": list(outputs),
        "output_scales": {name: _quantisation(one) for name, one in outputs.items()},
        "precision": "int8" if any(map(len, scales)) else "float32",
    }


def has_several_signatures(path: Path) -> bool:
    return len(_open(path).get_signature_list()) > 1


def _open(path: Path) -> Any:
    try:
        return Interpreter(str(path))
    except ValueError:
        raise NumabenchError(
            "not a readable LiteRT model; copy or convert it again, or correct 'model'"
        ) from None


def _runner(model: Any, signature: str | None) -> Any:
    """The runner of the chosen signature, if the file has several to choose from."""
    names = sorted(model.get_signature_list())
    if signature and not names:
        raise NumabenchError("it has no signatures; remove 'signature'")
    chosen = choose_signature(names, signature) if names else None
    return model.get_signature_runner(chosen) if len(names) > 1 else None


def _input_spec(name: str, details: dict[str, Any]) -> InputSpec:
    dtype = np.dtype(details["dtype"])
    if dtype.kind in "OSU":
        raise NumabenchError(f"input '{name}' is not a tensor of numbers")
    shape = tuple(int(size) if size >= 0 else None for size in details["shape_signature"])
    spec = InputSpec(shape, dtype.name)
    spec.quantisation = _quantisation(details)
    # The interpreter does not show the graph, so any lone integer may be a length or a count.
    spec.decides_work = dtype.kind in "iu" and spec.has_one_number_in_a_row
    return spec


def _quantisation(details: dict[str, Any]) -> tuple[float, int] | None:
    """The scale and zero point of a tensor whose integers stand for real numbers."""
    scale, zero_point = details["quantization"]
    is_quantised = scale and np.dtype(details["dtype"]).kind in "iu"
    return (float(scale), int(zero_point)) if is_quantised else None
