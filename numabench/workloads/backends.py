"""Choosing the backend for a workload. Only that one is imported."""

from __future__ import annotations

from pathlib import Path

from numabench.workloads.catalog import Source
from numabench.workloads.spec import Backend, LogProgress, Spec, Workload


def backend_for(spec: Spec) -> Backend:
    if spec.converted:
        from numabench.workloads.aot import backend as compiled

        return compiled
    if Source(spec.source) is Source.TRIAD:
        from numabench.workloads import triad

        return triad
    if Source(spec.source) is Source.FUNCTION:
        from numabench.workloads import user_function

        return user_function
    from numabench.workloads.tensorflow import backend

    return backend


def convert(model: Workload, cache: str, log_progress: LogProgress) -> str:
    """Make what `xla: aot` runs of a TensorFlow model, and return its folder."""
    from numabench.workloads.aot.build import compile_model

    return str(compile_model(model, Path(cache), log_progress))
