"""Which winners have to take real arrivals, for how long, and with how much room for drift."""

import math
from collections.abc import Callable, Iterator
from statistics import fmean, variance

from numabench.analysis.capacity import capacity
from numabench.analysis.checks.trust import needs_load_test
from numabench.analysis.evidence import Evidence
from numabench.analysis.ranking.decision import decide
from numabench.queueing.load_test import LoadTestPlan
from numabench.store.run import Run

_KEPT_SHARE, _MOST_SHARE = 0.4, 0.6
"""The part of the time that ranking leaves for load tests, and the most that they may take."""
_NINE_IN_TEN = 1.28
"""The standard deviations by which the machine is slower than usual once in ten times."""
_LEAST_HEADROOM, _MOST_HEADROOM = 1.05, 1.3


def kept_for_load_tests_s(run: Run, left_s: float) -> float:
    is_needed = any(needs_load_test(run, name) for name in run.variants)
    return _KEPT_SHARE * left_s if is_needed and math.isfinite(left_s) else 0


def load_tests(evidence: Evidence, left_s: Callable[[], float]) -> Iterator[LoadTestPlan]:
    """The caller runs each test before it asks for the next."""
    run = evidence.run
    winners = [name for name in decide(evidence).winners.values() if name]
    waiting = [
        name for name in winners if needs_load_test(run, name) and name not in run.load_tests
    ]
    most_s = _MOST_SHARE * run.measure.budget_s / max(len(waiting), 1)
    for done, name in enumerate(waiting):
        rate, predicted = run.variants[name].settings.rate, capacity(evidence.representative(name))
        if left_s() > 0 and not run.halted:
            yield LoadTestPlan(
                name,
                wanted_per_s=rate if isinstance(rate, int | float) else None,
                predicted_per_s=predicted.value if predicted else math.inf,
                headroom=headroom(evidence),
                wall_s=min(most_s, left_s() / (len(waiting) - done)),
            )


def headroom(evidence: Evidence) -> float:
    """How many times as slow the machine may get, going by how each variant's trials varied."""
    speeds = [
        [math.log(sample.served.saturation_per_s) for sample in samples if sample.served]
        for samples in evidence.samples.values()
    ]
    repeated = [logs for logs in speeds if len(logs) > 1]
    if not repeated:
        return _MOST_HEADROOM
    pooled = fmean(map(variance, repeated), [len(logs) - 1 for logs in repeated])
    return min(max(math.exp(_NINE_IN_TEN * math.sqrt(pooled)), _LEAST_HEADROOM), _MOST_HEADROOM)
