"""The highest rate at which limits on latency hold. docs/method.md gives the reasoning."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from numabench.queueing.replay import Service, Times, arrivals_at_one_a_second

OVERLOAD = 0.97
"""The share of saturation from which a queue is too slow to settle to have percentiles."""
_LOADS = (0.02, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.67, 0.74, 0.8, 0.85, 0.9, 0.94, OVERLOAD)
_REQUESTS, _MERGED_REQUESTS = 60_000, 15_000
"""How many requests are replayed at each load. Merging them takes a slower loop in Python."""
_MOST_REQUESTS = 300_000
_RATES_TRIED = 1500
_NONE_LATE = 1e-5

LatencyLimits = Mapping[float, float]
"""For each limited quantile, the most seconds that it may take."""


@dataclass(frozen=True)
class LoadCurve:
    """For one trial, the share of requests that miss each limit as the rate rises."""

    rates_per_s: Times
    late_shares: dict[float, Times]
    steps: int
    """How many measured steps the curve rests on."""

    @property
    def saturation_per_s(self) -> float:
        return float(self.rates_per_s[-1]) / OVERLOAD

    def with_failures(self, share: float, at_per_s: float) -> "LoadCurve":
        """The curve with failed requests counted as late. Their share is scaled with the rate."""
        failing = share * self.rates_per_s / at_per_s
        late = {key: np.minimum(shares + failing, 1) for key, shares in self.late_shares.items()}
        return LoadCurve(self.rates_per_s, late, self.steps)

    def late_share(self, quantile: float, rates_per_s: Times) -> Times:
        logs = np.log(self.late_shares[quantile] + _NONE_LATE)
        return np.exp(np.interp(rates_per_s, self.rates_per_s, logs, right=0))


def replays(
    service: Service, instances: int, seed: int, effort: float = 1
) -> Iterator[tuple[float, Times]]:
    """Rising rates of the whole variant, each with the latencies that it would give."""
    arrivals = _arrivals(service, instances, seed, effort)
    for load in _LOADS:
        rate_per_s = load * service.saturation_per_s
        yield instances * rate_per_s, service.latencies(arrivals / rate_per_s)


def replayed_quantiles(
    quantiles: Sequence[float], rate_per_s: float, service: Service, instances: int, seed: int
) -> list[float]:
    """The latencies that this rate of the whole variant would give in the long run.

    A short trial's steps, repeated in their order, never pile up as they might by chance. So they
    are also replayed in a random order, and the higher figure counts.
    """
    arrivals = _arrivals(service, instances, seed) * instances / rate_per_s
    drawn = np.random.default_rng([seed, 1]).choice(service.deviations_s, len(arrivals))
    orders = (service, replace(service, deviations_s=drawn))
    found = [np.quantile(one.latencies(arrivals), quantiles) for one in orders]
    return list(map(float, np.maximum(*found)))


def _arrivals(service: Service, instances: int, seed: int, effort: float = 1) -> Times:
    least = _MERGED_REQUESTS if service.batching.size > 1 else _REQUESTS
    count = min(max(round(effort * least), len(service.deviations_s)), _MOST_REQUESTS)
    return arrivals_at_one_a_second(count, instances, seed)


def load_curve(
    service: Service, instances: int, limits: LatencyLimits, seed: int, effort: float = 1
) -> LoadCurve:
    rates, latencies = zip(*replays(service, instances, seed, effort), strict=True)
    late = {
        quantile: np.array([np.mean(times > limit_s) for times in latencies])
        for quantile, limit_s in limits.items()
    }
    return LoadCurve(np.array(rates), late, len(service.deviations_s))


def capacity_of(curves: Sequence[LoadCurve]) -> float | None:
    """The highest rate at which these trials' requests together keep to the limits, if any does."""
    lowest = min(curve.rates_per_s[0] for curve in curves)
    rates = np.geomspace(lowest, max(curve.rates_per_s[-1] for curve in curves), _RATES_TRIED)
    holds, weights = np.ones(len(rates), bool), [curve.steps for curve in curves]
    for quantile in curves[0].late_shares:
        shares = [curve.late_share(quantile, rates) for curve in curves]
        holds &= np.average(shares, axis=0, weights=weights) <= 1 - quantile
    return float(rates[holds][-1]) if holds.any() else None
