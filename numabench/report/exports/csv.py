"""CSV: a row for each variant of a run, or for each finding of a check."""

import csv
import io
from collections.abc import Iterator
from dataclasses import astuple

from numabench.analysis.regression.gate import Judgement
from numabench.analysis.stats.intervals import Interval
from numabench.analysis.summary.fields import StepTimes, Summary
from numabench.report.exports.exported_run import ExportedRun
from numabench.report.text import words

_Cell = str | float | None
_CONFIRMATION = {True: "confirmed", False: "unconfirmed", None: None}
_FORMULA_STARTS = ("=", "+", "-", "@")


def export(exported_run: ExportedRun) -> str:
    rows = (
        _findings(exported_run.judgement)
        if exported_run.judgement
        else _variants(exported_run.summary)
    )
    text = io.StringIO()
    csv.writer(text).writerows(map(_as_text, row) for row in rows)
    return text.getvalue()


def _as_text(cell: _Cell) -> _Cell:
    """The cell, with an apostrophe before it if a spreadsheet would run it as a formula."""
    if isinstance(cell, str) and (cell[:1].isspace() or cell.startswith(_FORMULA_STARTS)):
        return f"'{cell}"
    return cell


def _bounds(interval: Interval | None) -> tuple[_Cell, ...]:
    return astuple(interval) if interval else (None, None, None)


def _variants(summary: Summary) -> Iterator[tuple[_Cell, ...]]:
    yield (
        *("variant", "baseline", "status", "verdict", "speedup", "speedup_low", "speedup_high"),
        *("items_per_s", "items_per_s_low", "items_per_s_high", "unit"),
        *("mean_ms", "p50_ms", "p90_ms", "p99_ms", "peak_rss_mib", "peak_gpu_mib", "startup_s"),
        *("rounds", "steps", "output", "reason"),
        *("served_per_s", "capacity_per_s", "capacity_per_s_low", "capacity_per_s_high"),
        *("latency_mean_ms", "latency_p50_ms", "latency_p90_ms", "latency_p99_ms"),
        *("confirmation", "confirmed_per_s"),
        *("quality_kept", "quality_kept_low", "quality_kept_high", "quality_shortfall"),
    )
    for v in summary.variants:
        yield (
            *(v.name, v.baseline, v.status, words.verdict(v), *_bounds(v.speedup)),
            *(*_bounds(v.intervals.get("items_per_s")), v.unit),
            *(*astuple(v.step_ms), v.peak_rss_mib, v.peak_gpu_mib, v.startup_s),
            *(v.rounds, v.steps, v.output.check, v.reason),
            v.requests.served_per_s if v.requests else None,
            *_bounds(v.requests.capacity_per_s if v.requests else None),
            *astuple(v.requests.latency_ms if v.requests else StepTimes()),
            *(_CONFIRMATION[v.confirmed], v.confirmed_per_s),
            *(*_bounds(v.quality.kept if v.quality else None), v.quality_shortfall),
        )


def _findings(judgement: Judgement) -> Iterator[tuple[_Cell, ...]]:
    yield "variant", "metric", "outcome", "ratio", "ratio_low", "ratio_high", "threshold", "reason"
    for f in judgement.findings:
        yield f.variant, f.metric, f.outcome, *_bounds(f.ratio), f.threshold, f.reason
    for outcome, names in (("added", judgement.added), ("removed", judgement.removed)):
        for name in names:
            yield name, "status", outcome, *_bounds(None), None, None
