"""Each metric, declared once: its names, its unit, its direction and how it is estimated."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from statistics import fmean

from numabench.analysis.capacity import at_steady_rate, capacity, capacity_ratio, is_overloaded
from numabench.analysis.evidence import QUANTILES, Evidence, percentiles_of
from numabench.analysis.samples import Pair, Sample
from numabench.analysis.stats.intervals import (
    Estimate,
    QueuedEstimate,
    mean_of,
    pooled_figure,
    ratio_of_means,
    steps_needed,
)
from numabench.analysis.stats.pooling import moderated


@dataclass(frozen=True)
class Metric(ABC):
    name: str
    """The metric's name in `goal.optimize`, in `gate` and in tables."""
    key: str
    """Its name in `goal.limits` and in the `intervals` of a summary."""
    unit: str
    """Its unit, in which `{items}` stands for what the workload counts."""
    higher_is_better: bool = False

    @abstractmethod
    def of_trial(self, sample: Sample) -> float: ...

    def estimate(self, evidence: Evidence, samples: list[Sample]) -> Estimate | None:
        """The figure of one variant, or `None` if too few steps stand behind it."""
        return mean_of([self.of_trial(sample) for sample in samples])

    def ratio(self, evidence: Evidence, pairs: list[Pair]) -> Estimate | None:
        """A variant's figure over that of the variant which it is paired with."""
        sides = [(self.of_trial(pair.own), self.of_trial(pair.baseline)) for pair in pairs]
        return ratio_of_means(*zip(*sides, strict=True))

    def gain(self, evidence: Evidence, pairs: list[Pair]) -> Estimate | None:
        """The ratio, turned so that more than 1 is better."""
        ratio = self.ratio(evidence, pairs) if pairs else None
        return ratio if self.higher_is_better or ratio is None else ratio.inverse()


class Throughput(Metric):
    """Items a second. With `rate: max`, that is the capacity in items."""

    def of_trial(self, sample: Sample) -> float:
        return 1 / sample.item_s

    def estimate(self, evidence: Evidence, samples: list[Sample]) -> Estimate:
        if found := capacity(samples):
            return replace(found, value=found.value * samples[0].request_items)
        return mean_of([sample.item_s for sample in samples]).inverse()

    def ratio(self, evidence: Evidence, pairs: list[Pair]) -> Estimate:
        if found := capacity_ratio(pairs):
            return found
        name = pairs[0].own.trial.variant
        if evidence.is_contradicted(name) and pairs is evidence.pairs[name]:
            return evidence.confirmations[name].speedup
        own = ratio_of_means(*zip(*(pair.item_s for pair in pairs), strict=True))
        pool = evidence.pooled_variance(evidence.run.variants[name].baseline)
        return moderated(own, pool, fmean(pair.turn_variance or 0 for pair in pairs))


class PeakMemory(Metric):
    """Peak memory. Computing an answer takes some, so such trials count only if no others do."""

    def of_trial(self, sample: Sample) -> float:
        return sample.total_mib("peak_rss_mib")

    def estimate(self, evidence: Evidence, samples: list[Sample]) -> Estimate | None:
        others = [sample for sample in samples if not sample.trial.answer]
        return super().estimate(evidence, others if len(others) > 1 else samples)

    def ratio(self, evidence: Evidence, pairs: list[Pair]) -> Estimate | None:
        alike = [pair for pair in pairs if pair.own.trial.answer or not pair.baseline.trial.answer]
        return super().ratio(evidence, alike or pairs)


class Percentile(Metric):
    """A percentile of latency. An overloaded variant has none, since its queue keeps growing."""

    def of_trial(self, sample: Sample) -> float:
        return 1e3 * sample.percentiles_s[self.name]

    def estimate(self, evidence: Evidence, samples: list[Sample]) -> Estimate | None:
        samples = at_steady_rate(samples)
        times = evidence.latencies_of(samples)
        if len(times) < steps_needed(QUANTILES[self.name]) or is_overloaded(samples):
            return None
        pooled_ms = 1e3 * percentiles_of(times)[self.name]
        measured = pooled_figure(pooled_ms, [self.of_trial(sample) for sample in samples])
        if not samples[0].served:
            return measured
        return QueuedEstimate.of(measured, [self._replayed_ms(sample) for sample in samples])

    def _replayed_ms(self, sample: Sample) -> float:
        assert sample.served
        return 1e3 * sample.served.replayed_s[QUANTILES[self.name]]

    def ratio(self, evidence: Evidence, pairs: list[Pair]) -> Estimate | None:
        own = self.estimate(evidence, [pair.own for pair in pairs])
        other = self.estimate(evidence, [pair.baseline for pair in pairs])
        by_round = [self.of_trial(pair.own) / self.of_trial(pair.baseline) for pair in pairs]
        measured = pooled_figure(own.value / other.value, by_round) if own and other else None
        if not measured or not pairs[0].own.served:
            return measured
        replayed = [self._replayed_ms(one.own) / self._replayed_ms(one.baseline) for one in pairs]
        return QueuedEstimate.of(measured, replayed)


THROUGHPUT = Throughput("throughput", "items_per_s", "{items}/s", higher_is_better=True)
MEMORY = PeakMemory("memory", "peak_rss_mib", "MiB")
_PERCENTILES = [Percentile(name, f"{name}_ms", f"ms at {name}") for name in QUANTILES]
METRICS = {metric.name: metric for metric in (THROUGHPUT, MEMORY, *_PERCENTILES)}


def figures_of(evidence: Evidence, name: str) -> dict[str, Estimate]:
    """Each metric of a variant that has enough steps behind it, under its `key`."""
    samples = evidence.representative(name)
    found = {one.key: one.estimate(evidence, samples) for one in METRICS.values()}
    return {key: estimate for key, estimate in found.items() if estimate}


def speedups_of(evidence: Evidence) -> dict[str, Estimate]:
    return {name: THROUGHPUT.ratio(evidence, own) for name, own in evidence.pairs.items() if own}
