"""Whether the new side is worse than the old by more than the gate allows."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

from pydantic import TypeAdapter

from numabench.analysis.checks.answers import OutputCheck, check_output
from numabench.analysis.checks.graph_changes import describe_change
from numabench.analysis.checks.quality import quality_of, quality_shortfall
from numabench.analysis.checks.trust import find_faults, unconfirmed_reason
from numabench.analysis.evidence import Evidence
from numabench.analysis.metrics import METRICS
from numabench.analysis.ranking.standings import risk_level
from numabench.analysis.stats.intervals import Estimate, Interval, Risk
from numabench.plan.records import Planned
from numabench.scenario.settings import Gate
from numabench.store.run import Run

Outcome = Literal["pass", "regression", "unclear", "not-comparable"]

WORST_FIRST: tuple[Outcome, ...] = ("regression", "not-comparable", "unclear", "pass")
UNLISTED = "the command runs no Python that could list them"


@dataclass(frozen=True)
class Finding:
    variant: str
    metric: str
    """The name of a metric; or `output` for the answer, `quality` for its score, `status` for
    whether it works at all, `confirmation` for a pass that has not held under sustained load yet,
    and `files` for sides whose files could not be verified."""
    outcome: Outcome
    ratio: Interval | None
    """The new figure over the old, with the interval that the outcome rests on."""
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
    """The number of steps that every compared variant reached in at least one trial."""
    confirms: bool = True
    """Whether a pass had to hold under sustained load."""

    def as_json(self) -> dict[str, Any]:
        fields: dict[str, Any] = TypeAdapter(Judgement).dump_python(self, mode="json")
        return fields


def outcome_of(findings: tuple[Finding, ...]) -> Outcome:
    """The worst outcome of these findings. Without any finding, it is `not-comparable`."""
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
    """Judge one ratio. `risk` is 5% for a single look, and less for each of several.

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
    """The finding on a variant's answer. A change fails the gate only under `output: same`."""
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
    """Judge a check. `looking` is for deciding whether to stop, and widens the intervals."""
    run = evidence.run
    news = [variant for variant in run.variants.values() if not variant.is_baseline]
    count = sum(variant.status == "ok" for variant in news) * len(thresholds_of(run.header.gate))
    check = run.header.check
    assert check
    findings = (
        *(finding for variant in news for finding in _findings(evidence, variant, count, looking)),
        *(one for name in run.variants if name in check.added for one in _of_added(evidence, name)),
    )
    compared = [side for v in news if evidence.pairs.get(v.name) for side in (v.name, v.baseline)]
    longest = min(map(evidence.longest_trial, compared), default=None)
    outcome = outcome_of(findings)
    return Judgement(outcome, findings, check.added, check.removed, (), longest, run.confirms)


def _of_added(evidence: Evidence, name: str) -> Iterator[Finding]:
    """The finding on a variant without an old side, which only has to work."""
    run, failure = evidence.run, evidence.run.failures.get(name)
    outcome: Outcome = "not-comparable" if failure and failure.foreign else "regression"
    if run.variants[name].status == "failed" or (failure and not failure.skipped):
        yield Finding(name, "status", outcome, None, reason=f"it is new: {run.reason_of(name)}")
    elif run.is_ok(name) and evidence.samples[name]:
        faults = (fault for fault in find_faults(evidence, name) if fault.code != "unsettled")
        for fault in list(faults)[:1]:
            yield Finding(name, "status", outcome, None, reason=f"it is new: {fault.message}")


def _findings(evidence: Evidence, new: Planned, count: int, looking: bool) -> Iterator[Finding]:
    run, name = evidence.run, new.name
    if not run.is_ok(name) or not run.is_ok(new.baseline):
        yield from _status(run, new)
        return
    old_faults, new_faults = (find_faults(evidence, side) for side in (new.baseline, name))
    if old_faults or new_faults:
        fault = (old_faults or new_faults)[0]
        found = status_finding(name, fault.message, old=bool(old_faults))
        # A step that is still getting faster has no figure yet, but is no worse for that.
        yield replace(found, outcome="unclear") if fault.code == "unsettled" else found
        return
    risk = Risk(1, run.measure.rounds is not None, run.extensions)
    rounds = len(evidence.pairs.get(name, ()))
    level = risk_level(evidence, risk, name, looking=looking)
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
        doubt = unconfirmed_reason(evidence, name) if metric == "throughput" else None
        if doubt and found.outcome == "pass" and not looking:
            yield Finding(name, "confirmation", "unclear", None, reason=doubt)
    if rounds:
        yield from output_findings(name, check_output(evidence, name), run.header.gate)
    yield from _quality_findings(evidence, name)
    samples = (*evidence.samples[name], *evidence.samples[new.baseline])
    if new.tree and not all(sample.trial.files_listed for sample in samples):
        reason = f"it is not verified that each side used its own files, since {UNLISTED}"
        yield Finding(name, "files", "pass", None, reason=reason)


def _quality_findings(evidence: Evidence, name: str) -> Iterator[Finding]:
    """The new side must be shown to keep `quality.keep` of the old side's score."""
    quality, found = evidence.run.header.quality, quality_of(evidence.run, name)
    if quality and found:
        shortfall = quality_shortfall(evidence, name)
        has_regressed = found.kept.value < quality.keep and (found.kept.high or 0) < 1
        outcome: Outcome = "regression" if has_regressed else "unclear" if shortfall else "pass"
        yield Finding(name, "quality", outcome, found.kept, round(1 - quality.keep, 9), shortfall)


def status_finding(name: str, reason: str | None, *, old: bool, skipped: bool = False) -> Finding:
    """The finding when one side does not work: a regression only if it is the new side."""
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
    skipped = new.status == "skipped" or bool(failure and failure.foreign)
    yield status_finding(new.name, run.reason_of(broken.name), old=broken is old, skipped=skipped)
