"""Intervals over rounds, and the verdicts that they support. docs/method.md gives the reasoning."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaincinv, stdtrit

RISK = 0.05
FIRST_LOOK = 4
"""The round after which a lone variant may first be stopped. Three agree by luck too often."""
FEWEST_ROUNDS = 3
"""The fewest rounds that give a useful interval."""
_FREEDOM_TO_LOOK = 6
_END_SHARE, _LOOKS_SHARE, _EXTENSIONS_SHARE = 1 / 2, 1 / 3, 1 / 6
_MOST_OWN_RISK, _OWN_RISK_FACTOR = 0.02, 12
_WIDEST_LOG = math.log(1000)

Verdict = Literal["faster", "slower", "same", "unclear"]


@dataclass(frozen=True)
class Interval:
    """A value with its confidence bounds, which are `None` if there are too few rounds."""

    value: float
    low: float | None = None
    high: float | None = None


@dataclass(frozen=True)
class Pooled:
    """An estimate's error and degrees of freedom, given what other variants have shown."""

    error: float
    freedom: float


@dataclass(frozen=True)
class Estimate:
    """A positive figure from `rounds` independent samples; `error` is that of its logarithm."""

    value: float
    error: float
    rounds: int
    pooled: Pooled | None = None

    def inverse(self) -> "Estimate":
        return replace(self, value=1 / self.value)

    def widened(self, error: float) -> "Estimate":
        """The estimate with a further, assumed error, which costs no degrees of freedom."""
        if not error or self.rounds < 2:
            return self
        total = math.hypot(self.error, error)
        freedom = (self.rounds - 1) * (total / max(self.error, total / 10)) ** 4  # Satterthwaite's.
        return Estimate(self.value, total, int(freedom) + 1)

    def half_width(self, risk: float) -> float:
        if self.rounds < 2:
            return math.inf
        if self.pooled is None:
            return _t_multiplier(self.rounds - 1, risk) * self.error
        # A few rounds can hide that a variant is noisier than the pool, so its own still count.
        own_risk = max(risk, min(_MOST_OWN_RISK, _OWN_RISK_FACTOR * risk))
        return max(
            _t_multiplier(self.pooled.freedom, risk) * self.pooled.error,
            _t_multiplier(self.rounds - 1, own_risk) * self.error,
        )

    def interval(self, risk: float) -> Interval:
        half = self.half_width(risk)
        if half > _WIDEST_LOG:
            return Interval(self.value)
        return Interval(self.value, self.value * math.exp(-half), self.value * math.exp(half))


@dataclass(frozen=True)
class StalledEstimate(Estimate):
    """A ratio that a few stalls have moved from `unstalled`. Their rate has a Poisson interval."""

    unstalled: float = 1
    stalls: int = 1

    def inverse(self) -> "StalledEstimate":
        return replace(self, value=1 / self.value, unstalled=1 / self.unstalled)

    def interval(self, risk: float) -> Interval:
        if self.value < self.unstalled:  # Stalls add time, so the bounds are found in time.
            time = self.inverse().interval(risk)
            return Interval(self.value, time.high and 1 / time.high, time.low and 1 / time.low)
        fewest = float(gammaincinv(self.stalls, risk / 2))
        most = float(gammaincinv(self.stalls + 1, 1 - risk / 2))
        each, rest = (self.value - self.unstalled) / self.stalls, self.half_width(risk)
        below, above = (
            math.hypot(math.log((self.unstalled + count * each) / self.value), rest)
            for count in (fewest, most)
        )
        return Interval(self.value, self.value * math.exp(-below), self.value * math.exp(above))


@dataclass(frozen=True)
class QueuedEstimate(Estimate):
    """A percentile of a queue, whose interval also covers that of a replay of the same steps.

    Slow requests come in rare bursts. Short trials mostly miss those, and all come out too low.
    """

    replayed: Estimate = Estimate(1, math.inf, 0)

    @classmethod
    def of(cls, measured: Estimate, replayed: Sequence[float]) -> "QueuedEstimate":
        """Combine a measured percentile with the replayed one of each trial."""
        typical = pooled_figure(geometric_mean(replayed), replayed)
        return cls(measured.value, measured.error, measured.rounds, None, typical)

    def inverse(self) -> "QueuedEstimate":
        return replace(self, value=1 / self.value, replayed=self.replayed.inverse())

    def interval(self, risk: float) -> Interval:
        own, other = super().interval(risk), self.replayed.interval(risk)
        if not (own.low and own.high and other.low and other.high):
            return Interval(self.value)
        return Interval(self.value, min(own.low, other.low), max(own.high, other.high))


@dataclass(frozen=True)
class Risk:
    """How the run's 5% chance of any wrong interval is shared out."""

    comparisons: int
    fixed_rounds: bool = False
    extensions: int = 0
    """How often `--more` has added to the run. Each time is one more chance to be wrong."""

    @property
    def first_look(self) -> int:
        """The round after which a variant may first be stopped; sooner where many share noise."""
        rounds = 1 + math.ceil(_FREEDOM_TO_LOOK / max(self.comparisons, 1))
        return min(max(rounds, FEWEST_ROUNDS), FIRST_LOOK)

    def at_end(self) -> float:
        """The risk for a variant that was measured until the rounds or the budget ran out."""
        if self.extensions:
            return self._each * _EXTENSIONS_SHARE / (self.extensions * (self.extensions + 1))
        return self._each if self.fixed_rounds else self._each * _END_SHARE

    def at_look(self, rounds: int) -> float:
        """The risk for stopping after this round. Over all rounds, these add up to their share."""
        rounds = max(rounds, self.first_look)
        return self._each * _LOOKS_SHARE * (self.first_look - 1) / (rounds * (rounds - 1))

    @property
    def _each(self) -> float:
        return RISK / max(self.comparisons, 1)


def _t_multiplier(freedom: float, risk: float) -> float:
    return float(-stdtrit(freedom, risk / 2))


def ratio_of_means(above: ArrayLike, below: ArrayLike) -> Estimate:
    """The ratio of paired samples' means. A mean of ratios or of logs would discount stalls."""
    top, bottom = np.asarray(above, float), np.asarray(below, float)
    top_mean, bottom_mean = top.mean(), bottom.mean()
    residuals = top / top_mean - bottom / bottom_mean
    return Estimate(float(top_mean / bottom_mean), _standard_error(residuals), len(top))


def mean_of(samples: Sequence[float]) -> Estimate:
    return ratio_of_means(samples, np.ones(len(samples)))


def pooled_figure(pooled: float, by_trial: Sequence[float]) -> Estimate:
    """A figure of all steps together, with its error from how far each trial's own lies off."""
    residuals = np.log(np.asarray(by_trial) / pooled)
    return Estimate(pooled, _standard_error(residuals), len(by_trial))


def _standard_error(residuals: np.ndarray) -> float:
    count = len(residuals)
    return (
        math.sqrt(float(residuals @ residuals) / (count * (count - 1))) if count > 1 else math.inf
    )


def steps_needed(quantile: float) -> int:
    """The fewest steps whose slowest lies above the true percentile in 95% of runs."""
    return math.ceil(math.log(RISK) / math.log(quantile))


def verdict_of(speedup: Interval, threshold: float) -> Verdict:
    if speedup.low is None or speedup.high is None:
        return "unclear"
    if 1 - threshold <= speedup.low and speedup.high <= 1 + threshold:
        return "same"
    if speedup.low > 1:
        return "faster"
    return "slower" if speedup.high < 1 else "unclear"
