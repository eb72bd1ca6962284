"""The JSON that github-action-benchmark reads as `tool: customSmallerIsBetter`."""

import json
from collections.abc import Iterator

from numabench.analysis.stats.intervals import Interval
from numabench.analysis.summary.fields import VariantSummary
from numabench.report.exports.exported_run import ExportedRun
from numabench.report.text import quality, words

# The action puts names between backticks in a Markdown table, and escapes nothing.
_HARMLESS = str.maketrans("`|\n\r", "'¦  ")


def export(exported_run: ExportedRun) -> str:
    entries = [
        entry for variant in exported_run.tracked for entry in _entries(exported_run, variant)
    ]
    return json.dumps(entries, indent=1) + "\n"


def _entries(
    exported_run: ExportedRun, variant: VariantSummary
) -> Iterator[dict[str, str | float]]:
    """A variant's entries. Smaller must be better, so throughput is the time for an item."""
    rate = variant.intervals["items_per_s"]
    item_ms = Interval(1e3 / rate.value, rate.high and 1e3 / rate.high, rate.low and 1e3 / rate.low)
    figures: list[tuple[str, str, str, Interval | None]] = [
        ("throughput", "time", f"ms/{variant.unit.removesuffix('s')}", item_ms),
        ("memory", "memory", "MiB", variant.intervals["peak_rss_mib"]),
        ("p99", "p99", "ms", variant.intervals.get("p99_ms")),
    ]
    ratios = {finding.metric: finding.ratio for finding in exported_run.findings_of(variant)}
    for metric, title, unit, figure in figures:
        if figure is None:
            continue
        extra = f"{variant.rounds} rounds on {exported_run.header.host.cpu}"
        if ratio := ratios.get(metric):
            extra += f"\n{metric}, new / old: {words.ratio(ratio)}"
        if any(finding.answer_changed for finding in exported_run.findings_of(variant)):
            extra += "\nits answer changed"
        if loss := variant.quality_shortfall or quality.keeping(variant, exported_run.summary):
            extra += f"\n{loss}"
        if variant.confirmed_per_s:
            extra += f"\nconfirmed at {words.rate(variant.confirmed_per_s)} requests a second"
        if exported_run.is_unconfirmed(variant):
            extra += "\nunconfirmed under sustained load"
        if exported_run.is_unverified(variant):
            extra += "\nthe files that each side used are unverified"
        name = f"{exported_run.full_name(variant)}: {title}".translate(_HARMLESS)
        value = float(f"{figure.value:.6g}")  # The action prints every digit.
        entry: dict[str, str | float] = {"name": name, "unit": unit, "value": value, "extra": extra}
        if figure.low and figure.high:
            entry["range"] = f"± {(figure.high - figure.low) / 2:.2g}"
        yield entry
