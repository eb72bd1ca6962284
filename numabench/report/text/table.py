"""The columns of the table of variants."""

from collections.abc import Callable
from dataclasses import dataclass

from numabench.analysis.summary.fields import RequestSummary, Summary, VariantSummary
from numabench.report.text import quality, words
from numabench.report.text.words import UNKNOWN, number


@dataclass(frozen=True)
class Column:
    title: str
    cell: Callable[[VariantSummary], str]
    numeric: bool = True
    essential: bool = True
    """Whether it is shown in a narrow terminal too."""


def rows(summary: Summary) -> list[VariantSummary]:
    """Each baseline, followed by its variants from the fastest down."""
    order = list(summary.winners)
    return sorted(
        summary.measured,
        key=lambda v: (
            order.index(v.baseline),
            v.name != v.baseline,
            -v.speedup.value if v.speedup else 0,
        ),
    )


def leading(summary: Summary, count: int) -> list[VariantSummary]:
    """The first baseline, the variants that beat theirs, and then the rest as in the table."""
    winners = set(summary.winners.values()) - summary.winners.keys()
    ranked = rows(summary)
    return (ranked[:1] + sorted(ranked[1:], key=lambda v: v.name not in winners))[:count]


def columns(summary: Summary) -> list[Column]:
    goal, units = summary.goal, {variant.unit for variant in summary.measured}
    unit = units.pop() if len(units) == 1 else "items"

    def percentile(key: str) -> Column:
        wanted = key in goal.percentiles
        return Column(f"{key} ms", lambda v: number(getattr(v.latency_ms, key)), essential=wanted)

    kept = Column("quality kept", lambda v: quality.cell(v, summary), numeric=False)
    several_nodes = len(summary.machine["topology"]["nodes"]) > 1
    on_gpu = any(variant.peak_gpu_mib for variant in summary.measured)
    return [
        Column("variant", lambda v: v.name, numeric=False),
        Column("step ms", lambda v: number(v.step_ms.mean)),
        percentile("p50"),
        percentile("p99"),
        *_rate_columns(summary, unit),
        *_training_columns(summary),
        Column("peak MiB", lambda v: number(v.peak_rss_mib)),
        *([Column("GPU MiB", lambda v: number(v.peak_gpu_mib))] if on_gpu else []),
        Column("CPUs", lambda v: f"{v.cpu_use or 0:.1f}", essential=False),
        Column("start s", lambda v: number(v.startup_s), essential=False),
        *([Column("local", _local_share)] if several_nodes else []),
        Column("over winner", _over_winner, essential=False),
        Column("output", words.output, numeric=False, essential=False),
        *([kept] if summary.quality else []),
        Column("speed-up", _speedup, numeric=False),
        Column("verdict", lambda v: words.label(v, summary.threshold), numeric=False),
    ]


def _rate_columns(summary: Summary, unit: str) -> list[Column]:
    def of_requests(show: Callable[[RequestSummary], str]) -> Callable[[VariantSummary], str]:
        return lambda variant: show(variant.requests) if variant.requests else UNKNOWN

    settings = [variant.settings for variant in summary.measured]
    rates = {one.rate for one in settings}
    candidates = {
        Column(f"{unit}/s", lambda v: number(v.items_per_s)): None in rates or not rates,
        Column("served/s", of_requests(lambda r: number(r.served_per_s))): rates - {None, "max"},
        Column("offered/s", of_requests(lambda r: number(r.offered_per_s))): "max" in rates,
        Column("capacity/s", of_requests(_capacity), numeric=False): "max" in rates,
        Column("merged", of_requests(lambda r: f"{r.mean_batch:.1f}"), essential=False): any(
            one.batching for one in settings
        ),
    }
    return [column for column, wanted in candidates.items() if wanted]


def _training_columns(summary: Summary) -> list[Column]:
    variants = summary.measured
    batches = {variant.global_batch for variant in variants} - {None}
    candidates = {
        Column("global batch", lambda v: str(v.global_batch or words.UNKNOWN)): len(batches) > 1
        or any(variant.ranks and variant.global_batch for variant in variants),
        Column("input wait", lambda v: _share(v.input.share if v.input else None)): any(
            variant.input for variant in variants
        ),
        Column("scaling", lambda v: _share(v.scaling_efficiency), essential=False): any(
            variant.scaling_efficiency for variant in variants
        ),
    }
    return [column for column, wanted in candidates.items() if wanted]


def _capacity(requests: RequestSummary) -> str:
    return words.figure(requests.capacity_per_s) if requests.capacity_per_s else "none"


def _has_capacity(variant: VariantSummary) -> bool:
    return bool(variant.requests and variant.requests.capacity_per_s)


def _speedup(variant: VariantSummary) -> str:
    if variant.verdict and variant.settings.rate == "max" and not _has_capacity(variant):
        return UNKNOWN
    if variant.same_as:
        return f"as {variant.same_as}"
    return words.ratio(variant.speedup) if variant.speedup and variant.verdict else "1"


def _over_winner(variant: VariantSummary) -> str:
    bound = variant.could_beat_winner_by
    if bound is None:
        return UNKNOWN
    if not words.has_useful_bound(variant):
        return "unknown"
    return f"≤ {words.percent_up(bound)}" if bound > 0 else "no better"


def _local_share(variant: VariantSummary) -> str:
    return _share(variant.placement.local_share if variant.placement else None)


def _share(share: float | None) -> str:
    return UNKNOWN if share is None else f"{share:.0%}"
