"""The share of a baseline's score that a variant keeps, from both scores on the same rows.

A good quantised model changes only a few rows, and often none. An ordinary bootstrap then gives
an interval that is far too narrow. So this is the Bayesian bootstrap with one further row of the
worst kind, which for rows that are right or wrong is the interval of Clopper and Pearson. Its
distribution is a weighted sum of exponentials, matched in three moments by a shifted gamma.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv, ndtri

from numabench.analysis.stats.intervals import Interval

Rows = NDArray[np.float64]
_HIGHEST_SHARE = 100
_MOST_ROWS = 10**7


class PairedRows(NamedTuple):
    own: Rows
    baseline: Rows
    distinct: float = 1
    """The share of the rows that repeat no other. Each row counts for that much of one."""


def kept_share(rows: PairedRows, risk: float) -> Interval:
    """The ratio of the mean scores. `risk` is that of each bound."""
    from scipy.optimize import brentq

    own, baseline, distinct = rows
    value, gained = float(own.sum() / baseline.sum()), (own.max(), baseline.min())

    def bound(extra: tuple[float, float], level: float, start: float, end: float) -> float:
        def margin(share: float) -> float:
            return _quantile(own - share * baseline, extra[0] - share * extra[1], level, distinct)

        if margin(start) <= 0:
            return start
        return end if margin(end) >= 0 else float(brentq(margin, start, end, xtol=1e-7))

    low = bound(_lost_row(baseline), risk, 0, value)
    return Interval(value, low, bound(gained, 1 - risk, value, max(value, _HIGHEST_SHARE)))


def rows_to_show(rows: PairedRows, keep: float, risk: float) -> int | None:
    """How many distinct rows like these would put the lower bound at `keep`, if any would."""
    from scipy.optimize import brentq

    differences, extra = rows.own - keep * rows.baseline, -keep * _lost_row(rows.baseline)[1]

    def margin(count: float) -> float:
        return _quantile(differences, extra, risk, count / len(differences))

    return math.ceil(brentq(margin, 0, _MOST_ROWS)) if margin(_MOST_ROWS) > 0 else None


def _lost_row(baseline: Rows) -> tuple[float, float]:
    """Both scores of a row that the baseline does best on, and that the variant gets wrong."""
    return 0, baseline.max()


def _quantile(weights: Rows, extra: float, level: float, repeats: float) -> float:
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
