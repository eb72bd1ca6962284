"""The share of a baseline's score that a variant keeps, from both scores on the same rows.

A good quantised model changes only a few rows, and often none. An ordinary bootstrap then gives
an interval that is far too narrow. So this is the Bayesian bootstrap with one further row of the
worst kind, which for rows that are right or wrong is the interval of Clopper and Pearson. Its
distribution is a weighted sum of exponentials, matched in three moments by a shifted gamma.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv, ndtri

from numabench.analysis.stats.intervals import Interval

Rows = NDArray[np.float64]
_HIGHEST_SHARE = 100
_MOST_ROWS = 10**7


def kept_share(own: Rows, baseline: Rows, risk: float) -> Interval:
    """The ratio of the mean scores. `risk` is that of each bound."""
    from scipy.optimize import brentq

    value, lost, gained = _ratio(own, baseline), _lost_row(baseline), (own.max(), baseline.min())

    def bound(extra: tuple[float, float], level: float, start: float, end: float) -> float:
        def margin(share: float) -> float:
            return _quantile(own - share * baseline, extra[0] - share * extra[1], level)

        if margin(start) <= 0:
            return start
        return end if margin(end) >= 0 else float(brentq(margin, start, end, xtol=1e-7))

    low, high = bound(lost, risk, 0, value), bound(gained, 1 - risk, value, _HIGHEST_SHARE)
    return Interval(value, low, high)


def rows_to_show(own: Rows, baseline: Rows, keep: float, risk: float) -> int | None:
    """How many rows like these would put the lower bound at `keep`, if any number would."""
    from scipy.optimize import brentq

    def margin(rows: float) -> float:
        differences, extra = own - keep * baseline, -keep * _lost_row(baseline)[1]
        return _quantile(differences, extra, risk, rows / len(own))

    return math.ceil(brentq(margin, 0, _MOST_ROWS)) if margin(_MOST_ROWS) > 0 else None


def _ratio(own: Rows, baseline: Rows) -> float:
    return float(own.sum() / baseline.sum())


def _lost_row(baseline: Rows) -> tuple[float, float]:
    """Both scores of a row that the baseline does best on, and that the variant gets wrong."""
    return 0, baseline.max()


def _quantile(weights: Rows, extra: float, level: float, repeats: float = 1) -> float:
    """A quantile of the sum of exponential variables with these weights, and one more."""
    squares = weights * weights
    mean = repeats * weights.sum() + extra
    variance = repeats * squares.sum() + extra**2
    third = 2 * (repeats * (squares @ weights) + extra**3)
    if abs(third) <= 1e-6 * variance**1.5:
        return float(mean + math.sqrt(variance) * ndtri(level))
    scale = third / (2 * variance)
    shape = variance / scale**2
    return float(mean + scale * (gammaincinv(shape, level if scale > 0 else 1 - level) - shape))
