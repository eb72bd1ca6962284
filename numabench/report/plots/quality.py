"""What speed costs in quality."""

from matplotlib.figure import Figure

from numabench.analysis.checks.quality import score_in_words
from numabench.analysis.stats.intervals import Interval
from numabench.analysis.summary.fields import Summary
from numabench.report.plots.slices import contested_winners
from numabench.report.plots.style import (
    MARKERS,
    PALETTE,
    errors,
    fit,
    legend_below,
    new_figure,
    winner_line,
)
from numabench.report.text.table import leading

_MOST_NAMED = 10
_DEPTH = 5
"""The axis ends this many times the allowed loss below 100%, so that the limit stays readable."""


def speed_against_quality(summary: Summary) -> Figure | None:
    points = {
        one.name: (one.speedup, _in_percent(one.quality.kept))
        for one in leading(summary, len(summary.variants))
        if one.speedup and one.quality
    }
    if not summary.quality or all(kept.low == kept.high for _, kept in points.values()):
        return None
    limit = 100 * summary.quality.keep
    caption = "A variant may win only if its whole interval is above the limit."
    figure = new_figure("Speed against quality", caption=caption)
    axes, handles = figure.subplots(), []
    floor = 100 - _DEPTH * (100 - limit)
    for index, (speed, kept) in enumerate(points.values()):
        colour = PALETTE[(index - 1) % (len(PALETTE) - 1)] if index else "#000000"
        colour, marker = (colour, MARKERS[index]) if index < _MOST_NAMED else ("#aaaaaa", ".")
        if kept.value < floor:
            place = {"xytext": (7, 2), "textcoords": "offset points", "size": 8.5}
            axes.annotate(f"↓ {kept.value:.1f}%", (speed.value, floor), **place)  # type: ignore[arg-type]
            kept = Interval(floor)
        bars = errors([kept]), errors([speed])
        axes.errorbar(speed.value, kept.value, *bars, fmt="none", color=colour, lw=0.9, alpha=0.6)
        handles += axes.plot(speed.value, kept.value, marker, color=colour, zorder=3)
    line = axes.axhline(limit, color="#D55E00", linestyle="--", linewidth=1)
    low, high = axes.get_ylim()
    axes.set_ylim(max(low, floor - 0.04 * (100 - floor)), high)
    axes.axhspan(0, limit, color="#D55E00", alpha=0.05, zorder=0)
    fit(axes, "x", [speed.value for speed, _ in points.values()])
    kept_of = score_in_words(summary.quality.metric).removeprefix("its ").removeprefix("the ")
    axes.set(xlabel="throughput over the baseline's", ylabel=f"% kept: {kept_of}")
    axes.grid()
    winners = contested_winners(summary)
    winner_line(figure, [one for one in summary.measured if one.name in winners])
    names = [*list(points)[:_MOST_NAMED], "the others"][: len(handles)]
    legend_below(figure, [*handles[: len(names)], line], [*names, f"the limit of {limit:g}%"])
    return figure


def _in_percent(share: Interval) -> Interval:
    return Interval(100 * share.value, 100 * (share.low or 0), 100 * (share.high or 0))
