"""The plots that set several runs side by side."""

from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from numabench.analysis.stats.intervals import Interval
from numabench.analysis.summary.fields import Summary
from numabench.report.plots.slices import rate_label
from numabench.report.plots.style import MARKERS, PALETTE, errors, fit, legend_below, row_figure

_MOST_MARKS = 80


def side_by_side(runs: Mapping[str, Summary], names: Sequence[str]) -> Figure | None:
    """Each variant's throughput and speed-up in several runs, which are keyed by label."""
    found = [{v.name: v for v in run.measured if not v.faults} for run in runs.values()]
    shown = [name for name in names if any(name in one for one in found)]
    shown = shown[: max(1, min(40, _MOST_MARKS // len(runs)))]
    variants = [one[name] for one in found for name in shown if name in one]
    if len(variants) < 2:
        return None
    caption = "Lines are the intervals within each run. They leave out what differs between runs."
    caption += f" {len(shown)} of {len(names)} variants." if len(shown) < len(names) else ""
    pitch = 0.12 * len(runs) + 0.14
    figure, (left, right) = row_figure(
        "The runs side by side", shown, caption, widths=(1, 1), pitch=pitch
    )
    handles = []
    for index, one in enumerate(found):
        rows = [row for row, name in enumerate(shown) if name in one]
        y = [row + 0.7 * ((index + 0.5) / len(runs) - 0.5) for row in rows]
        rates = [one[shown[row]].intervals["items_per_s"] for row in rows]
        speedups = [one[shown[row]].speedup or Interval(1) for row in rows]
        colour, marker = PALETTE[index % len(PALETTE)], MARKERS[index % len(MARKERS)]
        for axes, figures in ((left, rates), (right, speedups)):
            x = [figure.value for figure in figures]
            marks = axes.errorbar(x, y, xerr=errors(figures), fmt=marker, color=colour, ms=4, lw=1)
        handles.append(marks)
    right.axvline(1, color="#555555", linewidth=0.8)
    fit(left, "x", [variant.items_per_s or 0 for variant in variants], zero=True)
    fit(right, "x", [variant.speedup.value for variant in variants if variant.speedup])
    alike = len({variant.unit for variant in variants}) == 1
    left.set_xlabel(rate_label(variants[0]) if alike else "each run's own unit per second")
    right.set_xlabel("speed-up within its run")
    legend_below(figure, handles, list(runs))
    return figure
