"""A run's budget of wall time."""

import time

from numabench.runner.processes.trial_process import Timeouts
from numabench.runner.turns import TrialLength
from numabench.scenario.settings import Measure

_GRACE = 0.02


class Clock:
    def __init__(self, measure: Measure, began: float, reserve_s: float) -> None:
        """`reserve_s` is kept for writing the report."""
        self._measure = measure
        self._began = began
        self._end = self._began + measure.budget_s - reserve_s

    @property
    def elapsed_s(self) -> float:
        return time.monotonic() - self._began

    @property
    def left_s(self) -> float:
        return self._end - time.monotonic()

    def length(self, trial_s: float) -> TrialLength:
        return TrialLength(trial_s, self._measure.min_time or 0, self._deadline)

    def timeouts(self, variants: int) -> Timeouts:
        """A step that is under way at the deadline gets a little longer to finish."""
        measure = self._measure
        deadline = self._deadline + _GRACE * measure.budget_s
        if measure.timeout or not measure.budget_binds:
            return Timeouts(measure.timeout_s, deadline)
        return Timeouts(measure.timeout_s, deadline, measure.budget_s / variants)

    @property
    def _deadline(self) -> float:
        return self._end if self._measure.budget_binds else float("inf")
