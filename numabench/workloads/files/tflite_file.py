"""The inputs and outputs of a `.tflite` file."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert.interpreter import Interpreter

from numabench.errors import NumabenchError
from numabench.workloads.inputs.input_spec import InputSpec


def read_inputs(path: Path) -> dict[str, InputSpec]:
    """They are under the names of their tensors."""
    try:
        details = Interpreter(str(path)).get_input_details()
    except ValueError:
        raise NumabenchError(
            "not a readable LiteRT model; copy or convert it again, or correct 'model'"
        ) from None
    return {
        one["name"]: InputSpec(
            tuple(int(size) if size >= 0 else None for size in one["shape_signature"]),
            np.dtype(one["dtype"]).name,
        )
        for one in details
    }


def read_facts(path: Path) -> dict[str, Any]:
    """Weights in float16 are widened before use, so only quantised tensors lower the precision."""
    model = Interpreter(str(path))
    scales = (one["quantization_parameters"]["scales"] for one in model.get_tensor_details())
    return {
        "outputs": [one["name"] for one in model.get_output_details()],
        "precision": "int8" if any(map(len, scales)) else "float32",
    }


def signature_name(tensor_name: str) -> str:
    """The converter names the input `x` of the default signature `serving_default_x:0`."""
    return re.sub(r"^serving_default_|:0$", "", tensor_name)
