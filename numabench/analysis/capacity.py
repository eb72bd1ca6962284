"""A variant's capacity, from all its trials together, and whether it is overloaded."""

import math
from collections.abc import Callable, Mapping, Sequence
from statistics import fmean
from typing import TypeVar

from numabench.analysis.samples import Pair, Sample
from numabench.analysis.stats.intervals import Estimate
from numabench.queueing.capacity import OVERLOAD, LoadCurve, capacity_of

T = TypeVar("T")
_FAR_OVERLOADED = 1.25


def capacity(samples: Sequence[Sample]) -> Estimate | None:
    """The highest rate that keeps to the limits, if `rate: max` has found one."""
    curves = _curves(samples)
    return _jackknife(curves, _capacity_or_least) if curves and capacity_of(curves) else None


def predicted_capacities(samples: Mapping[str, Sequence[Sample]]) -> dict[str, float]:
    """The rate to offer each variant of `rate: max` in its next trial."""
    curves = {name: _curves(own) for name, own in samples.items()}
    return {name: rate for name, own in curves.items() if own and (rate := capacity_of(own))}


def at_steady_rate(samples: list[Sample]) -> list[Sample]:
    """The trials whose latencies count. With `rate: max`, the first still looks for its rate."""
    return samples[1:] if len(_curves(samples)) > 1 else samples


def capacity_ratio(pairs: Sequence[Pair]) -> Estimate | None:
    """The ratio of two capacities, in items. A reference without one counts at saturation."""
    own, other = _curves([p.own for p in pairs]), _curves([p.baseline for p in pairs])
    if not own or not capacity_of(own):
        return None
    of_other = _capacity_or_least if capacity_of(other) else _saturation
    items = pairs[0].own.request_items / pairs[0].baseline.request_items

    def ratio(rounds: Sequence[tuple[LoadCurve, LoadCurve]]) -> float:
        above, below = zip(*rounds, strict=True)
        return items * _capacity_or_least(above) / of_other(below)

    return _jackknife(list(zip(own, other, strict=True)), ratio)


def misses_limits(samples: Sequence[Sample]) -> bool:
    """Whether `rate: max` found no rate at all at which the limits hold."""
    curves = _curves(samples)
    return bool(curves) and not capacity_of(curves)


def load_of(samples: Sequence[Sample]) -> float:
    """A fixed rate as a share of what the variant could serve back to back; otherwise 0."""
    fixed = [sample.served for sample in samples if sample.served and not sample.served.curve]
    return fmean(one.offered_per_s / one.saturation_per_s for one in fixed) if fixed else 0


def is_overloaded(samples: Sequence[Sample]) -> bool:
    return load_of(samples) >= OVERLOAD


def is_far_overloaded(samples: Sequence[Sample]) -> bool:
    """Whether the overload is so large that one trial shows it, whatever the machine's noise."""
    return load_of(samples) >= _FAR_OVERLOADED


def _curves(samples: Sequence[Sample]) -> list[LoadCurve]:
    return [sample.served.curve for sample in samples if sample.served and sample.served.curve]


def _capacity_or_least(curves: Sequence[LoadCurve]) -> float:
    return capacity_of(curves) or min(float(curve.rates_per_s[0]) for curve in curves)


def _saturation(curves: Sequence[LoadCurve]) -> float:
    return fmean(curve.saturation_per_s for curve in curves)


def _jackknife(rounds: list[T], figure: Callable[[Sequence[T]], float]) -> Estimate:
    """A figure of all rounds together, with its error from leaving out each round in turn."""
    count = len(rounds)
    if count < 2:
        return Estimate(figure(rounds), math.inf, count)
    logs = [math.log(figure(rounds[:index] + rounds[index + 1 :])) for index in range(count)]
    variance = (count - 1) * fmean((one - fmean(logs)) ** 2 for one in logs)
    return Estimate(figure(rounds), math.sqrt(variance), count)
