"""Whether sustained trials bear out the short ones. docs/method.md gives the reasoning.

Short turns never meet a rare stall, and their pauses let buffers fill and chips cool. Any number of
them can agree on a wrong figure, so once sustained trials contradict them they are dropped.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance

from numabench.analysis.samples import Pair, Sample
from numabench.analysis.stats.intervals import Estimate, StalledEstimate, mean_of, ratio_of_means
from numabench.store.records import Header

ASSURED_SHARE = 1 / 20
"""A sustained trial gets at least this share of the budget, unless it has had its steps by then."""
_RISK = 0.002
"""The chance that noise alone contradicts the short trials. It is small beside the run's own 5%."""
_LEAST_DRIFT = 0.05
"""A busy CPU's speed is taken to wander by this much at least, as it does on cloud machines."""
_CPU_TIME_ERROR = 0.1
"""How far CPU time can be off, since it includes spinning threads."""
_IDLE_CPUS = 0.02
"""The CPUs that a sleeping step can seem to use, through the cost of waking and timing it."""
_FEWEST_ROUNDS = 4
"""The fewest rounds that an interval assumes. With fewer, Student's t would excuse any gap."""


@dataclass(frozen=True)
class Confirmation:
    """What the sustained trials of a variant and its baseline have shown."""

    rounds: int
    speedup: Estimate
    short_speedup: float | None
    """The speed-up in the short trials, if there were any."""
    agrees: bool | None
    """Whether both kinds of trial agree; `None` while drift may explain a changed verdict."""
    misled: frozenset[str] = frozenset()
    """The sides whose own short trials were wrong, if the two kinds do not agree."""
    is_close: bool = False
    """Whether the sustained figure is so near another verdict that a further round is due."""
    may_be_drift: bool = False
    """Whether a single pair, with no stall or wait to explain it, has raised its speed-up."""


@dataclass(frozen=True)
class _Figure:
    """One ratio to the baseline, as the two kinds of trial give it. More than 1 is better."""

    short: float
    sustained: float
    error: float
    """The standard error of the gap between them, on a log scale."""
    par: float | None
    """The ratio at which the verdict changes, if this figure decides it."""

    @property
    def gap(self) -> float:
        return abs(math.log(self.sustained / self.short))

    def lead(self, ratio: float) -> float:
        """How far a ratio is from changing the verdict of the short trials."""
        assert self.par
        return math.log(ratio / self.par) * (1 if self.short >= self.par else -1)


def confirm(short: list[Pair], sustained: list[Pair], header: Header) -> Confirmation:
    """Compare a variant's sustained pairs with its short ones."""
    threshold, rounds = header.measure.threshold, len(sustained)
    if any(pair.stalled for pair in sustained):  # A short trial that met one would hide the gap.
        short = [pair for pair in short if not pair.stalled] or short
    own, baseline = sustained[0].own.trial.variant, sustained[0].baseline.trial.variant
    if not short:
        speedup = _sustained_speedup([], sustained, threshold)
        return Confirmation(rounds, speedup, None, False, frozenset({own}))

    sides = {
        own: ([pair.own for pair in short], [pair.own for pair in sustained]),
        baseline: ([pair.baseline for pair in short], [pair.baseline for pair in sustained]),
    }
    least_gap, expected = math.log1p(threshold), _speedup(short).value
    if misled := {name for name, side in sides.items() if _waits_more(*side, least_gap)}:
        speedup = _sustained_speedup([], sustained, threshold)  # Their scatter was the buffer's.
        return Confirmation(rounds, speedup, expected, False, frozenset(misled))

    speedup = _sustained_speedup(short, sustained, threshold)
    moved = [one for one in _figures(short, sustained, speedup, header) if one.gap > least_gap]
    if any(one.gap > Estimate(1, one.error, speedup.rounds).half_width(_RISK) for one in moved):
        cause = max(sides, key=lambda name: abs(_shift(*sides[name])))
        may_be_drift = rounds == 1 and speedup.value > expected and not sustained[0].stalled
        return Confirmation(
            rounds, speedup, expected, False, frozenset({cause}), may_be_drift=may_be_drift
        )

    def is_in_doubt(figure: _Figure) -> bool:
        """Whether sustained trials contradict a figure. A gain must show again; a tie may drift."""
        claims_gain = not header.check and math.log(figure.short) > least_gap
        return figure.lead(figure.sustained) < 0 and (claims_gain or figure.gap > figure.error)

    deciding = [one for one in moved if one.par]
    is_close = any(
        one.lead(one.sustained) < min(one.lead(one.short), one.error) for one in deciding
    )
    agrees = None if any(map(is_in_doubt, deciding)) else True
    return Confirmation(rounds, speedup, expected, agrees, is_close=is_close)


def _figures(
    short: list[Pair], sustained: list[Pair], speedup: Estimate, header: Header
) -> list[_Figure]:
    """The speed-up, and the percentile that the goal optimises or the gate limits, if any."""
    threshold, gate, expected = header.measure.threshold, header.gate, _speedup(short)
    pars = {header.goal.optimize: 1.0}
    if header.check:
        pars = {"throughput": 1 - gate.throughput} | (
            {"p99": 1 / (1 + gate.p99)} if gate.p99 else {}
        )
    error = math.hypot(speedup.error, expected.error if len(short) > 1 else threshold)
    figures = [_Figure(expected.value, speedup.value, error, pars.pop("throughput", None))]
    for key, par in pars.items():
        before, after = _log_ratios(short, key), _log_ratios(sustained, key)
        of_trials = variance(before) if len(before) > 1 else threshold**2
        error = math.sqrt(of_trials / len(before) + of_trials / len(after) + speedup.error**2)
        figures.append(_Figure(math.exp(fmean(before)), math.exp(fmean(after)), error, par))
    return figures


def _log_ratios(pairs: Sequence[Pair], key: str) -> list[float]:
    return [math.log(p.baseline.percentiles_s[key] / p.own.percentiles_s[key]) for p in pairs]


def _sustained_speedup(short: list[Pair], sustained: list[Pair], threshold: float) -> Estimate:
    """The sustained speed-up. The short pairs give the noise, so one pair has an interval."""
    own, count = _speedup(sustained), len(sustained)
    stalls = sum(len(p.own.stalls_s) + len(p.baseline.stalls_s) for p in sustained)
    stalled = any(pair.stalled for pair in sustained)
    if count >= _FEWEST_ROUNDS and not stalled:
        return own
    of_turns = 0 if stalled else fmean(map(_turn_variance, sustained))
    error = math.sqrt((_process_variance(short, threshold) + of_turns) / count)
    rounds = max(len(short) + count, _FEWEST_ROUNDS)
    drift = math.sqrt(_drift_variance(short, sustained) / count)
    found = Estimate(own.value, error, rounds).widened(drift)
    if stalled:
        unstalled = fmean(p.speedup * _stretch(p.own) / _stretch(p.baseline) for p in sustained)
        return StalledEstimate(own.value, found.error, found.rounds, None, unstalled, stalls)
    return (
        Estimate(own.value, own.error, rounds) if count > 1 and own.error > found.error else found
    )


def _process_variance(short: list[Pair], threshold: float) -> float:
    """The variance of the log speed-up between rounds, less what their turns explain."""
    if len(short) < 2:
        return threshold**2  # Nothing shows how processes differ, so that much is assumed.
    of_rounds = _speedup(short).error ** 2 * len(short)
    return max(0, of_rounds - fmean(pair.turn_variance or 0 for pair in short))


def _drift_variance(short: list[Pair], sustained: list[Pair]) -> float:
    """What the machine adds to the log ratio of two trials that run one after the other.

    In turns, both sides rise and fall together, so their covariance between rounds is the drift.
    """
    least = sum(
        (_LEAST_DRIFT * s.busy_share) ** 2 for s in (sustained[0].own, sustained[0].baseline)
    )
    if len(short) < 2:
        return least
    baseline, own = ([math.log(pair.item_s[side]) for pair in short] for side in (0, 1))
    of_ratio = variance([math.log(pair.speedup) for pair in short])
    return max(least, variance(baseline) + variance(own) - of_ratio)


def _waits_more(short: list[Sample], sustained: list[Sample], least_gap: float) -> bool:
    """Whether every sustained trial of one side lost more time than its CPU time accounts for.

    A slower machine lengthens CPU time and wall time alike, so drift does not look like this.
    """
    busy_share = fmean(sample.busy_share for sample in short)
    usual_cpus = _IDLE_CPUS + fmean(sample.trial.cpus_in_step for sample in short)

    def lost(sample: Sample) -> float:
        shift = _shift(short, [sample])
        cpu_shift = shift + math.log((_IDLE_CPUS + sample.trial.cpus_in_step) / usual_cpus)
        return shift - busy_share * cpu_shift

    scatter = math.sqrt(variance(list(map(lost, short)))) if len(short) > 1 else least_gap
    chance = Estimate(1, scatter, max(len(short), _FEWEST_ROUNDS)).half_width(10 * _RISK)
    margin = max(least_gap, _CPU_TIME_ERROR * busy_share) + chance
    return min(map(lost, sustained)) > margin and _shift(short, sustained) > least_gap


def _shift(short: list[Sample], sustained: list[Sample]) -> float:
    """How much longer one side took in its sustained trials, on a log scale."""
    return math.log(fmean(s.item_s for s in sustained) / fmean(s.item_s for s in short))


def _speedup(pairs: list[Pair]) -> Estimate:
    return ratio_of_means(*zip(*(pair.item_s for pair in pairs), strict=True))


def _stretch(sample: Sample) -> float:
    """How many times as long a trial's steps took as they would have without the stalls."""
    return 1 / (1 - min(sum(sample.stalls_s) / sample.timed_s, 0.999))


def _turn_variance(pair: Pair) -> float:
    sides = (sample.turn_step_s for sample in (pair.baseline, pair.own))
    return sum(mean_of(list(turns)).error ** 2 for turns in sides if len(turns) > 1)
