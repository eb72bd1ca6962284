"""Bencher Metric Format."""

import hashlib
import json
from collections.abc import Iterator

from numabench.analysis.stats.intervals import Interval
from numabench.analysis.summary.fields import VariantSummary
from numabench.report.exports.exported_run import ExportedRun

_NAME_BYTES = 1024
_NS_PER_MS = 1e6


def export(exported_run: ExportedRun) -> str:
    benchmarks = {
        _name(exported_run.full_name(variant)): dict(_measures(exported_run, variant))
        for variant in exported_run.tracked
    }
    return json.dumps(benchmarks, indent=1) + "\n"


def _name(name: str) -> str:
    """A benchmark's name, shortened if need be, since Bencher refuses a report with a long one."""
    whole = name.encode()
    if len(whole) <= _NAME_BYTES:
        return name
    end = f"-{hashlib.sha256(whole).hexdigest()[:8]}"
    return whole[: _NAME_BYTES - len(end)].decode(errors="ignore") + end


def _measures(
    exported_run: ExportedRun, variant: VariantSummary
) -> Iterator[tuple[str, dict[str, float]]]:
    """A variant's measures. Bencher's own `latency` is in ns, and its `throughput` per second."""
    intervals = variant.intervals
    yield "latency", _metric(_step_ms(variant), _NS_PER_MS)
    yield "throughput", _metric(intervals["items_per_s"])
    yield "peak-memory-mib", _metric(intervals["peak_rss_mib"])
    if "p99_ms" in intervals:
        yield "latency-p99", _metric(intervals["p99_ms"], _NS_PER_MS)
    if variant.confirmed_per_s:
        yield "confirmed-rate", _metric(Interval(variant.confirmed_per_s))
    if variant.quality:
        yield "quality-kept", _metric(variant.quality.kept)
    if variant.peak_gpu_mib:
        yield "peak-gpu-memory-mib", _metric(Interval(variant.peak_gpu_mib))
    doubts = {
        "unconfirmed": exported_run.is_unconfirmed(variant),
        "files-unverified": exported_run.is_unverified(variant),
        "quality-not-shown": variant.quality_shortfall,
    }
    yield from ((name, _metric(Interval(1))) for name, holds in doubts.items() if holds)
    for finding in exported_run.findings_of(variant):
        if finding.ratio:
            yield f"{finding.metric}-ratio", _metric(finding.ratio)
        if finding.answer_changed:
            yield "answer-changed", _metric(Interval(1))


def _step_ms(variant: VariantSummary) -> Interval:
    """The mean step, with the throughput's relative interval if there is one instance."""
    mean, rate = variant.step_ms.mean or 0, variant.intervals["items_per_s"]
    if len(variant.instances) > 1 or not (rate.low and rate.high):
        return Interval(mean)
    return Interval(mean, mean * (rate.value / rate.high), mean * (rate.value / rate.low))


def _metric(interval: Interval, scale: float = 1) -> dict[str, float]:
    bounds = {"value": interval.value, "lower_value": interval.low, "upper_value": interval.high}
    return {key: scale * value for key, value in bounds.items() if value is not None}
