"""The plots with a row for each variant. Those of a large run come in parts, on one scale."""

from dataclasses import dataclass

import numpy as np
from matplotlib.figure import Figure

from numabench.analysis.evidence import Evidence
from numabench.analysis.summary.fields import Summary, VariantSummary
from numabench.errors import counted
from numabench.report.plots.slices import contested_winners
from numabench.report.plots.style import (
    VERDICT_COLOURS,
    errors,
    figure_column,
    fit,
    legend_below,
    new_figure,
    row_figure,
    winner_word,
)
from numabench.report.text import words
from numabench.report.text.names import labels
from numabench.report.text.table import rows

_ROWS_IN_PART = 40
_MOST_PARTS = 6
_LOOKS = {
    "": (VERDICT_COLOURS[None], "D"),
    "faster": (VERDICT_COLOURS["faster"], ">"),
    "slower": (VERDICT_COLOURS["slower"], "<"),
    "same": (VERDICT_COLOURS["same"], "s"),
    "unclear": (VERDICT_COLOURS["unclear"], "o"),
    "no gain": (VERDICT_COLOURS["same"], "o"),
    "ruled out": (VERDICT_COLOURS["unclear"], "x"),
    "no effect": (VERDICT_COLOURS["unclear"], "s"),
    "misplaced": ("#E69F00", "P"),
    "slowing": ("#E69F00", "v"),
    "unsettled": ("#E69F00", "d"),
    "unfinished": ("#E69F00", "h"),
    "leaking": ("#E69F00", "p"),
    "implausible": ("#E69F00", "*"),
    "not synced": ("#E69F00", "^"),
    "loses quality": ("#CC79A7", "s"),
    "quality unclear": ("#E69F00", "X"),
    "unscored": ("#E69F00", "o"),
    "wrong": ("#CC79A7", "X"),
    "overloaded": ("#CC79A7", "^"),
    "errors": ("#CC79A7", "P"),
    "did not hold": ("#CC79A7", "X"),
    "over limit": ("#CC79A7", "v"),
}


@dataclass(frozen=True)
class Part:
    """The variants that share one figure."""

    variants: list[VariantSummary]
    whole: list[VariantSummary]
    suffix: str


def parts_of(summary: Summary) -> list[Part]:
    whole = rows(summary)
    count = -(-len(whole) // _ROWS_IN_PART)
    if count < 2:
        return [Part(whole, whole, "")] * count
    size, parts = -(-len(whole) // count), []
    for start in range(0, len(whole), size)[:_MOST_PARTS]:
        some = whole[start : start + size]
        suffix = f": variants {start + 1} to {start + len(some)} of {len(whole)}"
        parts.append(Part(some, whole, suffix))
    return parts


def speedups(part: Part, summary: Summary) -> Figure | None:
    if not any(variant.verdict for variant in part.whole):
        return None
    names = [variant.name for variant in part.variants]
    caption = (
        "The intervals hold together at 95%. One that runs off the plot, or is missing, "
        "comes from too few rounds."
    )
    winners = contested_winners(summary)
    bold = [row for row, name in enumerate(names) if name in winners]
    title = f"Speed-up over the baseline{part.suffix}"
    figure, [axes] = row_figure(title, names, caption, bold=bold)
    texts = [_speedup_text(variant, variant.name in winners) for variant in part.variants]
    figure_column(axes, "speed-up", texts, bold)
    margin, handles = summary.threshold, {}
    band = axes.axvspan(1 - margin, 1 + margin, color="#ececec", zorder=0)
    axes.axvline(1, color="#555555", linewidth=0.8)
    for verdict, (colour, marker) in _LOOKS.items():
        found = {
            row: variant.speedup
            for row, variant in enumerate(part.variants)
            if variant.speedup and not variant.same_as and words.label(variant, margin) == verdict
        }
        if found:
            values, bars = [one.value for one in found.values()], errors(list(found.values()))
            handles[verdict or "reference"] = axes.errorbar(
                values, list(found), xerr=bars, fmt=marker, color=colour, capsize=3, ms=5
            )
    intervals = [variant.speedup for variant in part.whole if variant.speedup]
    low = min(1 - margin, *(one.low or one.value for one in intervals))
    high = max(1 + margin, *(one.high or one.value for one in intervals))
    axes.set_xlim(low - 0.04 * (high - low), high + 0.04 * (high - low))
    fit(axes, "x", [one.value for one in intervals])
    axes.set_xlabel("throughput over the baseline's")
    legend_below(figure, [*handles.values(), band], [*handles, f"within {100 * margin:g}%"])
    return figure


def _speedup_text(variant: VariantSummary, is_winner: bool) -> str:
    if variant.same_as:
        return f"as {labels([variant.same_as], 20, 1)[0]}"
    text = words.times(variant.speedup) if variant.speedup and variant.verdict else "baseline"
    return f"{text}, {winner_word(variant)}" if is_winner else text


def step_times(part: Part, evidence: Evidence) -> Figure | None:
    if len(part.whole) == 1:
        return _histogram(part.whole[0], evidence)
    caption = (
        "A box holds the median and the middle half of the steps, its line runs from the 1st to "
        "the 99th percentile, and the cross is the slowest step."
    )
    names = [variant.name for variant in part.variants]
    figure, [axes] = row_figure(f"Step times{part.suffix}", names, caption)
    shares = [0.01, 0.25, 0.5, 0.75, 0.99, 1]
    quantiles = [np.quantile(evidence.steps_of(evidence.samples[name]), shares) for name in names]
    p1, p25, p50, p75, p99, slowest = 1e3 * np.transpose(quantiles)
    y = np.arange(len(names))
    colours = [_LOOKS[words.verdict(variant)][0] for variant in part.variants]
    axes.hlines(y, p1, p99, colours, linewidth=1)
    axes.hlines(y, p25, p75, colours, linewidth=10, alpha=0.35)
    axes.scatter(p50, y, 110, colours, marker="|", linewidths=2)
    axes.scatter(slowest, y, 14, colours, marker="x", linewidths=1)
    means = [variant.step_ms.mean or 0 for variant in part.whole]
    span = [min(*p1, *means), max(*slowest, *means)]
    axes.update_datalim([(value, 0) for value in span])
    axes.autoscale(axis="x")
    fit(axes, "x", span)
    axes.set_xlabel("ms for a step")
    return figure


def _histogram(variant: VariantSummary, evidence: Evidence) -> Figure | None:
    times = 1e3 * evidence.steps_of(evidence.samples[variant.name]).astype(float)
    if np.isclose(times.min(), times.max()):
        return None
    figure = new_figure("Step times", 3, f"{counted(len(times), 'step')} of {variant.name}.")
    axes = figure.subplots()
    edges = np.geomspace(max(times.min(), 1e-6), times.max(), 60)
    axes.stairs(np.histogram(times, edges)[0], edges, fill=True, color=VERDICT_COLOURS["faster"])
    fit(axes, "x", [edges[0], edges[-1]])
    axes.set(xlabel="step time (ms)", ylabel="steps")
    return figure
