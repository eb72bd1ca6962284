"""What the runner can ask of a workload between its timed steps, by the name of the function."""

from __future__ import annotations

import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from numabench.errors import NumabenchError
from numabench.workloads.spec import Workload

Say = Callable[[str], None]


def graph(
    workload: Workload, log_progress: Say, paths: list[str], xla: bool, weights: bool = False
) -> dict[str, Any] | None:
    """Save its graph before and after optimisation, if it runs one, and describe the latter."""
    if workload.compiled:
        for name, path in zip(("before.pb", "after.pb"), paths):
            Path(path).parent.mkdir(exist_ok=True)
            shutil.copy(workload.compiled / name, path)
        return dict(json.loads((workload.compiled / "graph.json").read_text()))
    if not _runs_tensorflow():
        return None
    from numabench.workloads.tensorflow.graphs import capture, profiler

    kernels = None
    if xla:
        kernels = sum(op == profiler.XLA_KERNEL for _, op, _ in profiler.time_ops(workload.step, 1))
    if workload.hlo:
        before = [workload.function.graph.as_graph_def()]
        after = capture.kernels_of(workload.hlo())
    else:
        before, ran = capture.graphs_of(workload.step)
        after = capture.as_one(ran)
    if not after:
        return None
    facts = capture.save(capture.as_one(before, weights=weights), after, paths, kernels)
    if workload.swap_facts:
        log_progress("predicting what swapping gains")
        facts["swap"] = workload.swap_facts(after)
    return facts


def profile(workload: Workload, log_progress: Say, steps: int) -> list[tuple[str, str, float]]:
    if not _runs_tensorflow():
        raise NumabenchError("it runs no op in TensorFlow's runtime, so there is none to profile")
    from numabench.workloads.tensorflow.graphs import profiler

    workload.step()  # The first step after a pause has cold caches.
    return profiler.time_ops(workload.step, steps)


def compile_ahead(workload: Workload, log_progress: Say, cache: str) -> str:
    """Returns the folder that `xla: aot` runs from."""
    if workload.function is None:
        raise NumabenchError("the function returns a step of its own; return a Keras model")
    from numabench.workloads.aot import build

    return str(build.compile_model(workload, Path(cache), log_progress))


def _runs_tensorflow() -> bool:
    if "tensorflow" not in sys.modules:
        return False
    from numabench.workloads.tensorflow import state

    return bool(state.describe()["ran_ops"])
