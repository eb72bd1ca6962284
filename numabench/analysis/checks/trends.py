"""Time and memory that keep changing within a trial, so that no one figure describes them."""

import math
from collections.abc import Sequence
from statistics import fmean, median

import numpy as np

from numabench.analysis.evidence import Evidence, ended_in_first_epoch
from numabench.analysis.samples import Pair, Sample
from numabench.analysis.stats.intervals import FEWEST_ROUNDS, Estimate, mean_of

_RISK = 0.001
"""Each test's chance of a false alarm. It is repeated for each variant and after each round."""
_LEAST_TURNS = 6
_CHANGE_IN_ALL, _CHANGE_IN_ONE = 0.05, 0.25
"""The least change in all trials together, and in one alone, which drift may also move."""
_GROWTH_MIB, _GROWTH_SHARE, _LEAST_GROWTH_MIB = 8, 0.02, 1
_NEARLY_ALL = 0.75
_FASTER_GROWTH = 3
"""How many times as fast as its baseline's a variant's memory must grow to be a fault."""
GROWTH_ADVICE = (
    "look for results that are kept from step to step, or for a buffer of input that is still "
    "filling"
)


def pace_change(samples: Sequence[Sample]) -> float:
    """The factor by which steps lengthen within a trial, or 1 if they hold their pace."""
    samples = _longest_lived(samples)
    busy_share = max((sample.busy_share for sample in samples), default=0)
    return _change([sample.turn_step_s for sample in samples], busy_share)


def slowing_message(evidence: Evidence, name: str) -> str | None:
    """Say so if a variant's steps lengthen within a trial, and its baseline's do not."""
    samples, pairs = _witnesses(evidence, name), evidence.pairs.get(name)
    if not pairs or (rise := pace_change(samples)) <= 1:
        return None
    if any(sample.confirming for sample in samples):
        of_baseline = pace_change(evidence.samples[evidence.run.variants[name].baseline])
        beside_baseline = rise / of_baseline > 1 + _CHANGE_IN_ONE
    else:
        beside_baseline = _change(list(map(_turn_ratios, pairs)), busy_share=0) > 1
    if not beside_baseline:
        return None
    return (
        f"its steps get {rise - 1:.0%} slower within a trial while its baseline's do not, so its "
        "speed depends on how long it runs"
    )


def warming_message(evidence: Evidence, name: str) -> str | None:
    """Say so if even its longest trials ended before their steps had settled."""
    cut_short = [ended_in_first_epoch(sample.trial) for sample in evidence.samples[name]]
    if any(cut_short):
        which = "no trial" if all(cut_short) else "not every trial"
        return (
            f"{which} got past its first epoch, in which its cache() is still filling; raise "
            "'measure.budget' or 'measure.timeout', or measure on less data"
        )
    samples = _witnesses(evidence, name)
    # Drift can pass for a long warm-up in one trial, but hardly in each of several.
    never_settled = len(samples) >= FEWEST_ROUNDS and not any(s.trial.settled for s in samples)
    if never_settled or pace_change(samples) < 1 / (1 + _CHANGE_IN_ONE):
        return (
            "its steps never settled: they kept getting faster; measure for longer with "
            "--set measure.min_time=30s"
        )
    return None


def _witnesses(evidence: Evidence, name: str) -> Sequence[Sample]:
    """The trials that can bar a variant. Short ones cannot while a confirming one may come."""
    samples = _longest_lived(evidence.samples[name])
    may_come = evidence.run.confirms and not evidence.run.ended
    return [sample for sample in samples if sample.confirming or not may_come]


def _longest_lived(samples: Sequence[Sample]) -> Sequence[Sample]:
    """The confirming trials if there are any, since they show whether a trend goes on."""
    return [sample for sample in samples if sample.confirming] or samples


def _turn_ratios(pair: Pair) -> np.ndarray:
    own, baseline = pair.own.turn_step_s, pair.baseline.turn_step_s
    shared = min(len(own), len(baseline))
    ratios: np.ndarray = own[-shared:] / baseline[-shared:]
    return ratios


def _change(trials: Sequence[np.ndarray], busy_share: float) -> float:
    """The last third's level over the first third's, if that is more than chance explains."""
    thirds = [_thirds(turns.tolist()) for turns in trials if len(turns) >= _LEAST_TURNS]
    if not thirds:
        return 1
    in_all = mean_of([median(end) / median(start) for start, _, end in thirds])
    if abs(math.log(in_all.value)) > max(math.log1p(_CHANGE_IN_ALL), in_all.half_width(_RISK)):
        return in_all.value
    # Where there are a few long trials, each of them has to show it. Drift changes only the time
    # that a step spends computing.
    least = math.log1p(_CHANGE_IN_ONE) * (1 + busy_share)
    sign = math.copysign(1, math.log(in_all.value))
    return in_all.value if all(sign * _steady_change(*one) > least for one in thirds) else 1


def _steady_change(start: list[float], middle: list[float], end: list[float]) -> float:
    """The log change from start to end; 0 for a single jump, or one within the scatter."""
    first, second, last = (math.log(median(part)) for part in (start, middle, end))
    change = last - first
    error = math.sqrt(sum(np.var(np.log(part), ddof=1) / len(part) for part in (start, end)))
    if abs(change) <= Estimate(1, error, 2 * len(start) - 1).half_width(_RISK):
        return 0
    return change if min((second - first) / change, (last - second) / change) > 1 / 5 else 0


def _thirds(values: list[float]) -> tuple[list[float], list[float], list[float]]:
    third = len(values) // 3
    return values[:third], values[third:-third], values[-third:]


def growth_message(evidence: Evidence, name: str) -> str | None:
    """Say so if memory grows while the baseline's does not, or while memory has a limit."""
    samples, run = _witnesses(evidence, name), evidence.run
    if not (growth_mib := memory_growth_mib(samples)):
        return None
    if run.header.goal.limits.peak_rss_mib:
        beside = "so it is not shown to keep its limit"
    elif _grows_alone(evidence, name) and _grows_repeatedly(evidence.all_pairs[name]):
        beside = "while its baseline's did not"
    else:
        return None
    return (
        f"its memory kept growing, by up to {growth_mib:.0f} MiB in a trial, {beside}; "
        f"{GROWTH_ADVICE}"
    )


def has_grown_once(evidence: Evidence, name: str) -> bool:
    """Whether memory grew in the only confirming trial, so a second must show if it leaks."""
    pairs = evidence.all_pairs.get(name, [])
    is_single = sum(pair.own.confirming for pair in pairs) == 1
    return is_single and _grows_alone(evidence, name) and not _grows_repeatedly(pairs)


def _grows_alone(evidence: Evidence, name: str) -> bool:
    sides = (name, evidence.run.variants[name].baseline)
    own, of_baseline = (_longest_lived(evidence.samples[side]) for side in sides)
    if not evidence.all_pairs.get(name) or not memory_growth_mib(own):
        return False
    return _mib_per_step(own) > _FASTER_GROWTH * _mib_per_step(of_baseline)


def _grows_repeatedly(pairs: list[Pair]) -> bool:
    """Whether the growth shows in more than one trial. An allocator grows by fits and starts."""
    confirming = [pair.own for pair in pairs if pair.own.confirming]
    if len(confirming) > 1:
        return all(memory_growth_mib([sample]) for sample in confirming)
    ahead = [_mib_per_step([pair.own]) > _mib_per_step([pair.baseline]) for pair in pairs]
    return len(ahead) > 1 and fmean(ahead) >= _NEARLY_ALL


def _mib_per_step(samples: Sequence[Sample]) -> float:
    growth_mib = sum(max(0, _sizes_mib(sample)[-1] - _sizes_mib(sample)[0]) for sample in samples)
    return growth_mib / sum(sample.steps for sample in samples)


def _sizes_mib(sample: Sample) -> list[float]:
    return sample.trial.instances[0].rss_mib[sample.trial.steady_from :] or [0]


def memory_growth_mib(samples: Sequence[Sample]) -> float | None:
    """The most that one trial grew by, if the longest kept growing, or nearly all of them did."""
    trials = [sizes for sizes in map(_sizes_mib, _longest_lived(samples)) if len(sizes) >= 3]
    if not trials:
        return None
    least_mib = max(_GROWTH_MIB, _GROWTH_SHARE * trials[0][0])
    growths = list(map(_steady_growth_mib, trials))
    in_longest = _steady_growth_mib(max(trials, key=len)) > least_mib
    in_most = fmean(growth >= _LEAST_GROWTH_MIB for growth in growths) >= _NEARLY_ALL
    if in_longest or (in_most and sum(growths) > least_mib):
        return max(max(sizes) - sizes[0] for sizes in trials)
    return None


def _steady_growth_mib(sizes: list[float]) -> float:
    """Twice the growth of the half that grew less, so that a single jump counts for nothing."""
    first, middle, last = map(min, _thirds(sizes))
    return 2 * min(middle - first, last - middle)
