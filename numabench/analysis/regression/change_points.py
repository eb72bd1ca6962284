"""Where a figure's level changed, over a series of runs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from numabench.analysis.regression.compare import LEAST_DRIFT, Drift
from numabench.analysis.stats.intervals import Estimate

SHORTEST = 3
"""The fewest runs in a level. Fewer are taken for bad luck."""
_RISK = 0.01
_FINEST = 0.001
"""The least scatter, for figures that repeat exactly."""
_STRAY = 2
"""How far a run may lie from its neighbours, in units of the scatter."""
_HIDDEN = 4
"""Fitting a level to n runs hides about this much, over n, of the correlation between them."""
_DRIFT_FROM = slice(-50, None)
_DRIFT_NEEDS, _QUIET_NEEDS = 10, 4
_MAD_TO_SIGMA = 1.4826


@dataclass(frozen=True)
class Level:
    start: int
    value: float


def find_levels(values: Sequence[float]) -> list[Level]:
    """The levels of a series: those that `partition` proposes, less the insignificant ones."""
    logs = np.log(values)
    if len(logs) < 2 * SHORTEST or np.ptp(logs) < LEAST_DRIFT:
        return [Level(0, float(np.median(values)))]
    scatter = max(_scatter(logs), _FINEST)
    tamed = _without_strays(logs, _STRAY * scatter)
    starts = partition((tamed - tamed.mean()) / scatter, penalty=3 * math.log(len(logs)))
    while starts:
        lasting = [_lasts(*pair) for pair in pairwise(np.split(logs, starts))]
        strengths = _strengths(np.split(tamed, starts)) * lasting
        if strengths.min() > 1:
            break
        del starts[strengths.argmin()]
    return [Level(a, float(np.median(values[a:b]))) for a, b in pairwise([0, *starts, len(logs)])]


def partition(values: np.ndarray, penalty: float) -> list[int]:
    """Where new levels start, so that the squared errors plus a penalty for each are least.

    This is Jackson's optimal partitioning, by dynamic programming over the last level's start.
    """
    sums, squares = (np.append(0, np.cumsum(power)) for power in (values, values**2))
    least = np.append(0, np.full(len(values), np.inf))
    last_start = np.zeros(len(values) + 1, int)
    for end in range(SHORTEST, len(values) + 1):
        start = np.arange(end - SHORTEST + 1)
        errors = squares[end] - squares[start] - (sums[end] - sums[start]) ** 2 / (end - start)
        costs = least[start] + errors + penalty
        least[end], last_start[end] = costs.min(), costs.argmin()
    starts = [len(values)]
    while starts[0]:
        starts.insert(0, int(last_start[starts[0]]))
    return starts[1:-1]


def drift_of(values: Sequence[float]) -> Drift | None:
    """The scatter between runs, if they are enough to show it. A quiet machine needs fewer."""
    logs = np.log(values[_DRIFT_FROM])
    if len(logs) < _QUIET_NEEDS or (len(logs) < _DRIFT_NEEDS and _scatter(logs) > LEAST_DRIFT / 4):
        return None
    # A median of differences is as precise as a standard deviation of a third as many runs.
    return Drift(_scatter(logs), len(logs) // 3)


def _scatter(logs: np.ndarray) -> float:
    """Estimate the scatter from neighbouring runs, so that steps and slopes do not count."""
    steps = np.diff(logs)
    return float(_MAD_TO_SIGMA * np.median(abs(steps - np.median(steps))) / math.sqrt(2))


def _without_strays(logs: np.ndarray, reach: float) -> np.ndarray:
    """The series with outliers clipped, where they last for less than a level's length."""
    windows = sliding_window_view(logs, 2 * SHORTEST - 1)
    usual = np.pad(np.median(windows, axis=1), SHORTEST - 1, mode="edge")
    return np.asarray(np.clip(logs, usual - reach, usual + reach))


def _lasts(before: np.ndarray, after: np.ndarray) -> bool:
    """Whether both levels have enough runs in a row on their own side of the change."""
    middle = (np.median(before) + np.median(after)) / 2
    sides = ((level > middle) == (np.median(level) > middle) for level in (before, after))
    return all(sliding_window_view(side, SHORTEST).all(axis=1).any() for side in sides)


def _strengths(levels: list[np.ndarray]) -> np.ndarray:
    """The size of each change over the least that is significant anywhere in the series."""
    residuals = np.concatenate([level - level.mean() for level in levels])
    runs, squares = len(residuals), float(residuals @ residuals)
    freedom = runs - len(levels)
    # Where a machine has slow days, neighbouring runs are worth fewer independent ones.
    alike = float(residuals[1:] @ residuals[:-1]) / (squares or 1) + _HIDDEN * len(levels) / runs
    alike = min(max(alike, 0), 0.9)
    variance = squares / freedom * (1 + alike) / (1 - alike)
    strengths = []
    for before, after in pairwise(levels):
        error = math.sqrt(variance * (1 / len(before) + 1 / len(after)))
        least = Estimate(1, error, freedom + 1).half_width(_RISK / runs)
        strengths.append(abs(after.mean() - before.mean()) / max(least, LEAST_DRIFT))
    return np.array(strengths)
