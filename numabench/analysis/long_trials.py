"""Whether a long trial bears out the short ones. docs/method.md gives the reasoning.

A short trial never meets a stall that comes on every 200th step, so any number of them can agree on
a wrong figure. If a long trial shows that, they are not averaged with it, but dropped.
"""

import math
from dataclasses import dataclass
from statistics import fmean

from numabench.analysis.samples import Pair, Sample
from numabench.analysis.stats.intervals import Estimate, StalledEstimate, mean_of, ratio_of_means

_RISK = 0.01


@dataclass(frozen=True)
class Contradiction:
    short: Estimate
    """The speed-up that the short trials gave."""
    process_variance: float
    """The variance of its logarithm between rounds, less what their turns explain."""
    cause: str
    """The variant or its baseline, whichever was further from its own short trials."""

    def speedup(self, long_pairs: list[Pair]) -> Estimate:
        """One long round gives an interval, since the short ones showed how processes differ."""
        own = _speedup(long_pairs)
        of_turns = fmean(map(_turn_variance, long_pairs)) / own.rounds
        of_processes = self.process_variance / own.rounds
        rounds = self.short.rounds + own.rounds
        if any(pair.own.stalled or pair.baseline.stalled for pair in long_pairs):
            unstalled = fmean(
                p.speedup * _stretch(p.own) / _stretch(p.baseline) for p in long_pairs
            )
            stalls = sum(len(p.own.stalls_s) + len(p.baseline.stalls_s) for p in long_pairs)
            error = math.sqrt(of_processes)
            return StalledEstimate(own.value, error, rounds, None, unstalled, stalls)
        error = max(math.sqrt(of_processes + of_turns), own.error if own.rounds > 1 else 0)
        return Estimate(own.value, error, rounds)


def find_contradiction(short: list[Pair], long: Pair, threshold: float) -> Contradiction | None:
    """The long pair must be off by more than the threshold, and by more than chance explains."""
    if not short:
        return None
    # A short trial that happened on a stall would hide the gap in its scatter.
    if long.own.stalled or long.baseline.stalled:
        short = [p for p in short if not p.own.stalled and not p.baseline.stalled] or short
    expected, gap = _speedup(short), abs(math.log(long.speedup / _speedup(short).value))
    of_turns = fmean(pair.turn_variance or 0 for pair in short)
    # A single round says nothing of processes, so they are taken to differ by the threshold.
    of_rounds = expected.error**2 * len(short) if len(short) > 1 else of_turns + threshold**2
    of_processes = max(0, of_rounds - of_turns)
    length_ratio = fmean(pair.own.steps for pair in short) / long.own.steps
    variance = of_rounds / len(short) + of_processes + of_turns * length_ratio
    chance = Estimate(1, math.sqrt(variance), max(len(short), 4)).half_width(_RISK)
    if gap <= max(math.log1p(threshold), chance):
        return None
    own_shift = _shift([pair.own for pair in short], long.own)
    baseline_shift = _shift([pair.baseline for pair in short], long.baseline)
    cause = long.own if own_shift > baseline_shift else long.baseline
    return Contradiction(expected, of_processes, cause.trial.variant)


def _speedup(pairs: list[Pair]) -> Estimate:
    return ratio_of_means(*zip(*(pair.item_s for pair in pairs), strict=True))


def _stretch(sample: Sample) -> float:
    """How many times as long its steps took as they would have without the stalls."""
    return 1 / (1 - min(sum(sample.stalls_s) / (sample.steps * max(sample.step_s)), 0.999))


def _shift(short: list[Sample], long: Sample) -> float:
    return abs(math.log(long.item_s / fmean(sample.item_s for sample in short)))


def _turn_variance(pair: Pair) -> float:
    if pair.turn_variance is not None:
        return pair.turn_variance
    sides = (sample.turn_step_s for sample in (pair.baseline, pair.own))
    return sum(mean_of(list(turns)).error ** 2 for turns in sides if len(turns) > 1)
