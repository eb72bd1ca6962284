"""What a backend can do. Kinds of workload and runtimes declare it, and all other code asks."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Flag, auto


class Can(Flag):
    """The things that some backend cannot do. A variant can do what all of its backends can."""

    TRAIN = auto()
    SERVE = auto()
    """It has a step that can be called for each request."""
    TAKE_BATCH = auto()
    RESIZE = auto()
    """Its batch can change once it is loaded, as merging requests needs."""
    FIND_LARGEST_BATCH = auto()
    SHARE_WORK = auto()
    """Several instances of it get more of one job done."""
    USE_GPU = auto()
    REPLICATE = auto()
    """numabench can spread one step of it over several devices."""
    TAKE_INTRA_OP = auto()
    TAKE_INTER_OP = auto()
    OVERLAP_OPS = auto()
    """It runs ops side by side unless `inter_op` stops it."""
    TAKE_TENSORFLOW_OPTIONS = auto()
    """It runs in TensorFlow's own runtime, where `onednn`, `grappler` and `xla: auto` apply."""
    COMPILE_STEP = auto()
    """It can be a model of which numabench makes the step, as `shapes` and `xla: jit` need."""
    FREEZE = auto()
    """It has variables to turn into constants."""
    RETYPE = auto()
    """TensorFlow can compute its layers in another precision."""
    SWAP = auto()
    """Its training step shows each op, so that tensors can be swapped out between them."""
    CONVERT = auto()
    """It can be converted for a runtime that does not read it as it is."""
    SHOW_GRAPH = auto()
    """numabench can capture its TensorFlow graph."""
    PROFILE = auto()
    """numabench can time its ops."""
    COUNT_WORK = auto()
    """numabench can count the arithmetic of its step, and the bytes that the step reads."""
    SHOW_ANSWER = auto()
    """numabench sees what it computes."""
    TAKE_ARGS = auto()
    TAKE_INPUTS = auto()
    CHOOSE_TAGS = auto()
    CHOOSE_SIGNATURE = auto()
    IMPORT_LAYERS = auto()
    """Loading it may need the modules that define its custom layers."""
    HOLD_CODE = auto()
    """Its file may hold Python code."""
    READ_DATASETS = auto()
    """It may have tf.data pipelines of its own."""


EVERYTHING = ~Can(0)
TAKE_THREADS = Can.TAKE_INTRA_OP | Can.TAKE_INTER_OP
LOADING = (
    Can.TAKE_ARGS
    | Can.TAKE_INPUTS
    | Can.CHOOSE_TAGS
    | Can.CHOOSE_SIGNATURE
    | Can.IMPORT_LAYERS
    | Can.HOLD_CODE
)
"""The capabilities that depend only on the kind of workload, so no runtime rules them out."""


@dataclass(frozen=True)
class Capabilities:
    """One backend's declaration."""

    title: str
    """The backend's name in a message."""
    declared: Can

    def can(self, wanted: Can) -> bool:
        return wanted in self.declared
