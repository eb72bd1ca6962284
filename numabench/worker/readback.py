"""What took effect in this process, as opposed to what was asked for."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path
from typing import Any

from numabench.worker.devices import gpus
from numabench.worker.files import used_files
from numabench.workloads.frameworks import pytorch_effect
from numabench.workloads.tensorflow import internals

_OPENMP = re.compile(r"(?<!scikit_learn\.libs)/lib(gomp|iomp5?|omp)[-.]")
"""Keras imports scikit-learn if it is installed, so its copy of OpenMP counts only as BLAS does."""
_BLAS = re.compile(r"/lib\w*(openblas|mkl_rt)|scikit_learn\.libs/libgomp")
_ALLOCATOR = re.compile(r"/lib(jemalloc|tcmalloc)")


def effect() -> dict[str, Any]:
    used_files.note_loaded()
    libraries = Path("/proc/self/maps").read_text(errors="replace")
    allocator = _ALLOCATOR.search(libraries)
    tensorflow = None
    if "tensorflow" in sys.modules:
        from numabench.workloads.tensorflow import state

        tensorflow = state.describe()
    return {
        "python": sys.version.split()[0],
        "affinity": sorted(os.sched_getaffinity(0)),
        "allocator": allocator[1] if allocator else "system",
        # NumPy's BLAS reads OMP_NUM_THREADS as well, but TensorFlow's ops never go through it.
        "openmp": bool(_OPENMP.search(libraries) or (not tensorflow and _BLAS.search(libraries))),
        "tensorflow": tensorflow,
        "pytorch": pytorch_effect(),
        "gpus": gpus.describe(),
    }


def take_input_wait_ns() -> int:
    """How long this thread has waited for tf.data since the last call."""
    if "tensorflow" not in sys.modules:
        return 0
    from numabench.workloads.tensorflow.pipelines import waiting

    return waiting.take_waited_ns()


def traced_s() -> float:
    """The time that this process has spent tracing `tf.function`s."""
    return internals.traced_s() if "tensorflow" in sys.modules else 0
