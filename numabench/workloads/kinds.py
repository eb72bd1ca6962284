"""What each kind of workload is and can do, known without importing TensorFlow."""

from __future__ import annotations

from dataclasses import dataclass

from numabench.workloads.capabilities import TAKE_THREADS, Can, Capabilities
from numabench.workloads.catalog import Source, source_of


@dataclass(frozen=True)
class Kind(Capabilities):
    is_users_code: bool = False
    """Whether it is a program that imports its own framework, and makes its own inputs."""
    is_saved: bool = False
    """Whether `model` is the path of a saved model."""
    lists_inputs: bool = False
    """Whether its inputs can be read from its files without loading it."""
    has_versions: bool = False
    """Whether its folder may hold numbered versions, as TensorFlow Serving reads them."""
    own_runtime: str | None = None
    """The runtime whose format it is in, if that is not TensorFlow."""

    @property
    def needs_tensorflow(self) -> bool:
        """Whether numabench itself loads it with TensorFlow."""
        return self.can(Can.TAKE_TENSORFLOW_OPTIONS) and not self.is_users_code


_STEPPED = Can.SERVE | Can.SHARE_WORK | Can.SHOW_ANSWER
_MODEL = _STEPPED | TAKE_THREADS | Can.TAKE_BATCH | Can.RESIZE | Can.TAKE_INPUTS | Can.PROFILE
_IN_TENSORFLOW = (
    TAKE_THREADS
    | Can.OVERLAP_OPS
    | Can.TAKE_TENSORFLOW_OPTIONS
    | Can.USE_GPU
    | Can.FIND_LARGEST_BATCH
)
_COUNTED = _MODEL | Can.COUNT_WORK
_GRAPH = _COUNTED | _IN_TENSORFLOW | Can.COMPILE_STEP | Can.REPLICATE | Can.CONVERT | Can.SHOW_GRAPH
_VARIABLES = Can.TRAIN | Can.FREEZE
_KERAS_MODEL = _GRAPH | _VARIABLES | Can.RETYPE | Can.SWAP
_PROGRAM = _IN_TENSORFLOW | Can.TRAIN | Can.TAKE_BATCH | Can.TAKE_ARGS | Can.READ_DATASETS

KINDS = {
    Source.BUILTIN: Kind("a built-in model", _KERAS_MODEL | Can.TAKE_ARGS),
    Source.TRIAD: Kind("triad", _STEPPED | Can.TAKE_ARGS),
    # Only a trial can tell whether a function returns a Keras model or a step of its own.
    Source.FUNCTION: Kind("a function", _KERAS_MODEL | _PROGRAM, is_users_code=True),
    Source.COMMAND: Kind("a command", _PROGRAM, is_users_code=True),
    Source.KERAS: Kind(
        "a Keras file",
        _KERAS_MODEL | Can.IMPORT_LAYERS | Can.HOLD_CODE,
        is_saved=True,
        lists_inputs=True,
    ),
    Source.FROZEN: Kind("a frozen graph", _GRAPH | Can.IMPORT_LAYERS, is_saved=True),
    Source.SAVED_MODEL: Kind(
        "a SavedModel",
        _GRAPH | _VARIABLES | Can.IMPORT_LAYERS | Can.CHOOSE_TAGS | Can.CHOOSE_SIGNATURE,
        is_saved=True,
        lists_inputs=True,
        has_versions=True,
    ),
    Source.ONNX: Kind(
        "an ONNX file", _COUNTED, is_saved=True, lists_inputs=True, own_runtime="onnxruntime"
    ),
    Source.TFLITE: Kind(
        "a LiteRT file",
        _MODEL | Can.CHOOSE_SIGNATURE,
        is_saved=True,
        lists_inputs=True,
        own_runtime="litert",
    ),
}
USERS_SERVER = Kind(
    "a server",
    (_PROGRAM | _STEPPED | Can.TAKE_INPUTS) & ~(Can.TRAIN | Can.FIND_LARGEST_BATCH),
    is_users_code=True,
)
"""A command that answers HTTP requests."""


def kind_of(model: str) -> Kind:
    return KINDS[source_of(model)]
