"""Choosing the backend for a workload. Only that one is imported."""

from __future__ import annotations

from pathlib import Path

from numabench.errors import NumabenchError
from numabench.workloads.catalog import Source
from numabench.workloads.kinds import KINDS
from numabench.workloads.runtimes.registry import RUNTIMES, TENSORFLOW, install_advice
from numabench.workloads.spec import Backend, LogProgress, Spec, Workload


def backend_for(spec: Spec) -> Backend:
    if spec.converted and spec.runtime != TENSORFLOW:
        from numabench.workloads.runtimes import backend as other_runtime

        return other_runtime
    if KINDS[Source(spec.source)].own_runtime:
        from numabench.workloads.runtimes import own_files

        return own_files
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


def convert(model: Workload, specs: list[Spec], cache: Path, log_progress: LogProgress) -> Path:
    """Make the folder that trials run from. `specs` are theirs, with one for each batch size."""
    runtime, source = specs[0].runtime, Source(specs[0].source)
    if model.has_own_step:
        raise NumabenchError("the function returns a step of its own; return a Keras model")
    if runtime == TENSORFLOW:
        from numabench.workloads.aot.build import compile_model

        return compile_model(model, cache, log_progress)
    if advice := install_advice(runtime, source):
        raise NumabenchError(advice)
    if KINDS[source].own_runtime:
        from numabench.workloads.runtimes.own_files import save_batches

        return save_batches(specs, cache / "inputs")
    from numabench.workloads.runtimes import from_tensorflow

    return from_tensorflow.convert(model, specs, RUNTIMES[runtime], cache / runtime, log_progress)
