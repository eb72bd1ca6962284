"""Finding the steady state in the median step times of a trial's turns.

Medians, because a stall is part of the steady state and must not be taken for warm-up.
"""

from collections.abc import Sequence
from statistics import median

from numabench.store.records import WAITING_SHARE

_LEAST_TURNS = 4
_LEAST_EXCESS = 0.15


def steady_from(levels: Sequence[float]) -> int:
    """The first turn after a slow beginning, if that stands clear of the noise at the end."""
    if len(levels) < _LEAST_TURNS:
        return 0
    tail = levels[-max(3, len(levels) // 4) :]
    level = median(tail)
    excess = max(_LEAST_EXCESS, 4 * median(abs(value / level - 1) for value in tail))
    if levels[0] <= level * (1 + excess):
        return 0
    return next(turn for turn, value in enumerate(levels) if value <= level * (1 + excess / 2))


def drained_from(waits_s: Sequence[float], steps_s: Sequence[float]) -> int | None:
    """The first turn after a pipeline that cannot keep up has used up the batches in its buffer.

    Both lists hold a mean for each turn. The result is `None` unless the last turns all waited.
    """
    tail = slice(-max(2, len(waits_s) // 4), None)
    if len(waits_s) < 2 or not all(map(is_waiting, waits_s[tail], steps_s[tail])):
        return None
    level_s = median(waits_s[tail])
    # The turn in which the waiting began still had some of its batches for free.
    first = next(turn for turn, wait_s in enumerate(waits_s) if wait_s >= level_s / 2)
    return min(first + 1, len(waits_s) - 1)


def is_waiting(waited_s: float, step_s: float) -> bool:
    return waited_s > WAITING_SHARE * step_s
