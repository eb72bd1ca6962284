"""Trials outside any round, started to be asked something rather than to be timed."""

import math
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from numabench.machine.topology import Topology
from numabench.plan.records import Planned
from numabench.runner.launcher import Launcher
from numabench.runner.processes.trial_process import Timeouts
from numabench.runner.trials.trial import LiveTrial
from numabench.scratch import temporary_folder
from numabench.worker.messages import Message


@contextmanager
def resident(
    variants: list[Planned], directory: Path, topology: Topology
) -> Iterator[list[LiveTrial]]:
    """Each variant's first instance, or all its ranks, paused after the first step.

    This may raise `TrialError`.
    """
    with ExitStack() as stack:
        folder = stack.enter_context(temporary_folder())
        launcher = Launcher(directory, Path(folder), topology)
        stack.callback(launcher.parents.close)
        trials = []
        for variant in variants:
            first = replace(variant, instances=variant.instances[: variant.ranks])
            trials.append(launcher.start(first, Timeouts(math.inf, math.inf), alone=False))
            stack.callback(trials[-1].close)
        for trial in trials:
            trial.await_ready(math.inf)
        yield trials


def ask_alone(
    variant: Planned,
    order: Message,
    directory: Path,
    topology: Topology,
    log_progress: Callable[[str], None] = lambda _: None,
) -> Any:
    """Start one instance without a binding, and return its answer to this one order."""
    unbound = replace(variant, instances=(replace(variant.instances[0], command=()),))
    log_progress("building the model")
    with resident([unbound], directory, topology) as [trial]:
        process = trial.instances[0].process
        return trial.inspect(order, lambda: log_progress(process.doing or "building the model"))
