"""Judging the newest runs of a track against its pinned baseline."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from numabench.analysis.metrics import METRICS
from numabench.analysis.regression.change_points import drift_of
from numabench.analysis.regression.compare import compare, stored_figures
from numabench.analysis.regression.gate import Finding, Judgement, outcome_of
from numabench.analysis.regression.history import Track
from numabench.store.run_index import IndexedRun
from numabench.store.snapshot import Snapshot

MOST_RUNS = 10


def runs_to_judge(track: Track, pinned: Sequence[Snapshot]) -> list[IndexedRun]:
    """The newest runs since both the pin and the last change of level."""
    start = max((change.run for trace in track.traces for change in trace.changes), default=0)
    since = datetime.fromisoformat(pinned[-1].stamp.started).timestamp()
    stamps = [run.stamp for run in pinned]
    runs = [run for run in track.runs[start:] if run.time >= since and run.stamp not in stamps]
    return runs[-MOST_RUNS:]


def judge_pinned(track: Track, pinned: Sequence[Snapshot], recent: Sequence[Snapshot]) -> Judgement:
    """Judge the newest run. Where it is unclear, earlier runs may confirm what it suggests."""
    stamps = [run.stamp for run in track.runs]
    deleted = [run for run in pinned if run.stamp not in stamps]
    drifts = {}
    for trace in track.traces:
        earlier = [figure.value for figure in stored_figures(deleted, trace.variant, trace.metric)]
        if drift := drift_of([*earlier, *filter(None, trace.values)]):
            drifts[trace.variant, trace.metric] = drift
    gate = track.runs[-1].gate
    alone, together = (compare(pinned, runs, gate, drifts) for runs in (recent[-1:], recent))
    findings = tuple(
        pooled if own.outcome == "unclear" and pooled.outcome == _suggested(own) else own
        for own, pooled in zip(alone.findings, together.findings, strict=True)
    )
    return replace(alone, outcome=outcome_of(findings), findings=findings)


def _suggested(finding: Finding) -> str:
    if finding.ratio is None or finding.threshold is None:
        return finding.outcome
    loss = (finding.ratio.value - 1) * (-1 if METRICS[finding.metric].higher_is_better else 1)
    return "regression" if loss > finding.threshold else "pass"
