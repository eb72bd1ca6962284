"""Which of a row of commits is the first slow one, given noisy ratios for some of them.

One wrong answer sends a plain bisection astray for good. Here each measurement only shifts the odds
of every commit, so later rounds can correct it.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr

from numabench.analysis.checks.trust import Fault, find_faults
from numabench.analysis.evidence import Evidence
from numabench.analysis.metrics import THROUGHPUT

_HIDING_TIME = {"work-after-step", "slowing"}
_NO_REGRESSION_PRIOR = 0.2
_SURE = 0.99
_PLAUSIBLE = 0.95
_FIRST_ROUND_ERROR = 0.03
"""How far one round is taken to be off until there are two to compare."""
_LEAST_CHANCE = 1e-4
"""The least chance that is left for a commit's rounds to be wrong, as noise has heavy tails."""


def timing_fault(evidence: Evidence, name: str) -> Fault | None:
    """A fault that hides a commit's true speed from its trials, unless the good one has it."""
    of_good = {fault.code for fault in find_faults(evidence, evidence.run.variants[name].baseline)}
    faults = find_faults(evidence, name) if evidence.samples[name] else ()
    return next((f for f in faults if f.code in _HIDING_TIME - of_good), None)


def chance_of_being_slow(evidence: Evidence, name: str, threshold: float) -> float:
    """The chance that this commit is slower than its baseline by more than the threshold."""
    if timing_fault(evidence, name):
        return 1 - _LEAST_CHANCE
    ratio = THROUGHPUT.ratio(evidence, evidence.pairs[name])
    error, freedom = ratio.error, float(ratio.rounds - 1)
    if ratio.pooled:
        error, freedom = ratio.pooled.error, ratio.pooled.freedom
    elif ratio.rounds < 2:
        pool = evidence.pooled_variance(evidence.run.variants[name].baseline)
        error = math.sqrt(pool.variance) if pool.freedom else _FIRST_ROUND_ERROR
        freedom = max(pool.freedom, 2)
    distance = math.log((1 - threshold) / ratio.value) / max(error, 1e-9)
    return min(max(float(stdtr(freedom, distance)), _LEAST_CHANCE), 1 - _LEAST_CHANCE)


@dataclass(frozen=True)
class Odds:
    """The chance that each commit is the first slow one. The last entry is that none is."""

    chances: np.ndarray

    @classmethod
    def given(cls, commits: int, slow: Mapping[int, float]) -> "Odds":
        """The odds, given the chance that each measured commit is slow, by its index."""
        prior = [(1 - _NO_REGRESSION_PRIOR) / max(commits, 1)] * commits + [_NO_REGRESSION_PRIOR]
        logs = np.log(prior)
        for index, chance in slow.items():
            logs[: index + 1] += math.log(chance)
            logs[index + 1 :] += math.log1p(-chance)
        weights = np.exp(logs - logs.max())
        return cls(weights / weights.sum())

    @property
    def none(self) -> int:
        """The index that stands for no regression."""
        return len(self.chances) - 1

    @property
    def sure_of(self) -> int | None:
        return int(self.chances.argmax()) if self.chances.max() >= _SURE else None

    def plausible(self) -> list[int]:
        """The fewest indices that together hold the truth at 95%."""
        likeliest = np.argsort(-self.chances, kind="stable")
        count = int(np.searchsorted(np.cumsum(self.chances[likeliest]), _PLAUSIBLE)) + 1
        return sorted(likeliest[:count].tolist())

    def probes(self, count: int) -> list[int]:
        """The commits whose measurement would tell most: those that divide the odds evenly."""
        slow_by = np.cumsum(self.chances[:-1])
        shares = (np.arange(count) + 1) / (count + 1)
        chosen = {int(np.abs(slow_by - share).argmin()) for share in shares}
        if self.chances.max() > 0.5:  # It takes the commit and its parent to be sure of it.
            likeliest = int(self.chances.argmax())
            chosen = {likeliest - 1, likeliest}
        return sorted(index for index in chosen if 0 <= index < self.none)
