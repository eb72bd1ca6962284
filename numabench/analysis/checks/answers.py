"""Whether a variant computes what its baseline does. docs/method.md gives the reasoning."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal

from numabench.analysis.checks.quality import is_meant_to_differ
from numabench.analysis.evidence import Evidence
from numabench.answers.sketches import (
    Sketches,
    are_of_one_release,
    compare_sketches,
    model_precision,
)
from numabench.answers.tolerance import Tolerance
from numabench.plan.records import Planned
from numabench.scenario.settings import Scope, Settings
from numabench.store.records import AnswerCheck, Coverage, Match, Trial
from numabench.workloads.capabilities import Can
from numabench.workloads.runtimes.int8 import INT8

_BLIND = "the output hardly depends on the input, so an error would not show"
_OTHER_RELEASE = "two releases of numabench stored their answers in different ways"


@dataclass(frozen=True)
class OutputCheck:
    check: Literal["passed", "failed", "unchecked"] = "unchecked"
    error: float | None = None
    """The largest distance from the baseline's, as a share of what the inputs account for."""
    tolerance: float | None = None
    reason: str | None = None
    changed: bool = False
    """Whether its only fault is to differ from the old side of a check, as a new model may."""
    differs: bool = False
    """Whether it is unchecked although it differs, since `reason` allows it to."""
    flips: int = 0
    """How many integers, booleans or strings differ, and were put down to near ties."""
    coverage: Coverage | None = None


def check_output(evidence: Evidence, name: str) -> OutputCheck:
    variant = evidence.run.variants[name]
    baseline = evidence.run.variants[variant.baseline]
    if not variant.settings.can(Can.SHOW_ANSWER):
        return OutputCheck(reason="numabench does not see what a command computes")
    own, theirs = _checks(evidence, variant), _checks(evidence, baseline)
    coverages = [check.coverage for check in own if check.coverage]
    coverage = max(coverages, key=lambda one: one.batches, default=None)
    if fault := _fault_by_itself(evidence, variant, own, theirs):
        return OutputCheck("failed", reason=fault, coverage=coverage)
    if any(check.broken for check in theirs):
        return OutputCheck(reason="the baseline computes NaN or infinity")
    result = replace(_against_baseline(evidence, variant, own, theirs), coverage=coverage)
    if result.reason == _BLIND and coverage and coverage.unread:
        return replace(result, reason=f"its {coverage.unread[0]} is neither numbers nor text")
    return result


def _fault_by_itself(
    evidence: Evidence, variant: Planned, own: list[AnswerCheck], theirs: list[AnswerCheck]
) -> str | None:
    """A fault that holds whatever the baseline computes, so that no setting excuses it."""
    if broken := _first(check.broken for check in own):
        return broken
    # Training on made-up targets may diverge by itself, which the baseline then shows too.
    diverges = variant.settings.mode == "training" and any(one.broken_late for one in theirs)
    if not diverges and (broken := _first(check.broken_late for check in own)):
        return f"{broken} after many steps"
    graph, unsteady = evidence.graph(variant.baseline), _differing(one.late for one in theirs)
    merged = _differing(check.merged for check in own)
    if (graph and graph.random) or any(check.random for check in own):
        return None
    return _first(fault for name, fault in merged.items() if name not in unsteady)


def _against_baseline(
    evidence: Evidence, variant: Planned, own: list[AnswerCheck], theirs: list[AnswerCheck]
) -> OutputCheck:
    baseline, is_check = evidence.run.variants[variant.baseline], bool(evidence.run.header.check)
    answers, references = evidence.answers(variant.name), evidence.answers(baseline.name)
    if not references:
        whose = "the baseline's step" if answers else "the step"
        return OutputCheck(reason=f"{whose} returns nothing")
    if not answers and any(check.coverage for check in own):
        reason = "its step returns nothing, unlike its baseline's"
        return OutputCheck("failed", reason=reason, changed=is_check)
    matches = [check.early for check in own if check.early]
    if not matches:
        return OutputCheck(reason=_OTHER_RELEASE if answers else "the step returns nothing")

    unrepeatable = _unrepeatable(evidence, baseline, theirs)
    matches += _late_matches(own, theirs)
    wrong = [match for match in matches if match.differing]
    is_lossy = not is_check and is_meant_to_differ(variant.settings, baseline.settings)
    if is_lossy and INT8 in (variant.settings.precision, baseline.settings.precision):
        return OutputCheck(reason="int8 changes it", differs=True)
    if is_lossy and variant.scores and wrong:
        return OutputCheck(reason="it is judged by its quality instead", differs=True)
    if not wrong:
        return _result_of(next((one for one in matches if one.error is not None), matches[0]))
    differing = _differing(wrong)
    unexcused = _first(fault for name, fault in differing.items() if name not in unrepeatable)
    excuse = _why_answers_may_differ(evidence, variant, baseline)
    if not excuse and not unexcused:
        excuse = "the baseline's own result differs from one process to the next"
    if excuse:
        return OutputCheck(reason=excuse, differs=not variant.is_baseline)
    return replace(_result_of(wrong[0]), reason=unexcused, changed=is_check)


def _result_of(match: Match) -> OutputCheck:
    if match.error is None and not match.differing:
        return OutputCheck(reason=_BLIND)
    reason = _first(match.differing.values())
    check: Literal["passed", "failed"] = "failed" if reason else "passed"
    return OutputCheck(check, match.error, match.tolerance, reason, flips=match.flips)


def _why_answers_may_differ(evidence: Evidence, variant: Planned, baseline: Planned) -> str | None:
    ours, theirs = variant.settings, baseline.settings
    keys = () if evidence.run.header.check else Settings.names_in(Scope.ANSWER)
    if ours.is_users_server:  # Its arguments are how it is launched, such as its number of workers.
        keys = tuple(key for key in keys if key != "args")
    if differing := [key for key in keys if ours.at(key) != theirs.at(key)]:
        return f"another '{differing[0]}' may give another output"
    if any(check.random for check in _checks(evidence, baseline)):
        return "the model draws random numbers, and each process may draw other ones"
    graph = evidence.graph(baseline.name)
    if graph and graph.random and ours.xla != theirs.xla:
        return "the step draws random numbers, and XLA draws other ones"
    if graph and graph.random and len(evidence.answers(baseline.name)) < 2:
        return "the step draws random numbers, and the baseline ran only once"
    return None


def _unrepeatable(evidence: Evidence, baseline: Planned, checks: list[AnswerCheck]) -> set[str]:
    """The outputs on which a baseline's processes disagree, also across jobs and resumptions."""
    first, *others = evidence.answers(baseline.name)
    tolerance = Tolerance.between(baseline.settings, baseline.settings)
    sketched = [compare_sketches(other, first, tolerance) for other in others]
    return set(_differing([*sketched, *(check.early for check in checks)]))


def _late_matches(own: list[AnswerCheck], theirs: list[AnswerCheck]) -> list[Match]:
    """The mismatches after the last turn. They count only if the baseline's never change."""
    unchanging = [check.late for check in theirs if check.late]
    if len(unchanging) < 2 or _differing(unchanging):
        return []
    return [
        replace(late, differing={k: f"after many steps, {v}" for k, v in late.differing.items()})
        for late in (check.late for check in own)
        if late and late.differing
    ]


def _checks(evidence: Evidence, variant: Planned) -> list[AnswerCheck]:
    """How each trial compares with the baseline that the variant has now."""
    baseline = evidence.run.variants[variant.baseline]
    reference = next(iter(evidence.answers(baseline.name)), {})
    tolerance = Tolerance.between(variant.settings, baseline.settings, model_precision(reference))
    # What was wrong beside the old baseline stays so, if the new one agrees with that.
    former = [sample.trial.answer_check for sample in evidence.samples[baseline.name]]
    agrees = not _differing(check.early for check in former if check)
    checks = []
    for sample in evidence.samples[variant.name]:
        check = sample.trial.answer_check
        if not check or (check.baseline != baseline.name and not agrees):
            check = _from_sketches(sample.trial, baseline.name, reference, tolerance)
        elif check.baseline != baseline.name and not _differing([check.early]):
            sketched = _from_sketches(sample.trial, baseline.name, reference, tolerance)
            check = replace(sketched, late=check.late)
        checks.append(check)
    return checks


def _from_sketches(
    trial: Trial, baseline: str, reference: Sketches, tolerance: Tolerance
) -> AnswerCheck:
    """Check a trial by its sketches, if it is an earlier release's or had another baseline."""

    def match(answer: Sketches | None) -> Match | None:
        is_comparable = answer and reference and are_of_one_release(answer, reference)
        return compare_sketches(answer or {}, reference, tolerance) if is_comparable else None

    def broken(answer: Sketches | None) -> str | None:
        names = [name for name, output in (answer or {}).items() if not output.finite]
        return f"NaN or infinity in its {names[0]}" if names else None

    check = trial.answer_check or AnswerCheck(
        baseline, broken=broken(trial.answer), broken_late=broken(trial.late_answer)
    )
    return replace(check, early=match(trial.answer), late=match(trial.late_answer))


def repeatable_answer(evidence: Evidence, name: str) -> Sketches | None:
    """A variant's answer, unless it has none, or its own trials disagree on it."""
    answers, settings = evidence.answers(name), evidence.run.variants[name].settings
    tolerance = Tolerance.between(settings, settings)
    if not answers or _differing(compare_sketches(one, answers[0], tolerance) for one in answers):
        return None
    return answers[0]


def compare_runs(new: Sketches, old: Sketches, ours: Settings, theirs: Settings) -> OutputCheck:
    """Compare a variant's answers in two runs."""
    if not are_of_one_release(new, old):
        return OutputCheck(reason=_OTHER_RELEASE)
    tolerance = Tolerance.between(ours, theirs, model_precision(old), one_model=False)
    return _result_of(compare_sketches(new, old, tolerance))


def _differing(matches: Iterable[Match | None]) -> dict[str, str]:
    """The first fault that was found in each output."""
    found: dict[str, str] = {}
    for match in filter(None, matches):
        found |= {name: fault for name, fault in match.differing.items() if name not in found}
    return found


def _first(reasons: Iterable[str | None]) -> str | None:
    return next(filter(None, reasons), None)
