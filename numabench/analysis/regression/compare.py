"""The gate, for runs that did not take turns. docs/method.md gives the reasoning."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean

from numabench.analysis.checks.answers import OutputCheck, compare_runs
from numabench.analysis.checks.graph_changes import describe_change
from numabench.analysis.regression.gate import (
    Finding,
    Judgement,
    judge,
    outcome_of,
    output_findings,
    status_finding,
    thresholds_of,
)
from numabench.analysis.stats.intervals import RISK, Estimate, Interval
from numabench.machine.identity.fingerprint import differing_keys
from numabench.scenario.settings import Gate, Settings
from numabench.store.snapshot import Measured, Snapshot, StoredFigure, StoredScore

LEAST_DRIFT = 0.01
"""The least error that a run is taken to have, however alike its rounds were."""
ASSUMED_DRIFT = 0.05
"""How far a machine's speed may move between runs, where no history shows how far it does."""


@dataclass(frozen=True)
class Drift:
    """The scatter from one run to the next, as a history shows it."""

    scatter: float
    freedom: int


def ratio_of_runs(
    old: Sequence[StoredFigure], new: Sequence[StoredFigure], drift: Drift | None
) -> Estimate:
    """The ratio of the new runs' figure to the old runs'.

    The rounds of a run share the machine's state at that time, so their mean may be off by as much
    as any one of them. Unless `drift` is known, a run therefore counts as a single round.
    """
    ratio = math.exp(_level(new) - _level(old))
    error = math.sqrt(
        sum(_variance(run, drift) / len(side) ** 2 for side in (old, new) for run in side)
    )
    sides = [sum(run.rounds - 1 for run in side) for side in (old, new)]
    freedom = sum(sides) if all(sides) else 0
    if drift:  # Far below the least drift, its own uncertainty no longer matters.
        freedom = max(drift.freedom, freedom if drift.scatter < LEAST_DRIFT / 2 else 0)
    return Estimate(ratio, error, freedom + 1)


def judge_runs(
    variant: str,
    metric: str,
    old: Sequence[StoredFigure],
    new: Sequence[StoredFigure],
    drift: Drift | None,
    threshold: float,
    findings: int,
) -> Finding:
    """Judge one metric of a variant. Without a measured `drift`, `ASSUMED_DRIFT` applies."""
    assumed = 0 if drift or metric == "memory" else ASSUMED_DRIFT
    assumed *= math.sqrt(1 / len(old) + 1 / len(new))
    ratio = ratio_of_runs(old, new, drift)
    return judge(variant, metric, ratio, threshold, RISK, findings, assumed)


def _level(runs: Sequence[StoredFigure]) -> float:
    return fmean(math.log(run.value) for run in runs)


def _variance(run: StoredFigure, drift: Drift | None) -> float:
    if drift:
        return max(drift.scatter, LEAST_DRIFT, run.scatter / math.sqrt(run.rounds)) ** 2
    return run.scatter**2 + LEAST_DRIFT**2


def compare(
    old: Sequence[Snapshot],
    new: Sequence[Snapshot],
    gate: Gate,
    drifts: Mapping[tuple[str, str], Drift] | None = None,
) -> Judgement:
    """Judge the new runs against the old. The last of each side says which variants it has."""
    was, now = old[-1].variants, new[-1].variants
    added = tuple(name for name in now if name not in was)
    removed = tuple(name for name in was if name not in now)
    if differences := old[-1].machine.differences(new[-1].machine):
        return Judgement("not-comparable", (), added, removed, differences)

    shared, thresholds = [name for name in now if name in was], thresholds_of(gate)
    count = len(thresholds) * sum(was[name].status == now[name].status == "ok" for name in shared)

    def finding(name: str, metric: str) -> Finding:
        threshold = thresholds[metric]
        if metric not in was[name].figures or metric not in now[name].figures:
            reason = "too few steps for a 99th percentile"
            return Finding(name, metric, "unclear", None, threshold, reason)
        sides = stored_figures(old, name, metric), stored_figures(new, name, metric)
        drift = (drifts or {}).get((name, metric))
        found = judge_runs(name, metric, *sides, drift, threshold, count)
        change = _graph_change(was[name], now[name]) if metric == "throughput" else None
        return replace(found, reason=change, runs=len(sides[1]))

    findings: list[Finding] = []
    for name in shared:
        if was[name].status == now[name].status == "ok":
            findings += [finding(name, metric) for metric in thresholds]
            output = _output(was[name], now[name])
            findings += output_findings(name, output, gate)
            findings += _quality(name, was[name].score, now[name].score, output)
        elif not was[name].status == now[name].status == "skipped":
            findings.append(_status(name, was[name], now[name]))
    lengths = (side[name].longest_trial_steps for name in shared for side in (was, now))
    longest = min(filter(None, lengths), default=None)
    return Judgement(outcome_of(tuple(findings)), tuple(findings), added, removed, (), longest)


def _output(old: Measured, new: Measured) -> OutputCheck:
    if not old.answer or not new.answer:
        return OutputCheck(reason="a run holds no answer that its own trials could repeat")
    return compare_runs(new.answer, old.answer, Settings(**new.settings), Settings(**old.settings))


def _quality(
    name: str, old: StoredScore | None, new: StoredScore | None, output: OutputCheck
) -> Iterator[Finding]:
    """Stored runs are not paired row by row, so they cannot show that a change keeps enough."""
    if new and old and old.metric == new.metric and new.value < new.keep * old.value:
        ratio = Interval(new.value / old.value)
        yield Finding(name, "quality", "regression", ratio, round(1 - new.keep, 9))
    elif new and output.check == "failed":
        reason = "its answer changed, and only 'numabench check' can show that it is good enough"
        yield Finding(name, "quality", "unclear", None, reason=reason)


def stored_figures(runs: Sequence[Snapshot], name: str, metric: str) -> list[StoredFigure]:
    variants = [run.variants[name] for run in runs if name in run.variants]
    return [variant.figures[metric] for variant in variants if metric in variant.figures]


def _graph_change(old: Measured, new: Measured) -> str | None:
    xla = new.settings.get("xla", "off")
    return describe_change(old.graph, new.graph, xla) if new.graph else None


def _status(name: str, old: Measured, new: Measured) -> Finding:
    broken = new if old.status == "ok" else old
    return status_finding(name, broken.reason, old=broken is old, skipped=new.status == "skipped")


def other_changes(old: Snapshot, new: Snapshot) -> Iterator[str]:
    """The software and settings that differ between two runs, and may explain a regression."""
    for name in differing_keys(old.software, new.software):
        was, now = (run.software.get(name, "absent") for run in (old, new))
        yield f"{name} was {was}, and is {now}"
    variants: dict[str, list[str]] = {}
    for name in filter(old.variants.__contains__, new.variants):
        if keys := differing_keys(old.variants[name].settings, new.variants[name].settings):
            variants.setdefault(", ".join(keys), []).append(name)
    for listed, names in variants.items():
        yield f"the settings of {'; '.join(names)} differ in {listed}"
