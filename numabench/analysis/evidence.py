"""What the rounds of a run have shown, as samples and pairs for each variant."""

import math
from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from numabench.analysis.long_trials import Contradiction, find_contradiction
from numabench.analysis.samples import Pair, Sample, pair_of
from numabench.analysis.served import latencies_of, served_by
from numabench.analysis.settings_applied import items_per_step
from numabench.analysis.stats.pooling import PooledVariance, pool_variance
from numabench.store.records import GraphFacts, Group, Output, Series, Trial
from numabench.store.run import Run
from numabench.store.steps import Seconds, steady_steps

QUANTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}
_STALL_S, _STALL_FACTOR = 0.25, 10


class Evidence:
    """What the main rounds of a run have shown, or else the rounds that confirm its winner."""

    def __init__(self, run: Run, *, confirming: bool = False) -> None:
        self.run = run
        self.groups: list[Group] = []
        self.samples: dict[str, list[Sample]] = defaultdict(list)
        self.pairs: dict[str, list[Pair]] = defaultdict(list)
        self.contradictions: dict[str, Contradiction] = {}
        """The variants whose long trials disagree with their short ones. Only the long count."""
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
        groups = [group for group in self.groups if not group.long]
        return sum(g.wall_s for g in groups) / max(sum(len(g.trials) for g in groups), 1)

    def _add(self, group: Group) -> None:
        self.groups.append(group)
        samples = {trial.variant: self._sample(trial, group) for trial in group.trials}
        for name, sample in samples.items():
            self.samples[name].append(sample)
            baseline = self.run.variants[name].baseline
            if baseline != name:
                self._add_pair(name, pair_of(samples[baseline], sample, group.schedule))

    def _add_pair(self, name: str, pair: Pair) -> None:
        if pair.own.long and name not in self.contradictions:
            short = [earlier for earlier in self.pairs[name] if not earlier.own.long]
            if found := find_contradiction(short, pair, self.run.measure.threshold):
                self.contradictions[name] = found
                self.pairs[name] = [earlier for earlier in self.pairs[name] if earlier.own.long]
        if pair.own.long or name not in self.contradictions:
            self.pairs[name].append(pair)

    def representative(self, name: str) -> list[Sample]:
        """The samples that its figures rest on: all, unless its short trials were misleading."""
        misleading = any(found.cause == name for found in self.contradictions.values())
        return [sample for sample in self.samples[name] if sample.long or not misleading]

    def longest_trial(self, name: str) -> int:
        """The most steps that one of its trials has lived through."""
        return max((sample.slowest.total_steps for sample in self.samples[name]), default=0)

    def _sample(self, trial: Trial, group: Group) -> Sample:
        start = trial.steady_from
        step_s = [sum(s.seconds[start:]) / sum(s.steps[start:]) for s in trial.instances]
        times = self.steady_steps(trial, trial.instances[int(np.argmax(step_s))])
        items = items_per_step(self.run.variants[trial.variant], trial)
        percentiles = percentiles_of(times)
        stalls = times[times > max(_STALL_S, _STALL_FACTOR * percentiles["p50"])].tolist()
        served = served_by(self.run, trial, group.round) if trial.instances[0].requests else None
        if served:
            items *= served.mean_batch
            percentiles = percentiles_of(latencies_of(self.run, trial))
        return Sample(
            trial, group.round, group.host, items, step_s, percentiles, group.long, stalls, served
        )

    def steady_steps(self, trial: Trial, series: Series) -> Seconds:
        return steady_steps(self.run.steps(series), series, trial.steady_from)

    def steps_of(self, samples: Iterable[Sample]) -> Seconds:
        """The steady steps of these trials; with instances, those of the slowest in each."""
        return np.concatenate([self.steady_steps(s.trial, s.slowest) for s in samples])

    def latencies_of(self, samples: list[Sample]) -> Seconds:
        """Those of requests; or of steps, which is the same where they run back to back."""
        if not samples[0].served:
            return self.steps_of(samples)
        return np.concatenate([latencies_of(self.run, sample.trial) for sample in samples])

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
                if self.run.variants[name].baseline == baseline and name not in self.contradictions
            ]
            self._pools[baseline] = pool_variance(family)
        return self._pools[baseline]


def percentiles_of(times: Seconds) -> dict[str, float]:
    values = np.quantile(times, list(QUANTILES.values()), overwrite_input=True)
    return dict(zip(QUANTILES, map(float, values), strict=True))
