"""What trials cost, from what each variant's own latest trial spent its time on.

A group's wall time would not do, since it includes the trials that hung or failed.
"""

from collections.abc import Collection
from dataclasses import dataclass

from numabench.analysis.evidence import Evidence
from numabench.analysis.samples import Sample
from numabench.store.records import WAITING_SHARE

_STARTING = ("build", "trace", "compile")
_IN_EVERY_TRIAL = ("warm-up", "probe", "profile", "replay")
_IN_A_FIRST_TRIAL = ("answer", "graph", "count", "telemetry", "watch")
_HANDLING_S = 0.15
"""The time to fork a trial, read its pages from outside and end it, which no span covers."""
_MOST_STRETCH = 2
"""The most that steps which are set aside lengthen a turn. The rest counts as overhead."""


@dataclass(frozen=True)
class Cost:
    """A round whose trials are each measured for `t` seconds takes `overhead_s + stretch * t`."""

    overhead_s: float
    stretch: float

    def of(self, trial_s: float) -> float:
        return self.overhead_s + self.stretch * trial_s

    def affords(self, wall_s: float) -> float:
        return (wall_s - self.overhead_s) / self.stretch


def round_cost(evidence: Evidence, names: Collection[str], *, alone: bool = False) -> Cost:
    """The cost of a trial of each variant. Unless they run `alone`, they start side by side."""
    cpus = len(evidence.run.header.host.topology.allowed_cpus)
    alone = alone or evidence.run.measure.schedule == "exclusive"
    overhead_s = stretch = longest_start_s = starts_cpu_s = 0.0
    for name in names:
        sample, is_first = _model_for(evidence, name)
        turns = _cost_of_turns(sample, _has_only_drained(evidence, name))
        start_s = _spent_s(sample, _STARTING)
        overhead_s += _HANDLING_S + turns.overhead_s + _spent_s(sample, _IN_EVERY_TRIAL)
        stretch += 1 if alone else turns.stretch
        if is_first or alone:
            overhead_s += start_s + is_first * _spent_s(sample, _IN_A_FIRST_TRIAL)
        else:
            longest_start_s = max(longest_start_s, start_s)
            starts_cpu_s += start_s * min(len(sample.trial.instances), cpus)
    return Cost(overhead_s + max(longest_start_s, starts_cpu_s / cpus), stretch)


def spent_on_s(evidence: Evidence, name: str) -> float:
    """All the time that a variant's trials have taken in the race."""
    racing = [sample for sample in evidence.samples[name] if not sample.confirming]
    return sum(_spent_s(sample, (*_STARTING, "turn")) for sample in racing)


def _model_for(evidence: Evidence, name: str) -> tuple[Sample, bool]:
    """The sample that a variant's next trial will be like, and whether that is its first."""
    if own := evidence.samples[name]:
        return next((sample for sample in reversed(own) if not sample.confirming), own[-1]), False
    of_baseline = evidence.samples[evidence.run.variants[name].baseline]
    return (of_baseline or next(filter(None, evidence.samples.values())))[0], True


def _has_only_drained(evidence: Evidence, name: str) -> bool:
    """Whether its one trial ran on to drain a pipeline that kept up, as later ones need not."""
    trials = [sample.trial for sample in evidence.samples[name]]
    if len(trials) != 1 or trials[0].first_epoch:
        return False
    return 0 < trials[0].instances[0].wait_share(trials[0].steady_from) < WAITING_SHARE


def _cost_of_turns(sample: Sample, has_drained: bool) -> Cost:
    if sample.confirming or has_drained:  # Its length was not the planned one.
        return Cost(0, 1)
    turns_s = _spent_s(sample, ("turn",))
    stretch = min(max(turns_s / sample.planned_s, 1), _MOST_STRETCH)
    return Cost(max(0, turns_s - stretch * sample.planned_s), stretch)


def _spent_s(sample: Sample, activities: Collection[str]) -> float:
    return sum(sample.spent_s.get(activity, 0) for activity in activities)
