"""A run's budget of wall time."""

import math
import time

from numabench.runner.processes.trial_process import Timeouts
from numabench.scenario.settings import Measure

_GRACE = 0.02
"""A step that is under way at the deadline gets this share of the budget to finish in."""


class Clock:
    def __init__(self, measure: Measure, began: float, reserve_s: float) -> None:
        """Start a budget at `began`, of which `reserve_s` is kept for writing the report."""
        self._measure = measure
        self._began = began
        self.deadline = began + measure.budget_s - reserve_s if measure.budget_binds else math.inf
        """When the last round must be over, on the monotonic clock."""

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._began

    @property
    def left_s(self) -> float:
        return self.deadline - time.monotonic()

    def timeouts(self, trials: int) -> Timeouts:
        """The time limits of a trial, when this many trials share the budget."""
        measure = self._measure
        deadline = self.deadline + _GRACE * measure.budget_s
        if measure.timeout or not measure.budget_binds:
            return Timeouts(measure.timeout_s, deadline)
        return Timeouts(measure.timeout_s, deadline, measure.budget_s / trials)
