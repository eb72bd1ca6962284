"""Whether the new side is worse than the old by more than the gate allows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import TypeAdapter

from numabench.analysis.checks.answers import OutputCheck, check_output
from numabench.analysis.checks.graph_changes import describe_change
from numabench.analysis.checks.trust import find_faults
from numabench.analysis.evidence import Evidence
from numabench.analysis.metrics import METRICS
from numabench.analysis.stats.intervals import FIRST_LOOK, Estimate, Interval, Risk
from numabench.plan.records import Planned
from numabench.scenario.settings import Gate
from numabench.store.run import Run

Outcome = Literal["pass", "regression", "unclear", "not-comparable"]

WORST_FIRST: tuple[Outcome, ...] = ("regression", "not-comparable", "unclear", "pass")


@dataclass(frozen=True)
class Finding:
    variant: str
    metric: str
    """The name of a metric, `output` for the answer, or `status` for whether it works at all."""
    outcome: Outcome
    ratio: Interval | None
    """New over old, with the interval that the outcome rests on."""
    threshold: float | None = None
    reason: str | None = None
    """Why there is no ratio, or what changed in the graph."""
    runs: int = 1
    """How many runs of a history stand behind the new side."""

    @property
    def answer_changed(self) -> bool:
        return self.metric == "output" and self.outcome != "unclear" and self.reason is not None


@dataclass(frozen=True)
class Judgement:
    outcome: Outcome
    findings: tuple[Finding, ...]
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    differences: tuple[str, ...] = ()
    """What keeps the two sides from being compared."""
    longest_trial_steps: int | None = None
    """Every compared variant had a trial of at least so many steps."""

    def as_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = TypeAdapter(Judgement).dump_python(self, mode="json")
        return fields


def outcome_of(findings: tuple[Finding, ...]) -> Outcome:
    """Comparing nothing is no pass."""
    found = {finding.outcome for finding in findings}
    return next((outcome for outcome in WORST_FIRST if outcome in found), "not-comparable")


def thresholds_of(gate: Gate) -> dict[str, float]:
    return {name: share for name, share in gate if name in METRICS and share is not None}


def judge(
    variant: str,
    metric: str,
    ratio: Estimate,
    threshold: float,
    risk: float,
    findings: int,
    drift: float = 0,
) -> Finding:
    """`risk` is 5% for figures that are looked at once, and less for each of several looks.

    Any one of the `findings` can raise a false alarm, so they share the risk of that. A false
    pass needs the one that regressed to pass, so each has that risk whole, on one side.
    An alarm also has to exceed `drift`, the standard error that a change of the machine may add.
    """
    falls = METRICS[metric].higher_is_better
    limit = 1 - threshold if falls else 1 + threshold
    bounds, interval = ratio.interval(2 * risk), ratio.widened(drift).interval(risk / findings)
    if bounds.low and bounds.high and (bounds.low >= limit if falls else bounds.high <= limit):
        return Finding(variant, metric, "pass", bounds, threshold)
    if ratio.value >= limit if falls else ratio.value <= limit:
        return Finding(variant, metric, "unclear", bounds, threshold)
    changed = interval.low and interval.high and not interval.low <= 1 <= interval.high
    return Finding(variant, metric, "regression" if changed else "unclear", interval, threshold)


def output_findings(name: str, output: OutputCheck, gate: Gate) -> Iterator[Finding]:
    """A changed answer is always reported. It fails the gate only under `output: same`."""
    same = gate.output == "same"
    if output.check == "failed":
        reason = f"its answer changed: {output.reason}"
        yield Finding(name, "output", "regression" if same else "pass", None, reason=reason)
    elif same and output.check == "unchecked":
        reason = f"its answer cannot be compared, as 'gate.output' asks: {output.reason}"
        yield Finding(name, "output", "unclear", None, reason=reason)
    elif same:
        yield Finding(name, "output", "pass", None)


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
    compared = [side for v in news if evidence.pairs.get(v.name) for side in (v.name, v.baseline)]
    longest = min(map(evidence.longest_trial, compared), default=None)
    return Judgement(outcome_of(findings), findings, check.added, check.removed, (), longest)


def to_stop(evidence: Evidence) -> list[str]:
    """The pairs that have passed, or all of them once one has regressed."""
    if evidence.run.measure.rounds:
        return []
    run, judgement = evidence.run, judge_check(evidence, looking=True)
    findings = [
        finding
        for finding in judgement.findings
        if finding.metric == "status"
        or (finding.metric, finding.outcome) == ("output", "regression")
        or (
            finding.metric in METRICS and len(evidence.pairs.get(finding.variant, ())) >= FIRST_LOOK
        )
    ]
    names = {finding.variant for finding in judgement.findings}
    if not any(finding.outcome == "regression" for finding in findings):
        names = {f.variant for f in findings} - {f.variant for f in findings if f.outcome != "pass"}
    names |= set(judgement.added if run.rounds else ())
    return sorted({*names, *(run.variants[name].baseline for name in names)} - run.stopped)


def deciding_variants(evidence: Evidence) -> list[str]:
    """All that might pass, and those that a long trial left open. A regression needs no more."""
    judgement = judge_check(evidence)
    if judgement.outcome == "regression":
        return []
    return [
        finding.variant
        for finding in judgement.findings
        if finding.metric == "throughput"
        if finding.variant not in evidence.contradictions or finding.outcome == "unclear"
    ]


def _findings(evidence: Evidence, new: Planned, count: int, looking: bool) -> Iterator[Finding]:
    run, name = evidence.run, new.name
    if not run.is_ok(name) or not run.is_ok(new.baseline):
        yield from _status(run, new)
        return
    old_faults, new_faults = (find_faults(evidence, side) for side in (new.baseline, name))
    if old_faults or new_faults:
        yield status_finding(name, (old_faults or new_faults)[0].message, old=bool(old_faults))
        return
    risk = Risk(1, fixed_rounds=run.header.measure.rounds is not None)
    rounds = len(evidence.samples[name]) if evidence.pairs.get(name) else 0
    stopped = name in run.stopped and name not in evidence.contradictions
    level = risk.at_look(rounds) if looking or stopped else risk.at_end()
    for metric, threshold in thresholds_of(run.header.gate).items():
        if not (ratio := METRICS[metric].ratio(evidence, evidence.pairs[name]) if rounds else None):
            reason = "too few steps for a 99th percentile" if rounds else "no round was finished"
            yield Finding(name, metric, "unclear", None, threshold, reason)
            continue
        found = judge(name, metric, ratio, threshold, level, count)
        graph = evidence.graph(name) if metric == "throughput" else None
        old = evidence.graph(new.baseline)
        change = describe_change(old, graph, new.settings.xla) if graph else None
        yield replace(found, reason=change)
    if rounds:
        yield from output_findings(name, check_output(evidence, name), run.header.gate)


def status_finding(name: str, reason: str | None, *, old: bool, skipped: bool = False) -> Finding:
    """One side does not work. That is a regression only if it is the new one, and it was tried."""
    outcome: Outcome = "not-comparable" if old or skipped else "regression"
    return Finding(
        name, "status", outcome, None, reason=f"the {'old' if old else 'new'} side: {reason}"
    )


def _status(run: Run, new: Planned) -> Iterator[Finding]:
    old = run.variants[new.baseline]
    if new.status == old.status == "skipped":
        return  # This machine cannot run it, which says nothing about the change.
    broken = new if run.is_ok(old.name) else old
    failure = run.failures.get(broken.name)
    reason = failure.reason if failure else broken.reason
    yield status_finding(new.name, reason, old=broken is old, skipped=new.status == "skipped")
