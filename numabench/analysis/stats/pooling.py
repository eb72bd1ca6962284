"""Sharing what a run knows about its noise between its variants, as in Smyth's moderated t.

A few rounds say little about one variant's variance, but much about the variance that all have in
common. docs/method.md gives the reasoning.
"""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median_low

import numpy as np

from numabench.analysis.stats.intervals import Estimate, Pooled

_MOST_BORROWED = 12
"""The most degrees of freedom that a variant may borrow, however large the pool is."""
_OUTLIER = 9
"""A variant with this many times the usual variance stays out of the pool."""

LogRatios = Mapping[int, float]
"""The logarithm of a variant's speed-up in each group in which it met its baseline."""


@dataclass(frozen=True)
class PooledVariance:
    """The variance, from round to round, of the log ratio between two ordinary variants."""

    variance: float = 0
    freedom: int = 0


def pool_variance(variants: Sequence[LogRatios]) -> PooledVariance:
    """The variance that is left after each variant's and each group's level is taken out."""
    repeated = [ratios for ratios in variants if len(ratios) > 1]
    if len(repeated) < 2:
        return PooledVariance()
    variances = [float(np.var(list(ratios.values()), ddof=1)) for ratios in repeated]
    most = _OUTLIER * median_low(variances)
    ordinary = [ratios for ratios, own in zip(repeated, variances, strict=True) if own <= most]

    # Each group also holds the baseline, whose log ratio to itself is 0.
    residuals: dict[int, list[float]] = defaultdict(lambda: [0.0])
    for ratios in ordinary:
        level = fmean(ratios.values())
        for group, ratio in ratios.items():
            residuals[group].append(ratio - level)
    squares = sum(len(group) * float(np.var(group)) for group in residuals.values())
    freedom = sum(len(ratios) - 1 for ratios in ordinary)
    return PooledVariance(2 * squares / freedom, freedom)


def moderated(own: Estimate, pool: PooledVariance, turn_variance: float) -> Estimate:
    """The estimate with the variance and the degrees of freedom that the pool supports.

    The pool can only raise a variance, and so can the scatter of a variant's own turns. The gain
    is in degrees of freedom, and it fades as the variant's variance outgrows the pool's.
    """
    own_freedom = own.rounds - 1
    if not own_freedom:
        return own
    lent = min(max(pool.freedom - own_freedom, 0), _MOST_BORROWED)
    own_variance = max(own.error**2 * own.rounds, turn_variance)
    squares = lent * pool.variance + own_freedom * own_variance
    if not squares:
        return own
    variance = max(own_variance, squares / (lent + own_freedom))
    # Satterthwaite's degrees of freedom for that weighted sum of two variances.
    freedom = squares**2 / (lent * pool.variance**2 + own_freedom * own_variance**2)
    return replace(own, pooled=Pooled(math.sqrt(variance / own.rounds), max(freedom, own_freedom)))
