"""Why a variant is not shown to meet the goal's limits, with the interval that decided."""

import math
from collections.abc import Mapping

from numabench.analysis.stats.intervals import Interval

Intervals = Mapping[str, Interval]
_NAMES = {"p50_ms": ("p50", "ms"), "p99_ms": ("p99", "ms"), "peak_rss_mib": ("peak memory", "MiB")}


def excess(intervals: Intervals, limits: Mapping[str, float]) -> float:
    """The worst of these figures, as a share of the limit on it."""
    shares = (
        intervals[k].value / limit if k in intervals else math.inf for k, limit in limits.items()
    )
    return max(shares, default=0)


def shortfall(intervals: Intervals, limits: Mapping[str, float]) -> str:
    unmet = {key: limit for key, limit in limits.items() if not _is_met(intervals.get(key), limit)}
    key = max(unmet or limits, key=lambda key: excess(intervals, {key: limits[key]}))
    (name, unit), found = _NAMES[key], intervals.get(key)
    limit = f"the limit of {limits[key]:g} {unit}"
    if found is None:
        return f"it ran too few steps to show a {name} within {limit}"
    figure = f"its {name} is {_round(found.value)} {unit}"
    if found.low is None or found.high is None:
        return f"{figure}, but from too few rounds to show that it stays within {limit}"
    interval = f"{_round(found.low)}–{_round(found.high)}"
    if found.low > limits[key]:
        return f"{figure} ({interval}), which is over {limit}"
    return f"{figure}, but its interval of {interval} {unit} reaches over {limit}"


def _is_met(found: Interval | None, limit: float) -> bool:
    return found is not None and found.high is not None and found.high <= limit


def _round(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"
