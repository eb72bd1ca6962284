"""Time and memory that keep growing, judged over all of a variant's trials."""

from collections.abc import Sequence
from statistics import fmean, median

import numpy as np

from numabench.analysis.evidence import Evidence
from numabench.analysis.samples import Pair, Sample
from numabench.analysis.stats.intervals import mean_of

_RISK = 0.01
_LEAST_TURNS = 6
_SLOWING_IN_ALL, _SLOWING_IN_ONE = 1.05, 1.25
"""The machine drifts too, so one trial alone has to show more than all of them together."""
_GROWTH_MIB, _GROWTH_SHARE, _LEAST_GROWTH_MIB = 8, 0.02, 1


def slowing(samples: Sequence[Sample]) -> float | None:
    """By what factor its steps lengthen within a trial, if they do."""
    return _rise([sample.turn_step_s for sample in samples])


def slowing_beside_baseline(evidence: Evidence, name: str) -> float | None:
    """The same, if its baseline's steps did not lengthen as much in the same turns."""
    beside = _rise([_turn_ratios(pair) for pair in evidence.pairs.get(name, [])])
    return slowing(evidence.samples[name]) if beside else None


def _turn_ratios(pair: Pair) -> np.ndarray:
    own, baseline = pair.own.turn_step_s, pair.baseline.turn_step_s
    shared = min(len(own), len(baseline))
    ratios: np.ndarray = own[-shared:] / baseline[-shared:]
    return ratios


def _rise(trials: Sequence[np.ndarray]) -> float | None:
    trials = [turns for turns in trials if len(turns) >= _LEAST_TURNS]
    if not trials:
        return None
    first, middle, last = map(median, _thirds(max(trials, key=len).tolist()))
    if last / first > _SLOWING_IN_ONE and min(middle - first, last - middle) > (last - first) / 5:
        return last / first
    thirds = [_thirds(turns.tolist()) for turns in trials]
    rise = mean_of([median(end) / median(start) for start, _, end in thirds]).interval(_RISK)
    return rise.value if rise.value > _SLOWING_IN_ALL and (rise.low or 0) > 1 else None


def _thirds(values: list[float]) -> tuple[list[float], list[float], list[float]]:
    third = len(values) // 3
    return values[:third], values[third:-third], values[-third:]


def memory_growth_mib(samples: Sequence[Sample]) -> float | None:
    """The most that one trial grew by, if the longest kept growing, or nearly all of them did."""
    trials = [s.trial.instances[0].rss_mib[s.trial.steady_from :] for s in samples]
    trials = [sizes for sizes in trials if len(sizes) >= 3]
    if not trials:
        return None
    least_mib = max(_GROWTH_MIB, _GROWTH_SHARE * trials[0][0])
    growths = list(map(_steady_growth_mib, trials))
    in_longest = _steady_growth_mib(max(trials, key=len)) > least_mib
    in_most = fmean(growth >= _LEAST_GROWTH_MIB for growth in growths) >= 0.75
    if in_longest or (in_most and sum(growths) > least_mib):
        return max(max(sizes) - sizes[0] for sizes in trials)
    return None


def _steady_growth_mib(sizes: list[float]) -> float:
    """Twice the growth of the half that grew less, so that a single jump counts for nothing."""
    first, middle, last = map(min, _thirds(sizes))
    return 2 * min(middle - first, last - middle)
