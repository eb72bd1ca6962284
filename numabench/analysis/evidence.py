"""Reducing each trial to one sample, and each trial beside its baseline's to one pair."""

import math
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from numabench.analysis.setting_effects import items_per_step
from numabench.analysis.stats.intervals import (
    ratio_of_means,
)
from numabench.analysis.stats.pooling import PooledVariance, pool_variance
from numabench.store.records import GraphFacts, Group, Output, Series, Trial
from numabench.store.run import Run
from numabench.store.steps import Seconds, turn_of_each_step

QUANTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}


@dataclass(frozen=True)
class Sample:
    trial: Trial
    round: int
    host: str | None
    items: float
    step_s: list[float]
    """The mean steady step of each instance."""
    percentiles_s: dict[str, float]

    @property
    def slowest(self) -> Series:
        return self.trial.instances[int(np.argmax(self.step_s))]

    @property
    def steps(self) -> int:
        return sum(self.slowest.steps[self.trial.steady_from :])

    @property
    def item_s(self) -> float:
        """The time for one item, with all instances at work."""
        return 1 / sum(self.items / step_s for step_s in self.step_s)

    def total_mib(self, figure: str) -> float:
        """Instances map the same libraries, which count once."""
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

    @property
    def speedup(self) -> float:
        return self.item_s[0] / self.item_s[1]

    def reversed(self) -> "Pair":
        return Pair(self.own, self.baseline, self.item_s[::-1], self.turn_variance)

    def against(self, other: "Pair") -> "Pair":
        """This variant beside another of the same round, by way of the baseline that both met."""
        drift = self.item_s[0] / other.item_s[0]
        variances = [pair.turn_variance for pair in (self, other) if pair.turn_variance is not None]
        item_s = (other.item_s[1] * drift, self.item_s[1])
        return Pair(other.own, self.own, item_s, max(variances, default=None))


class Evidence:
    """What the main rounds of a run have shown, or else the rounds that confirm its winner."""

    def __init__(self, run: Run, *, confirming: bool = False) -> None:
        self.run = run
        self.groups: list[Group] = []
        self.samples: dict[str, list[Sample]] = defaultdict(list)
        self.pairs: dict[str, list[Pair]] = defaultdict(list)
        self._confirming = confirming
        self._seen = 0
        self._pools: dict[str, PooledVariance] = {}
        self.update()

    def update(self) -> None:
        for group in self.run.groups[self._seen :]:
            if group.confirming == self._confirming:
                self._add(group)
        self._seen, self._pools = len(self.run.groups), {}

    @property
    def wall_s_per_trial(self) -> float:
        """What a trial has cost on average, with its start."""
        trials = sum(len(group.trials) for group in self.groups)
        return sum(group.wall_s for group in self.groups) / max(trials, 1)

    def _add(self, group: Group) -> None:
        self.groups.append(group)
        samples = {trial.variant: self._sample(trial, group) for trial in group.trials}
        for name, sample in samples.items():
            self.samples[name].append(sample)
            baseline = self.run.variants[name].baseline
            if baseline != name:
                self.pairs[name].append(_pair(samples[baseline], sample, group.schedule))

    def _sample(self, trial: Trial, group: Group) -> Sample:
        start = trial.steady_from
        step_s = [sum(s.seconds[start:]) / sum(s.steps[start:]) for s in trial.instances]
        times = self.steady_steps(trial, trial.instances[int(np.argmax(step_s))])
        items = items_per_step(self.run.variants[trial.variant], trial)
        return Sample(trial, group.round, group.host, items, step_s, percentiles_of(times))

    def steady_steps(self, trial: Trial, series: Series) -> Seconds:
        turn, aside = turn_of_each_step(series)
        return self.run.steps(series)[(turn >= trial.steady_from) & ~aside]

    def steps_of(self, samples: Iterable[Sample]) -> Seconds:
        """The steady steps of these trials; with instances, those of the slowest in each."""
        return np.concatenate([self.steady_steps(s.trial, s.slowest) for s in samples])

    def graph(self, name: str) -> GraphFacts | None:
        return next(filter(None, (sample.trial.graph for sample in self.samples[name])), None)

    def answers(self, name: str) -> list[dict[str, Output]]:
        return [sample.trial.answer for sample in self.samples[name] if sample.trial.answer]

    def pairs_between(self, reference: str, name: str) -> list[Pair]:
        """Two variants with one baseline may never have met in a group, but each met that."""
        baseline = self.run.variants[name].baseline
        if reference == baseline:
            return self.pairs.get(name, [])
        bridges = {pair.own.round: pair for pair in self.pairs.get(reference, [])}
        if name == baseline:
            return [pair.reversed() for pair in bridges.values()]
        pairs = [pair for pair in self.pairs.get(name, []) if pair.own.round in bridges]
        return [pair.against(bridges[pair.own.round]) for pair in pairs]

    def pooled_variance(self, baseline: str) -> PooledVariance:
        if baseline not in self._pools:
            family = [
                {id(pair.baseline): math.log(pair.speedup) for pair in pairs}
                for name, pairs in self.pairs.items()
                if self.run.variants[name].baseline == baseline
            ]
            self._pools[baseline] = pool_variance(family)
        return self._pools[baseline]


def percentiles_of(times: Seconds) -> dict[str, float]:
    values = np.quantile(times, list(QUANTILES.values()), overwrite_input=True)
    return dict(zip(QUANTILES, map(float, values), strict=True))


def _pair(baseline: Sample, own: Sample, schedule: str) -> Pair:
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
    return Pair(baseline, own, (baseline_s, own_s), scatter**2 if end - start > 2 else None)


def _step_times(sample: Sample, turns: slice) -> np.ndarray:
    """The mean step of each instance (rows) in each turn (columns)."""
    return np.array([np.divide(s.seconds[turns], s.steps[turns]) for s in sample.trial.instances])
