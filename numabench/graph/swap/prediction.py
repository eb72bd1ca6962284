"""What swapping is predicted to gain. Nothing here is measured."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

from numabench.graph.swap.liveness import Usage, predict_usage
from numabench.graph.swap.options import Options
from numabench.graph.swap.step import Step
from numabench.graph.swap.thrift import swap_step

_MIB = 2**20
_USABLE = 0.9
"""The share of a card that tensors can use. The rest is the CUDA context and allocator gaps."""
_MOST_BATCH = 2**24


@dataclass(frozen=True)
class Prediction:
    batch: int
    unswapped_peak_mib: float
    swapped_peak_mib: float
    host_peak_mib: float
    moved_mib: float
    """What is copied in one step. Like the three peaks, it is predicted for `batch`."""
    card_gib: float
    unswapped_max_batch: int | None
    swapped_max_batch: int | None
    """The largest batch that fits: 0 if none does, `None` if it cannot vary or has no limit."""


def predict(step: Step, prime: int | None, batch: int, options: Options) -> Prediction:
    """Predict the gain of a step that was traced at the batch `prime`, or is fixed at `batch`."""

    def at(size: int) -> Step:
        return step.rescaled(prime, size) if prime else step

    @cache
    def plain(size: int) -> Usage:
        return predict_usage(at(size))

    @cache
    def swapped(size: int) -> Usage:
        return predict_usage(swap_step(at(size), options))

    room = int(options.card_gib * 2**30 * _USABLE)
    return Prediction(
        batch,
        unswapped_peak_mib=plain(batch).peak / _MIB,
        swapped_peak_mib=swapped(batch).peak / _MIB,
        host_peak_mib=swapped(batch).host_peak / _MIB,
        moved_mib=swapped(batch).moved / _MIB,
        card_gib=options.card_gib,
        unswapped_max_batch=largest_batch(lambda n: plain(n).peak, room) if prime else None,
        swapped_max_batch=largest_batch(lambda n: swapped(n).peak, room) if prime else None,
    )


def largest_batch(peak: Callable[[int], int], room: int) -> int | None:
    """The largest batch whose peak fits into `room`, or `None` if every batch does."""
    if peak(1) > room:
        return 0
    if peak(_MOST_BATCH) <= room:
        return None
    fits, fails, halve = 1, _MOST_BATCH, False
    while fails - fits > 1:
        # The peak is nearly a straight line. Where it is not, every other guess halves the range.
        along = (room - peak(fits)) * (fails - fits) // (peak(fails) - peak(fits))
        guess = min(2 * fits, (fits + fails) // 2) if halve else fits + max(1, along)
        fits, fails = (guess, fails) if peak(guess) <= room else (fits, guess)
        halve = not halve
    return fits
