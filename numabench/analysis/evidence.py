"""What the rounds of a run have shown, as samples and pairs for each variant."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from numabench.analysis.confirmation import Confirmation, confirm
from numabench.analysis.samples import Pair, Sample, pair_of
from numabench.analysis.served import latencies_of, served_by
from numabench.analysis.settings_applied import items_per_step
from numabench.analysis.stats.intervals import FEWEST_ROUNDS
from numabench.analysis.stats.pooling import PooledVariance, pool_variance
from numabench.plan.records import Planned
from numabench.store.records import GraphFacts, Group, Output, Series, Trial
from numabench.store.run import Run
from numabench.store.steps import Seconds, steady_steps

QUANTILES = {"p50": 0.5, "p90": 0.9, "p99": 0.99}
_STALL_S, _STALL_FACTOR = 0.25, 10


class Evidence:
    """What a run has shown so far: each variant's samples, and its pairs with other variants."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.groups: list[Group] = []
        self.samples: dict[str, list[Sample]] = defaultdict(list)
        self.all_pairs: dict[str, list[Pair]] = defaultdict(list)
        """Each variant's pairs with its baseline."""
        self.pairs: dict[str, list[Pair]] = defaultdict(list)
        """The part of `all_pairs` that each variant's speed-up rests on."""
        self.direct_pairs: dict[tuple[str, str], list[Pair]] = defaultdict(list)
        """The pairs of two variants that were in a group without their baseline."""
        self.confirmations: dict[str, Confirmation] = {}
        self.misled: set[str] = set()
        """The variants and baselines whose own short trials have turned out to be wrong."""
        self._pools: dict[str, PooledVariance] = {}
        self.update()

    def update(self) -> None:
        added = self.run.groups[len(self.groups) :]
        for group in added:
            self._add(group)
        for name in dict.fromkeys(trial.variant for group in added for trial in group.trials):
            if name in self.all_pairs:
                self._choose_pairs(name)
        self.misled = {name for one in self.confirmations.values() for name in one.misled}
        self._pools = {}

    def _add(self, group: Group) -> None:
        self.groups.append(group)
        # Without a budget, a confirmation would be tried again for ever if its trials were dropped.
        may_drop = self.run.measure.budget_binds or not group.confirming
        trials = [trial for trial in group.trials if not (may_drop and self._is_outlived(trial))]
        samples = {trial.variant: self._sample(trial, group) for trial in trials}
        for name, sample in samples.items():
            self.samples[name].append(sample)
            baseline = self.run.variants[name].baseline
            if baseline not in samples:
                family = {n for n in samples if self.run.variants[n].baseline == baseline}
                for other in family - {name}:
                    pair = pair_of(samples[other], sample, group.schedule)
                    self.direct_pairs[other, name].append(pair)
            elif baseline != name:
                self.all_pairs[name].append(pair_of(samples[baseline], sample, group.schedule))

    def _is_outlived(self, trial: Trial) -> bool:
        """Whether a trial timed only the filling of a cache, and an earlier one got past that."""
        earlier = (sample.trial for sample in self.samples[trial.variant])
        return ended_in_first_epoch(trial) and not all(map(ended_in_first_epoch, earlier))

    def _choose_pairs(self, name: str) -> None:
        """Choose a variant's `pairs`: the short ones, unless sustained ones contradict them."""
        run, pairs = self.run, self.all_pairs[name]
        short = [pair for pair in pairs if not pair.own.confirming]
        sustained = [pair for pair in pairs if pair.own.confirming]
        # A pipeline's first trials run unbroken until its buffer has drained, as confirming ones
        # do. Among later pairs that took turns, that one would only add the machine's drift.
        spare = FEWEST_ROUNDS if run.measure.rounds else 1  # Fixed rounds cannot make up for it.
        opens_unbroken = len(short) > spare and not short[0].in_turns
        if run.confirms and opens_unbroken and all(pair.in_turns for pair in short[1:]):
            sustained.insert(0, short.pop(0))
        self.confirmations.pop(name, None)
        if sustained:
            self.confirmations[name] = confirm(short, sustained, run.header)
        self.pairs[name] = sustained if self.is_contradicted(name) else short

    def is_contradicted(self, name: str) -> bool:
        """Whether sustained trials have contradicted the variant's short ones, and replace them."""
        return name in self.confirmations and self.confirmations[name].agrees is False

    def representative(self, name: str) -> list[Sample]:
        """The samples behind a variant's figures: all, unless its short trials misled."""
        samples = self.samples[name]
        if name not in self.misled:
            return samples
        return [sample for sample in samples if sample.confirming] or samples[:1]

    def measured_variants(self) -> list[Planned]:
        """The variants that have had a trial, and have not failed."""
        run = self.run
        return [v for v in run.variants.values() if self.samples[v.name] and run.is_ok(v.name)]

    def longest_trial(self, name: str) -> int:
        """The most steps that any one of the variant's trials has taken."""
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
            trial,
            group.round,
            group.host,
            items,
            step_s,
            percentiles,
            group.confirming,
            group.trial_s,
            stalls,
            served,
        )

    def steady_steps(self, trial: Trial, series: Series) -> Seconds:
        return steady_steps(self.run.steps(series), series, trial.steady_from)

    def steps_of(self, samples: Iterable[Sample]) -> Seconds:
        """The steady steps of these trials; with instances, those of the slowest in each."""
        return np.concatenate([self.steady_steps(s.trial, s.slowest) for s in samples])

    def latencies_of(self, samples: list[Sample]) -> Seconds:
        """The latencies of these trials' requests, or their step times if they served none."""
        if not samples[0].served:
            return self.steps_of(samples)
        return np.concatenate([latencies_of(self.run, sample.trial) for sample in samples])

    def graph(self, name: str) -> GraphFacts | None:
        return next(filter(None, (sample.trial.graph for sample in self.samples[name])), None)

    def answers(self, name: str) -> list[dict[str, Output]]:
        return [sample.trial.answer for sample in self.samples[name] if sample.trial.answer]

    def pairs_between(self, reference: str, name: str) -> list[Pair]:
        """The pairs that a comparison of two variants with one baseline rests on."""
        bridged = self.through_baseline(self.pairs, reference, name)
        direct = self.direct_pairs.get((reference, name))
        if not direct or self.is_contradicted(reference) or self.is_contradicted(name):
            return bridged
        return bridged + direct

    def through_baseline(
        self, pairs: Mapping[str, list[Pair]], reference: str, name: str
    ) -> list[Pair]:
        """Pair two variants by way of the baseline that each met in the same round."""
        baseline = self.run.variants[name].baseline
        if reference == baseline:
            return pairs.get(name, [])
        bridges = {pair.own.round: pair for pair in pairs.get(reference, [])}
        if name == baseline:
            return [pair.reversed() for pair in bridges.values()]
        shared = [pair for pair in pairs.get(name, []) if pair.own.round in bridges]
        return [pair.against(bridges[pair.own.round]) for pair in shared]

    def pooled_variance(self, baseline: str) -> PooledVariance:
        if baseline not in self._pools:
            family = [
                {id(pair.baseline): math.log(pair.speedup) for pair in pairs}
                for name, pairs in self.pairs.items()
                if self.run.variants[name].baseline == baseline and not self.is_contradicted(name)
            ]
            self._pools[baseline] = pool_variance(family)
        return self._pools[baseline]


def ended_in_first_epoch(trial: Trial) -> bool:
    return trial.first_epoch is not None and not trial.first_epoch.finished


def percentiles_of(times: Seconds) -> dict[str, float]:
    values = np.quantile(times, list(QUANTILES.values()), overwrite_input=True)
    return dict(zip(QUANTILES, map(float, values), strict=True))
