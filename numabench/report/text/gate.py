"""A gate's judgement in words, the same in the terminal, on the page and in exports."""

from collections.abc import Iterator

from numabench.analysis.metrics import METRICS
from numabench.analysis.regression.gate import Finding, Judgement
from numabench.report.text import words

TITLES = ("variant", "metric", "new / old", "limit", "outcome")
_NAMED = 3


def cells(finding: Finding) -> tuple[str, str, str, str, str]:
    ratio = words.ratio(finding.ratio) if finding.ratio else words.UNKNOWN
    return finding.variant, finding.metric, ratio, _limit(finding), finding.outcome


def _limit(finding: Finding) -> str:
    if finding.threshold is None:
        return words.UNKNOWN
    return f"{'-' if METRICS[finding.metric].higher_is_better else '+'}{100 * finding.threshold:g}%"


def describe(finding: Finding) -> str:
    if finding.metric == "status":
        return f"{finding.variant} does not work"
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
            return "Pass: nothing is worse than the gate allows."
        case "regression":
            return f"Regression: {listed}."
        case "unclear":
            return f"Undecided: {listed}."
    if judgement.differences:
        return "Not comparable: the two sides were not measured alike, or one cannot be read."
    return f"Not comparable: {listed or 'no variant was measured on both sides'}."


def remarks(judgement: Judgement) -> Iterator[str]:
    yield from judgement.differences
    for finding in judgement.findings:
        if finding.reason and finding.ratio:
            yield f"The graph of {finding.variant} changed: {finding.reason}"
        elif finding.reason:
            yield f"{finding.variant}: {finding.reason}"
    for side, names in (("new", judgement.added), ("old", judgement.removed)):
        if names:
            yield f"Only on the {side} side, so not compared: {'; '.join(names)}"
