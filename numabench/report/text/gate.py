"""A gate's judgement in words, the same in the terminal, on the page and in exports."""

from collections.abc import Iterator

from numabench.analysis.metrics import METRICS
from numabench.analysis.regression.gate import Finding, Judgement
from numabench.analysis.summary.fields import Summary
from numabench.report.text import decision, names, words
from numabench.store.run import Run

TITLES = ("variant", "metric", "new / old", "limit", "outcome")
_NAMED = 3


def cells(finding: Finding) -> tuple[str, str, str, str, str]:
    ratio = words.ratio(finding.ratio) if finding.ratio else words.UNKNOWN
    if finding.metric == "output" and finding.outcome != "unclear":
        ratio = "changed" if finding.reason else "same"
    if finding.metric == "files":
        ratio = "unverified"
    return finding.variant, finding.metric, ratio, _limit(finding), finding.outcome


def _limit(finding: Finding) -> str:
    if finding.threshold is None:
        return words.UNKNOWN
    may_fall = finding.metric == "quality" or METRICS[finding.metric].higher_is_better
    return f"{'-' if may_fall else '+'}{100 * finding.threshold:g}%"


def describe(finding: Finding) -> str:
    if finding.metric == "confirmation":
        return f"{finding.variant} passed in short turns, but that is unconfirmed"
    if finding.metric == "files":
        return f"the files that {finding.variant} used on each side are unverified"
    if finding.metric == "status":
        return f"{finding.variant} does not work as it should"
    if finding.metric == "output" and finding.outcome != "unclear":
        return f"the answer of {finding.variant} {'changed' if finding.reason else 'is the same'}"
    if finding.ratio is None:
        return f"the {finding.metric} of {finding.variant} is not known"
    if finding.outcome == "unclear":
        return (
            f"the {finding.metric} of {finding.variant} is {words.ratio(finding.ratio)} times the "
            f"old, which may be beyond the limit of {_limit(finding)}"
        )
    change = finding.ratio.value - 1
    moved = f"{'rose' if change > 0 else 'fell'} by {abs(change):.1%}"
    return f"the {finding.metric} of {finding.variant} {moved} (limit {_limit(finding)})"


def sentence(judgement: Judgement) -> str:
    deciding = [f for f in judgement.findings if f.outcome == judgement.outcome]
    named = 1 if judgement.outcome == "unclear" else _NAMED  # A doubt takes more words.
    listed = "; ".join(map(describe, deciding[:named]))
    listed += f"; and {len(deciding) - named} more" if len(deciding) > named else ""
    match judgement.outcome:
        case "pass":
            return f"Pass: nothing is worse than the gate allows{_reservations(judgement)}."
        case "regression":
            return f"Regression: {listed}."
        case "unclear":
            return f"Undecided: {listed}."
    if judgement.differences:
        return "Not comparable: the two sides were not measured alike, or one cannot be read."
    return f"Not comparable: {listed or 'no variant was measured on both sides'}."


def undecided_advice(summary: Summary, run: Run) -> str:
    if any(variant.quality_shortfall for variant in summary.measured):
        return "To decide it, give more rows as 'inputs'; to let it pass, add --allow-unclear."
    options = decision.more_options(summary.more_s, run)
    return f"To decide it, repeat the command with {options}; to let it pass, add --allow-unclear."


def _reservations(judgement: Judgement) -> str:
    """What the reader of a pass must not overlook."""
    parts = [describe(f) for f in judgement.findings if f.answer_changed or f.metric == "files"]
    if lone := [*judgement.added, *judgement.removed]:
        verb = "is" if len(lone) == 1 else "are"
        parts.append(f"{names.listed(lone)} {verb} on one side only, and not compared")
    if not judgement.confirms:
        parts.append("confirmation under sustained load was not asked for")
    return f", but {'; '.join(parts[:_NAMED])}" if parts else ""


def remarks(judgement: Judgement) -> Iterator[str]:
    yield from judgement.differences
    for finding in judgement.findings:
        if finding.reason and finding.ratio and finding.metric in METRICS:
            yield f"The graph of {finding.variant} changed: {finding.reason}"
        elif finding.reason:
            yield f"{finding.variant}: {finding.reason}"
        if finding.runs > 1:
            yield (
                f"The newest run left the {finding.metric} of {finding.variant} undecided, so its "
                f"figure is that of the newest {finding.runs} runs together."
            )
    for side, lone in (("new", judgement.added), ("old", judgement.removed)):
        if lone:
            yield f"Only on the {side} side, so not compared: {'; '.join(lone)}"
    if judgement.longest_trial_steps:
        yield words.reach(judgement.longest_trial_steps, "Each side")
