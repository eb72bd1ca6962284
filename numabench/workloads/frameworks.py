"""The frameworks that a user's function or script may compute in, and what each can do."""

from __future__ import annotations

import importlib.util
import sys
from dataclasses import dataclass, field
from typing import Any

from numabench.workloads.capabilities import EVERYTHING, TAKE_THREADS, Can, Capabilities

TENSORFLOW, PYTORCH, JAX = "tensorflow", "torch", "jax"
"""The frameworks, by the names of their modules, which are also those of Keras's backends."""


@dataclass(frozen=True)
class Framework(Capabilities):
    libraries: tuple[str, ...]
    """Other packages whose import shows that a program computes in it."""
    pool_calls: dict[str, str] = field(default_factory=dict)
    """The function that sizes each pool of threads."""
    pool_variables: dict[str, tuple[str, ...]] = field(default_factory=dict)
    """The environment variables that size each pool."""


ANY_PROGRAM = (
    EVERYTHING
    & ~TAKE_THREADS
    & ~(Can.OVERLAP_OPS | Can.TAKE_TENSORFLOW_OPTIONS | Can.READ_DATASETS)
    & ~(Can.SHOW_GRAPH | Can.PROFILE | Can.COUNT_WORK)
    & ~(Can.COMPILE_STEP | Can.FREEZE | Can.RETYPE | Can.SWAP | Can.CONVERT | Can.REPLICATE)
)
"""The capabilities that need no help from a framework."""

FRAMEWORKS = {
    TENSORFLOW: Framework(
        "TensorFlow",
        EVERYTHING,
        ("tf_keras", "tensorflow_hub", "tensorflow_text"),
        {
            "intra_op": "tf.config.threading.set_intra_op_parallelism_threads",
            "inter_op": "tf.config.threading.set_inter_op_parallelism_threads",
        },
        {"intra_op": ("TF_NUM_INTRAOP_THREADS",), "inter_op": ("TF_NUM_INTEROP_THREADS",)},
    ),
    PYTORCH: Framework(
        "PyTorch",
        ANY_PROGRAM | TAKE_THREADS,
        ("torchvision", "torchaudio", "timm", "lightning", "pytorch_lightning"),
        {"intra_op": "torch.set_num_threads", "inter_op": "torch.set_num_interop_threads"},
        # PyTorch prefers MKL's variable, so an inherited value of that one has to be replaced too.
        {"intra_op": ("OMP_NUM_THREADS", "MKL_NUM_THREADS")},
    ),
    # XLA sizes its pool by the CPUs that the process may use, so `cores` takes the settings' place.
    JAX: Framework("JAX", ANY_PROGRAM, ("flax", "optax", "equinox", "haiku")),
}


def pytorch_effect() -> dict[str, Any] | None:
    """The fields of a `store.records.RuntimeEffect`, if this process has imported PyTorch."""
    torch = sys.modules.get(PYTORCH)
    if torch is None:
        return None
    return {
        "name": FRAMEWORKS[PYTORCH].title,
        "version": str(torch.__version__),
        "intra_op": torch.get_num_threads(),
        "inter_op": torch.get_num_interop_threads(),
        "precision": None,
    }


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None
