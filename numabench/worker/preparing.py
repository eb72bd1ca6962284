"""The orders that come before anything is timed: converting, quantising and scoring a model.

Only a trial that gets one imports this module, so that NumPy and the other runtimes do not count
in the memory of a timed trial.
"""

from __future__ import annotations

from pathlib import Path

from numabench.errors import NumabenchError
from numabench.worker.messages import Convert, Message, Quantise, Score
from numabench.workloads.catalog import Source
from numabench.workloads.kinds import KINDS
from numabench.workloads.quality.scoring import Scoring, score_rows
from numabench.workloads.runtimes.own_files import save_batches
from numabench.workloads.runtimes.quantising import quantise
from numabench.workloads.runtimes.registry import RUNTIMES, TENSORFLOW, install_advice
from numabench.workloads.spec import LogProgress, Spec, Workload
from numabench.workloads.work import save_work


def prepare_model(model: Workload, spec: Spec, order: Message, log_progress: LogProgress) -> object:
    """Carry out one of these orders, and return what the reply holds."""
    if isinstance(order, Score):
        return score_rows(model, spec, Scoring(**order.scoring), log_progress)
    if isinstance(order, Quantise):
        cache = Path(order.cache)
        return quantise(model, spec, order.recipe, order.calibration, cache, log_progress)
    assert isinstance(order, Convert)
    specs = [spec.changed(runtime=order.runtime, batch=batch) for batch in order.batches]
    folder = _convert(model, specs, Path(order.cache), log_progress)
    if not KINDS[Source(spec.source)].own_runtime:
        save_work(folder, model.count_work)
    return str(folder)


def _convert(model: Workload, specs: list[Spec], cache: Path, log_progress: LogProgress) -> Path:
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
        return save_batches(specs, cache / "inputs")
    from numabench.workloads.runtimes import from_tensorflow

    return from_tensorflow.convert(model, specs, RUNTIMES[runtime], cache / runtime, log_progress)
