"""What limits a variant, and how much is left to gain, in words."""

from collections.abc import Iterator

from numabench.analysis.roofline import Roofline
from numabench.analysis.summary.fields import Summary, VariantSummary
from numabench.report.text.names import listed
from numabench.report.text.words import UNKNOWN, figure, number

HEADINGS = ("variant", "bound by", "share of roof", "GFLOP a step", "MiB read", "GFLOP/s")
_PEAKS = {
    "compute": "its CPUs' peak arithmetic",
    "memory": "its memory's peak bandwidth",
    "cache": "its cache's peak bandwidth",
}
_LEAST_GAIN = 1.05
"""The least gain worth stating. The peak is itself a measurement, so less says nothing."""


def limit_of(variant: VariantSummary) -> str:
    """What binds a variant, and how much is left. It is empty if it has no roofline."""
    roofline = variant.roofline
    if roofline is None:
        return ""
    name = "The baseline" if variant.name == "baseline" else variant.name
    peak = "cache" if roofline.roof == "memory" and roofline.fits_in_cache else roofline.roof
    reached = f"{_percent(roofline.share)} of {_PEAKS[peak]}"
    if roofline.bound == "overhead":
        return (
            f"{name} is bound by overhead, at {reached}. Its time goes to small ops, calls, idle "
            "CPUs, or ops other than matrix products and convolutions."
        )
    gain = 1 / roofline.share
    left = f"more than {gain:.2f}×" if gain >= _LEAST_GAIN else "noticeably"
    if roofline.bound == "compute":
        return (
            f"{name} is bound by compute, at {reached}: no float32 launch on them can gain {left}."
        )
    return (
        f"{name} is bound by memory, at {reached}: no float32 launch with this batch and placement "
        f"can gain {left}. {_placement(roofline)}"
    )


def _placement(roofline: Roofline) -> str:
    reads = f"Each step reads {number(roofline.read_mib_per_step)} MiB"
    if roofline.fits_in_cache:
        return f"{reads}, which fits in the cache, so placement matters less than the cache does."
    return (
        f"{reads}, so the placement of its memory matters, and a larger batch reads less an item."
    )


def _percent(share: float) -> str:
    return f"{share:.0%}" if share >= 0.01 else "under 1%"


def table(variants: list[VariantSummary]) -> tuple[list[str], list[list[str]]]:
    """The headings and rows of each variant's roofline and of what it gets from a CPU."""
    units = {variant.unit for variant in variants}
    cost = f"{units.pop() if len(units) == 1 else 'items'} per CPU-second"
    headings = HEADINGS if any(variant.roofline for variant in variants) else HEADINGS[:1]
    rows = [
        [*_cells(v)[: len(headings)], figure(v.items_per_cpu_s) if v.items_per_cpu_s else UNKNOWN]
        for v in variants
    ]
    return [*headings, cost], rows


def _cells(variant: VariantSummary) -> list[str]:
    if not (roofline := variant.roofline):
        return [variant.name, *[UNKNOWN] * (len(HEADINGS) - 1)]
    figures = (roofline.gflop_per_step, roofline.read_mib_per_step, roofline.gflop_per_s)
    return [variant.name, roofline.bound, _percent(roofline.share), *map(number, figures)]


def reasons_for_none(summary: Summary) -> Iterator[str]:
    names: dict[str, list[str]] = {}
    for variant in summary.measured:
        if variant.no_roofline:
            names.setdefault(variant.no_roofline, []).append(variant.name)
    for reason, alike in names.items():
        yield f"There is no roofline for {listed(alike)}: {reason}."
