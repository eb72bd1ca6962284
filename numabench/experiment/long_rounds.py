"""One long trial for each variant that a decision rests on, before the decision is given."""

from dataclasses import replace
from statistics import fmean

from numabench.analysis.evidence import Evidence
from numabench.experiment.clock import Clock
from numabench.experiment.trial_length import cost_of, schedule_of
from numabench.plan.records import Planned
from numabench.runner.group import RoundPlan

_RESERVED_SHARE, _MOST_SHARE = 0.2, 1 / 3
"""The shares of the budget that are kept for a long round, and that one may take at most."""
_STRETCH = 1.1
_WORTHWHILE = 1.5
"""A long trial has to be this many times the longest so far, or it can show nothing new."""


def long_round(
    evidence: Evidence, deciding: list[str], clock: Clock, kept_s: float = 0
) -> RoundPlan | None:
    """The long round that these variants still need, if the budget less `kept_s` has room."""
    measure = evidence.run.measure
    wall_s = _MOST_SHARE * measure.budget_s
    if measure.budget_binds:
        wall_s = min(wall_s, clock.left_s - kept_s)
    variants, trial_s = _members(evidence, deciding, wall_s)
    if not variants:
        return None
    most_s = _affords_s(evidence, len(variants), wall_s) * _STRETCH
    length = replace(clock.length(trial_s), least_steps=measure.long_steps, most_s=most_s)
    schedule = schedule_of(evidence.run.header)
    timeouts = clock.timeouts(len(variants))
    return RoundPlan(evidence.run.next_round, variants, schedule, length, timeouts)


def long_reserve_s(evidence: Evidence, deciding: list[str]) -> float:
    """The part of the budget that ordinary rounds leave for the long one."""
    wall_s = _RESERVED_SHARE * evidence.run.measure.budget_s
    variants, trial_s = _members(evidence, deciding, wall_s)
    return len(variants) * (_start_s(evidence) + _STRETCH * trial_s) if variants else 0


def _members(evidence: Evidence, deciding: list[str], wall_s: float) -> tuple[list[Planned], float]:
    """The variants of a long round of at most `wall_s`, with their baselines, and its trials' time.

    A variant that a long trial has contradicted has no other evidence, so it is always due.
    """
    run, steps = evidence.run, evidence.run.measure.long_steps
    pairs = [(run.variants[name].baseline, name) for name in deciding if evidence.pairs.get(name)]
    due = [
        pair
        for pair in pairs
        if all(map(run.is_ok, pair))
        if pair[1] in evidence.contradictions or _is_untried(evidence, pair)
    ]
    names = list(dict.fromkeys(name for pair in due for name in pair))
    if not names:
        return [], 0
    step_s = max(fmean(max(s.step_s) for s in evidence.representative(name)) for name in names)
    trial_s = min(steps * step_s, _affords_s(evidence, len(names), wall_s))
    longest_s = max((group.trial_s for group in evidence.groups if group.ordinary), default=0)
    if trial_s < min(steps * step_s, _WORTHWHILE * longest_s) or _is_too_short(
        evidence, due, trial_s
    ):
        return [], 0
    return [run.variants[name] for name in names], trial_s


def _is_untried(evidence: Evidence, pair: tuple[str, str]) -> bool:
    samples = evidence.samples[pair[1]]
    if any(sample.long or sample.trial.whole for sample in samples):
        return False
    return min(map(evidence.longest_trial, pair)) < evidence.run.measure.long_steps


def _is_too_short(evidence: Evidence, due: list[tuple[str, str]], trial_s: float) -> bool:
    """A further long trial that is much shorter than the first might miss what that one met."""
    earlier = [g.trial_s for g in evidence.groups if g.long]
    return all(name in evidence.contradictions for _, name in due) and trial_s < min(earlier) / 2


def _start_s(evidence: Evidence) -> float:
    cost = cost_of(evidence.groups)
    return cost.overhead_s if cost else 0


def _affords_s(evidence: Evidence, trials: int, wall_s: float) -> float:
    return (wall_s / trials - _start_s(evidence)) / _STRETCH
