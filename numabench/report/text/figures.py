"""Numbers, intervals and ratios as text."""

import math

from numabench.analysis.stats.intervals import Interval

UNKNOWN = "–"
_VAGUE_SPAN = 10


def number(value: float | None) -> str:
    """Show three significant digits, or all those before the point."""
    if value is None:
        return UNKNOWN
    magnitude = math.floor(math.log10(float(f"{value:.3g}"))) if value > 0 else 2
    return f"{value:.{max(0, 2 - magnitude)}f}"


def _is_vague(interval: Interval) -> bool:
    """Whether its bounds are too far apart to be worth reading, as those of two rounds can be."""
    return (interval.high or 0) > _VAGUE_SPAN * (interval.low or 0)


def figure(interval: Interval) -> str:
    if interval.low is None or interval.high is None:
        return number(interval.value)
    if _is_vague(interval):
        return f"{number(interval.value)} (too few rounds)"
    return f"{number(interval.value)} ({number(interval.low)}–{number(interval.high)})"


def ratio(interval: Interval) -> str:
    if interval.low is None or interval.high is None:
        return f"{interval.value:.2f} (no interval)"
    if interval.low < 1 < interval.high and _is_vague(interval):
        return f"{interval.value:.2f} (too few rounds)"
    digits = 3 if interval.high - interval.low < 0.02 else 2
    return f"{interval.value:.{digits}f} ({interval.low:.{digits}f}–{interval.high:.{digits}f})"


def times(interval: Interval) -> str:
    """A ratio for a sentence, as in 1.41× (1.36–1.46)."""
    return ratio(interval).replace(" (", "× (")
