"""The kinds of model, and the names of the built-in ones, known without importing TensorFlow."""

from __future__ import annotations

import importlib.util
import os
import re
from enum import Enum
from functools import cache
from pathlib import Path

DEFAULT_MODEL = "resnet50"
_ARGUMENTS = {
    "convnet": {"size": 32, "width": 32, "depth": 3, "classes": 10},
    "mlp": {"features": 784, "width": 1024, "depth": 3, "classes": 10},
    "transformer": {"length": 128, "width": 128, "depth": 2, "heads": 4, "vocabulary": 8000},
    "unet3d": {"size": 64, "channels": 1, "width": 32, "depth": 3, "classes": 3},
    "triad": {"mib": 0},  # The plan fills in a size that suits the machine's caches.
}


class Source(Enum):
    BUILTIN = "built in"
    TRIAD = "triad"
    FUNCTION = "function"
    COMMAND = "command"
    KERAS = "Keras file"
    FROZEN = "frozen graph"
    SAVED_MODEL = "SavedModel"
    ONNX = "ONNX file"
    TFLITE = "LiteRT file"


def source_of(model: str) -> Source:
    lower = model.lower()
    if lower in builtin_names():
        return Source.TRIAD if lower == "triad" else Source.BUILTIN
    if re.search(r"\.py(:[^/]*)?$", model):
        return Source.FUNCTION
    if lower.endswith((".keras", ".h5", ".hdf5")):
        return Source.KERAS
    if lower.endswith((".onnx", ".tflite")):
        return Source.ONNX if lower.endswith(".onnx") else Source.TFLITE
    if lower.endswith((".pb", ".pbtxt")) and Path(model).name != "saved_model.pb":
        return Source.FROZEN
    return Source.SAVED_MODEL


def compiler() -> str:
    """The C++ compiler that builds `xla: aot`."""
    return os.environ.get("CXX") or "g++"


def builtin_arguments(model: str) -> dict[str, int] | None:
    """The arguments of one of our own models, with their defaults."""
    return _ARGUMENTS.get(model)


@cache
def builtin_names() -> list[str]:
    """The names of all built-in models, in lower case, which is how scenarios store them."""
    return [DEFAULT_MODEL, *_ARGUMENTS, *(name.lower() for name in application_names())]


@cache
def application_names() -> list[str]:
    """The models of the installed `keras.applications`, read from its source to stay quick."""
    spec = importlib.util.find_spec("keras")
    if spec is None or spec.origin is None:
        return []
    source = Path(spec.origin).with_name("applications") / "__init__.py"
    return sorted(set(re.findall(r"(?:import|as) ([A-Z]\w+)", source.read_text())))
