"""Which winners have to take real arrivals, for how long, and with how much room for drift."""

import math
from statistics import fmean, variance

from numabench.analysis.capacity import capacity
from numabench.analysis.checks.trust import needs_load_test
from numabench.analysis.evidence import Evidence
from numabench.analysis.ranking.decision import decide
from numabench.queueing.load_test import LoadTestPlan

_KEPT_SHARE, _MOST_SHARE = 0.4, 0.6
"""The part of the time that ranking leaves for load tests, and the most that they may take."""
_OVER_PREDICTION = 1.15
"""How far above its predicted capacity a test may go, since one shared queue beats a replay."""
_NINE_IN_TEN = 1.28
"""The standard deviations by which the machine is slower than usual once in ten times."""
_LEAST_HEADROOM, _MOST_HEADROOM = 1.15, 1.3
"""The bounds of the headroom. Minutes show only part of the drift: 8% failed 4 runs in 10."""


def kept_for_load_tests_s(evidence: Evidence, left_s: float) -> float:
    run = evidence.run
    is_needed = any(needs_load_test(run, name) for name in run.variants)
    if not is_needed or math.isinf(left_s) or (run.load_tests and not _untested_winners(evidence)):
        return 0
    return _KEPT_SHARE * left_s


def next_load_test(evidence: Evidence, left_s: float) -> LoadTestPlan | None:
    run = evidence.run
    if left_s <= 0 or run.halted or not (waiting := _untested_winners(evidence)):
        return None
    name, rate = waiting[0], run.variants[waiting[0]].settings.rate
    predicted = capacity(evidence.representative(name))
    most_per_s = _OVER_PREDICTION * predicted.value if predicted else math.inf
    return LoadTestPlan(
        name,
        wanted_per_s=rate if isinstance(rate, int | float) else None,
        most_per_s=min(most_per_s, run.last_rates_tried.get(name, math.inf)),
        headroom=headroom(evidence),
        wall_s=min(_MOST_SHARE * run.measure.budget_s, left_s) / len(waiting),
    )


def _untested_winners(evidence: Evidence) -> list[str]:
    run = evidence.run
    if not any(needs_load_test(run, name) for name in run.variants):
        return []
    winners = filter(None, decide(evidence).winners.values())
    return [name for name in winners if needs_load_test(run, name) and name not in run.load_tests]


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
