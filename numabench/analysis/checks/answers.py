"""Whether a variant computes what its baseline does. docs/method.md gives the reasoning."""

import math
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Literal, NamedTuple

from numabench.analysis.evidence import Evidence
from numabench.plan.records import Planned
from numabench.scenario.settings import Scope, Settings
from numabench.store.records import Output

Answer = dict[str, Output]


class _Tolerance(NamedTuple):
    inference: float
    training: float
    """These two are shares of the signal."""
    rounding: float
    """A share of the whole output, which the number format alone may cost."""


_TOLERANCES = {
    "float32": _Tolerance(1e-3, 2e-2, 2e-6),
    "float16": _Tolerance(2e-2, 0.2, 5e-4),
    "bfloat16": _Tolerance(0.1, 0.4, 4e-3),
}
_MIXED = {
    "auto_mixed_precision": "float16",
    "auto_mixed_precision_mkl": "bfloat16",
    "auto_mixed_precision_onednn_bfloat16": "bfloat16",
}
_JITTERS = 3
_BLIND = 0.5
"""A check that would let an error of this share of the signal pass proves nothing."""


@dataclass(frozen=True)
class OutputCheck:
    check: Literal["passed", "failed", "unchecked"] = "unchecked"
    error: float | None = None
    """The largest distance from the baseline's, as a share of what the inputs account for."""
    tolerance: float | None = None
    reason: str | None = None
    changed: bool = False
    """Whether it failed only by differing from the old side of a check, as a new model may."""


def check_output(evidence: Evidence, name: str) -> OutputCheck:
    variant = evidence.run.variants[name]
    baseline = evidence.run.variants[variant.baseline]
    answers, references = evidence.answers(name), evidence.answers(baseline.name)
    if broken := [key for answer in answers for key in answer if not answer[key].finite]:
        return OutputCheck("failed", reason=f"NaN or infinity in its {broken[0]}")
    if broken := _broken_late(evidence, variant):
        return OutputCheck("failed", reason=f"NaN or infinity in its {broken[0]} after many steps")
    if variant.settings.command:
        return OutputCheck(reason="numabench does not see what a command computes")
    if not answers or not references:
        return OutputCheck(reason="the step returns no numbers")
    if not all(output.finite for output in references[0].values()):
        return OutputCheck(reason="the baseline computes NaN or infinity")

    settings = (variant.settings, baseline.settings)
    result = compare_answers(answers[-1], references[0], *settings)
    if result.check != "failed":
        result = _changed_late(evidence, variant, baseline) or result
    if result.check != "failed":
        return result
    if excuse := _why_answers_may_differ(evidence, variant, baseline):
        return OutputCheck(reason=excuse)
    return replace(result, changed=evidence.run.header.check is not None)


def _why_answers_may_differ(evidence: Evidence, variant: Planned, baseline: Planned) -> str | None:
    ours, theirs, references = variant.settings, baseline.settings, evidence.answers(baseline.name)
    keys = () if evidence.run.header.check else Settings.names_in(Scope.ANSWER)
    if differing := [key for key in keys if ours.at(key) != theirs.at(key)]:
        return f"another '{differing[0]}' rightly gives another output"
    if not _all_match(references[1:], references[0], theirs):
        return "the baseline's own result differs from one process to the next"
    graph = evidence.graph(baseline.name)
    if graph and graph.random and ours.xla != theirs.xla:
        return "the step draws random numbers, and XLA draws other ones"
    if graph and graph.random and len(references) < 2:
        return "the step draws random numbers, and the baseline ran only once"
    return None


def repeatable_answer(evidence: Evidence, name: str) -> Answer | None:
    """A variant's answer, unless it has none, or its own trials disagree on it."""
    answers, settings = evidence.answers(name), evidence.run.variants[name].settings
    return answers[0] if answers and _all_match(answers[1:], answers[0], settings) else None


def _all_match(answers: list[Answer], reference: Answer, settings: Settings) -> bool:
    return all(compare_answers(one, reference, settings).check != "failed" for one in answers)


def _broken_late(evidence: Evidence, variant: Planned) -> list[str]:
    """Training on made-up targets may diverge by itself, which the baseline then shows too."""

    def broken(name: str) -> list[str]:
        return [key for late in evidence.late_answers(name) for key in late if not late[key].finite]

    excused = variant.settings.mode == "training" and broken(variant.baseline)
    return [] if excused else broken(variant.name)


def _changed_late(evidence: Evidence, variant: Planned, baseline: Planned) -> OutputCheck | None:
    """Trials differ in length, so late answers compare only if the baseline's never changes."""
    reference, unchanging = evidence.answers(baseline.name)[0], evidence.late_answers(baseline.name)
    if len(unchanging) < 2 or not _all_match(unchanging, reference, baseline.settings):
        return None
    for late in evidence.late_answers(variant.name):
        result = compare_answers(late, reference, variant.settings, baseline.settings)
        if result.check == "failed":
            return replace(result, reason=f"after many steps, {result.reason}")
    return None


def compare_answers(answer: Answer, reference: Answer, *settings: Settings) -> OutputCheck:
    if answer.keys() != reference.keys():
        return OutputCheck("failed", reason="it has other outputs than its baseline")
    tolerance = max(_TOLERANCES[precision] for one in settings for precision in _precisions(one))
    share = tolerance.training if settings[0].mode == "training" else tolerance.inference
    judged = []
    for name, wanted in reference.items():
        pairs = zip_longest(answer[name].sketch, wanted.sketch, fillvalue=0.0)
        distance, size = math.hypot(*(a - b for a, b in pairs)), math.hypot(*wanted.sketch)
        rounding = (tolerance if wanted.rounded else _TOLERANCES["float32"]).rounding
        allowed = share * wanted.signal + rounding * size + _magnified(wanted, size, tolerance)
        if distance > allowed or allowed < _BLIND * wanted.signal:
            scale = wanted.signal or size or 1
            judged.append((distance > allowed, distance / scale, allowed / scale, name))
    if not judged:
        return OutputCheck(
            reason="the output hardly depends on the input, so an error would not show"
        )
    wrong, error, allowed, name = max(judged)
    if not wrong:
        return OutputCheck("passed", error, allowed)
    reason = (
        f"its {name} is off by {100 * error:,.2f}% of how much it varies with the input, where "
        f"{100 * allowed:,.2f}% is allowed"
    )
    return OutputCheck("failed", error, allowed, reason)


def _magnified(wanted: Output, size: float, tolerance: _Tolerance) -> float:
    """What rounding costs in a model that magnifies it. In most, that is nothing."""
    finest = _TOLERANCES["float32"].rounding
    return _JITTERS * max(0, wanted.jitter - finest * size) * tolerance.rounding / finest


def _precisions(settings: Settings) -> list[str]:
    mixed = [precision for name, precision in _MIXED.items() if settings.at(f"grappler.{name}")]
    # A GPU multiplies float32 as TensorFloat-32, which has the digits of float16.
    return [settings.precision, *mixed, *(["float16"] if settings.on_gpu else [])]
