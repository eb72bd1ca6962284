"""What throughput costs in latency and in memory."""

from matplotlib.figure import Figure

from numabench.analysis.summary.fields import Summary
from numabench.report.plots.bars import PAIRING
from numabench.report.plots.slices import Slices, rate_label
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


def throughput_against_costs(summary: Summary) -> Figure | None:
    points = {point.name: point for point in Slices(summary).launches()}
    ranked = [one for one in leading(summary, len(summary.variants)) if one.name in points]
    variants = [variant for variant in ranked if variant.unit == ranked[0].unit]
    if len(variants) < 2:
        return None
    # The highest percentile that all have enough steps for.
    of_what = "latency" if variants[0].requests else "steps"
    latencies = [(f"{key}_ms", f"{key} of {of_what} (ms)") for key in ("p99", "p90", "p50")]
    costs = [cost for cost in latencies if all(cost[0] in v.intervals for v in variants)][:1]
    costs.append(("peak_rss_mib", "peak resident memory (MiB)"))
    title = f"Throughput against {'latency and memory' if len(costs) > 1 else 'memory'}"
    caption = f"Up and to the left is better. Lines are the intervals. {PAIRING}"
    figure = new_figure(title, 3.8, caption)
    rates = [points[variant.name].rate for variant in variants]
    panels = figure.subplots(1, len(costs), squeeze=False)[0]
    for axes, (key, cost_label) in zip(panels, costs, strict=True):
        figures, handles = [variant.intervals[key] for variant in variants], []
        for index, (x, y) in enumerate(list(zip(figures, rates, strict=True))[:_MOST_NAMED]):
            colour = PALETTE[(index - 1) % (len(PALETTE) - 1)] if index else "#000000"
            bars = errors([y]), errors([x])
            axes.errorbar(x.value, y.value, *bars, fmt="none", color=colour, lw=0.8, alpha=0.5)
            handles += axes.plot(x.value, y.value, MARKERS[index], color=colour, zorder=3)
        x_values, y_values = ([one.value for one in side] for side in (figures, rates))
        if len(variants) > _MOST_NAMED:
            rest = x_values[_MOST_NAMED:], y_values[_MOST_NAMED:]
            handles += axes.plot(*rest, ".", color="#aaaaaa", zorder=1)
        fit(axes, "x", x_values, zero=key == "peak_rss_mib")
        fit(axes, "y", y_values)
        axes.set(xlabel=cost_label, ylabel=rate_label(variants[0]))
        axes.grid()
    names = [variant.name for variant in variants[:_MOST_NAMED]]
    winner_line(figure, [one for one in variants if points[one.name].is_winner])
    legend_below(figure, handles, [*names, "the others"][: len(handles)])
    return figure
