"""Gathering what explains a result: each step's work, its time by op, and the machine's peaks."""

from collections.abc import Collection
from contextlib import suppress

from numabench.machine.conditions.free_resources import read_free_resources
from numabench.plan.records import Planned
from numabench.plan.roofs import why_no_roof
from numabench.runner.peaks import measure_peaks
from numabench.runner.processes.failures import InspectionError
from numabench.runner.trials.trial import LiveTrial
from numabench.store.records import Peak, Trial, Work
from numabench.store.run import Run
from numabench.workloads.capabilities import Can


class Explainer:
    """Remembers what a run has gathered, so that nothing costly is done twice."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._work: dict[object, Work | str] = {}
        self._profiled: set[str] = set()
        for group in run.groups:
            for trial in group.trials:
                if trial.work:
                    self._work[_work_key(run.variants[trial.variant])] = trial.work
                if trial.op_ms is not None:
                    self._profiled.add(trial.variant)

    def inspect(self, trial: LiveTrial, deciding: Collection[str]) -> None:
        """Count a trial's work after its last turn, and time its ops if it is `deciding`."""
        variant, settings = trial.variant, trial.variant.settings
        # Another runtime loads a second copy of the model for either order.
        peak_mib = trial.instances[0].sampler.peak_mib
        has_room = settings.in_tensorflow or peak_mib < read_free_resources().memory_mib
        if not why_no_roof(variant, self._run.header.host.topology):
            if _work_key(variant) not in self._work and has_room:
                trial.count_work()
            if trial.work:
                self._work[_work_key(variant)] = trial.work
            trial.work = self._work.get(_work_key(variant))
        is_due = variant.name in deciding and variant.name not in self._profiled
        if is_due and has_room and settings.can(Can.PROFILE) and not settings.server:
            self._profiled.add(variant.name)
            with suppress(InspectionError):
                trial.time_ops()

    def peaks(
        self, trials: list[Trial], deciding: Collection[str], deadline: float
    ) -> tuple[Peak, ...]:
        """Measure the peaks for these trials. They must have ended, and left the machine free."""
        counted = {trial.variant: trial.work for trial in trials if isinstance(trial.work, Work)}
        return measure_peaks(counted, deciding, self._run, deadline)


def _work_key(variant: Planned) -> object:
    """A key for sharing a count, which takes a whole load, among variants of one file."""
    settings = variant.settings
    if settings.kind.own_runtime:
        return settings.model, settings.revision, variant.compiled
    return variant.name
