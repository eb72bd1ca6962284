"""A trial as one sample, and a trial beside its baseline's as one pair."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from numabench.analysis.served import Served
from numabench.analysis.stats.intervals import ratio_of_means
from numabench.store.records import Series, Trial

_STALLED_SHARE = 0.1


@dataclass(frozen=True)
class Sample:
    trial: Trial
    round: int
    host: str | None
    items: float
    step_s: list[float]
    """The mean steady step of each instance."""
    percentiles_s: dict[str, float]
    """The percentiles of its steps or, with `rate`, of its requests' latency."""
    confirming: bool
    planned_s: float
    """How long the trial was planned to be measured for."""
    stalls_s: list[float]
    """The times of the steps that took far longer than the median."""
    served: Served | None = None

    @cached_property
    def spent_s(self) -> dict[str, float]:
        """The wall time that the trial spent on each activity."""
        totals: dict[str, float] = defaultdict(float)
        for span in self.trial.spans:
            totals[span.doing] += span.end_s - span.start_s
        return totals

    @property
    def request_items(self) -> float:
        return self.items / self.served.mean_batch if self.served else self.items

    @cached_property
    def slowest(self) -> Series:
        return self.trial.instances[int(np.argmax(self.step_s))]

    @property
    def steps(self) -> int:
        return sum(self.slowest.steps[self.trial.steady_from :])

    @property
    def timed_s(self) -> float:
        return sum(self.slowest.seconds[self.trial.steady_from :])

    @property
    def busy_share(self) -> float:
        """The part of its step that a slower CPU would lengthen."""
        return min(1, self.trial.cpus_in_step)

    @cached_property
    def stalled(self) -> bool:
        """Whether a good part of its time went into stalls."""
        return sum(self.stalls_s) > _STALLED_SHARE * self.timed_s

    @cached_property
    def turn_step_s(self) -> np.ndarray:
        """The mean step of each steady turn, for judging how that changes."""
        if self.served:
            return self.served.turn_slowdowns
        return np.divide(self.slowest.seconds, self.slowest.steps)[self.trial.steady_from :]

    @cached_property
    def item_s(self) -> float:
        """The time for one item, with all instances at work."""
        return 1 / sum(self.items / step_s for step_s in self.step_s)

    def total_mib(self, figure: str) -> float:
        """A memory figure summed over the instances, with shared libraries counted once."""
        shared = sorted(series.shared_mib for series in self.trial.instances)
        return float(sum(getattr(s, figure) for s in self.trial.instances) - sum(shared[:-1]))


@dataclass(frozen=True)
class Pair:
    baseline: Sample
    own: Sample
    item_s: tuple[float, float]
    """The baseline's and the variant's time for one item, over the turns that they shared."""
    turn_variance: float | None = None
    """How much of the variance of their log ratio is due to the scatter between turns."""
    in_turns: bool = False
    """Whether the two took turns, which cancels the machine's drift."""

    @property
    def speedup(self) -> float:
        return self.item_s[0] / self.item_s[1]

    @property
    def stalled(self) -> bool:
        return self.own.stalled or self.baseline.stalled

    def reversed(self) -> "Pair":
        return Pair(self.own, self.baseline, self.item_s[::-1], self.turn_variance)

    def against(self, other: "Pair") -> "Pair":
        """This variant beside another of the same round, by way of the baseline that both met."""
        drift = self.item_s[0] / other.item_s[0]
        variances = [pair.turn_variance for pair in (self, other) if pair.turn_variance is not None]
        item_s = (other.item_s[1] * drift, self.item_s[1])
        return Pair(other.own, self.own, item_s, max(variances, default=None))


def pair_of(baseline: Sample, own: Sample, schedule: str) -> Pair:
    start = max(baseline.trial.steady_from, own.trial.steady_from)
    end = min(len(sample.trial.instances[0].steps) for sample in (baseline, own))
    if schedule == "exclusive" or start >= end:
        return Pair(baseline, own, (baseline.item_s, own.item_s))

    # Both sides weigh each cycle alike, so that whatever slowed a cycle down cancels out.
    turns = slice(start, end)
    weights = np.sqrt(np.multiply(baseline.slowest.steps[turns], own.slowest.steps[turns]))
    sides = [_step_times(sample, turns) for sample in (baseline, own)]
    baseline_s, own_s = (
        float(1 / np.sum(sample.items / np.average(times, axis=1, weights=weights)))
        for sample, times in zip((baseline, own), sides, strict=True)
    )
    scatter = ratio_of_means(*(times.mean(axis=0) for times in sides)).error
    return Pair(baseline, own, (baseline_s, own_s), scatter**2 if end - start > 2 else None, True)


def _step_times(sample: Sample, turns: slice) -> np.ndarray:
    """The mean step of each instance (rows) in each turn (columns)."""
    return np.array([np.divide(s.seconds[turns], s.steps[turns]) for s in sample.trial.instances])
