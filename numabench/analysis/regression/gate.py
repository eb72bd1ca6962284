"""Whether the new side is worse than the old by more than the gate allows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import TypeAdapter

from numabench.analysis.checks.graph_changes import describe_change
from numabench.analysis.evidence import Evidence
from numabench.analysis.stats.intervals import FIRST_LOOK, Estimate, Interval, Risk, ratio_of_means
from numabench.plan.records import Planned
from numabench.scenario.settings import Gate
from numabench.store.run import Run

Outcome = Literal["pass", "regression", "unclear", "not-comparable"]
Metric = Literal["throughput", "memory", "p99", "status"]
"""`status` is about whether the variant works at all."""

_WORST_FIRST: tuple[Outcome, ...] = ("regression", "not-comparable", "unclear", "pass")


@dataclass(frozen=True)
class Finding:
    variant: str
    metric: Metric
    outcome: Outcome
    ratio: Interval | None
    """New over old, with the interval that the outcome rests on."""
    threshold: float | None = None
    reason: str | None = None
    """Why there is no ratio, or what changed in the graph."""


@dataclass(frozen=True)
class Judgement:
    outcome: Outcome
    findings: tuple[Finding, ...]
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    differences: tuple[str, ...] = ()
    """What keeps the two sides from being compared."""

    def as_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = TypeAdapter(Judgement).dump_python(self, mode="json")
        return fields


def outcome_of(findings: tuple[Finding, ...]) -> Outcome:
    """Comparing nothing is no pass."""
    found = {finding.outcome for finding in findings}
    return next((outcome for outcome in _WORST_FIRST if outcome in found), "not-comparable")


def thresholds_of(gate: Gate) -> dict[Metric, float]:
    shares: dict[Metric, float] = {"throughput": gate.throughput, "memory": gate.memory}
    return shares if gate.p99 is None else shares | {"p99": gate.p99}


def judge(
    variant: str, metric: Metric, ratio: Estimate, threshold: float, risk: float, findings: int
) -> Finding:
    """`risk` is 5% for figures that are looked at once, and less for each of several looks.

    Any one of the `findings` can raise a false alarm, so they share the risk of that. A false
    pass needs the one that regressed to pass, so each has that risk whole, on one side.
    """
    falls = metric == "throughput"
    limit = 1 - threshold if falls else 1 + threshold
    bounds, interval = ratio.interval(2 * risk), ratio.interval(risk / findings)
    if bounds.low and bounds.high and (bounds.low >= limit if falls else bounds.high <= limit):
        return Finding(variant, metric, "pass", bounds, threshold)
    changed = interval.low and interval.high and not interval.low <= 1 <= interval.high
    if changed and (ratio.value < limit if falls else ratio.value > limit):
        return Finding(variant, metric, "regression", interval, threshold)
    return Finding(variant, metric, "unclear", bounds, threshold)


def judge_check(evidence: Evidence, *, looking: bool = False) -> Judgement:
    """`looking` is for deciding whether to stop, which calls for wider intervals."""
    run = evidence.run
    news = [variant for variant in run.variants.values() if not variant.is_baseline]
    count = sum(variant.status == "ok" for variant in news) * len(thresholds_of(run.header.gate))
    check = run.header.check
    assert check
    findings = (
        *(finding for variant in news for finding in _findings(evidence, variant, count, looking)),
        *(
            Finding(name, "status", "regression", None, reason=f"it is new, and {failure.reason}")
            for name, failure in run.failures.items()
            if name in check.added and not failure.skipped
        ),
    )
    return Judgement(outcome_of(findings), findings, check.added, check.removed)


def to_stop(evidence: Evidence) -> list[str]:
    """After a round: the pairs that have passed, or all of them once one has regressed."""
    if evidence.run.current_measure.rounds:
        return []
    run, judgement = evidence.run, judge_check(evidence, looking=True)
    findings = [
        finding
        for finding in judgement.findings
        if finding.metric == "status" or len(evidence.pairs.get(finding.variant, ())) >= FIRST_LOOK
    ]
    names = {finding.variant for finding in judgement.findings}
    if not any(finding.outcome == "regression" for finding in findings):
        names = {f.variant for f in findings} - {f.variant for f in findings if f.outcome != "pass"}
    names |= set(judgement.added if run.rounds else ())
    return sorted({*names, *(run.variants[name].baseline for name in names)} - run.stopped)


def _findings(evidence: Evidence, new: Planned, count: int, looking: bool) -> Iterator[Finding]:
    run, name = evidence.run, new.name
    if not run.is_ok(name) or not run.is_ok(new.baseline):
        yield from _status(run, new)
        return
    if _is_finite(evidence, new.baseline) and not _is_finite(evidence, name):
        reason = "the new side computes NaN or infinity"
        yield Finding(name, "status", "regression", None, reason=reason)
    risk = Risk(1, fixed_rounds=run.header.measure.rounds is not None)
    rounds = len(evidence.pairs.get(name, ()))
    level = risk.at_look(rounds) if looking or name in run.stopped else risk.at_end()
    for metric, threshold in thresholds_of(run.header.gate).items():
        if not (ratio := _ratio(evidence, name, metric) if rounds else None):
            reason = "too few steps for a 99th percentile" if rounds else "no round was finished"
            yield Finding(name, metric, "unclear", None, threshold, reason)
            continue
        found = judge(name, metric, ratio, threshold, level, count)
        graph = evidence.graph(name) if metric == "throughput" else None
        old = evidence.graph(new.baseline)
        change = describe_change(old, graph, new.settings.xla) if graph else None
        yield replace(found, reason=change)


def _is_finite(evidence: Evidence, name: str) -> bool:
    return all(output.finite for answer in evidence.answers(name) for output in answer.values())


def _status(run: Run, new: Planned) -> Iterator[Finding]:
    old = run.variants[new.baseline]
    if new.status == old.status == "skipped":
        return  # This machine cannot run it, which says nothing about the change.
    broken = new if run.is_ok(old.name) else old
    failure = run.failures.get(broken.name)
    reason = failure.reason if failure else broken.reason
    if broken is old:
        yield Finding(new.name, "status", "not-comparable", None, reason=f"the old side: {reason}")
    else:
        outcome: Outcome = "not-comparable" if new.status == "skipped" else "regression"
        yield Finding(new.name, "status", outcome, None, reason=f"the new side: {reason}")


def _ratio(evidence: Evidence, name: str, metric: Metric) -> Estimate | None:
    pairs = evidence.pairs[name]
    if metric == "throughput":
        return ratio_of_means(*zip(*(pair.item_s for pair in pairs), strict=True))
    if metric == "memory":
        # Working out an answer takes memory, and the old side does that once more than the new.
        pairs = [p for p in pairs if p.own.trial.answer or not p.baseline.trial.answer] or pairs
        new = [pair.own.total_mib("peak_rss_mib") for pair in pairs]
        return ratio_of_means(new, [pair.baseline.total_mib("peak_rss_mib") for pair in pairs])
    gain = evidence.percentile_gain(pairs, metric)
    return gain and Estimate(1 / gain.value, gain.error, gain.rounds)
