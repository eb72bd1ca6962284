"""Each variant under the roof that its own CPUs and memory set."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator

from numabench.analysis.roofline import Roofline
from numabench.analysis.summary.fields import Summary
from numabench.report.plots.style import MARKERS, PALETTE, legend_below, new_figure, short_name
from numabench.report.text.table import leading
from numabench.report.text.words import number

_MOST_VARIANTS, _MOST_BINDINGS, _COLUMNS = 10, 6, 3
_CAPTION = (
    "The slope is the bandwidth at which these CPUs read as much data as a step does, and the "
    "level is their peak in float32. A variant under the slope is bound by memory, and one under "
    "the level by compute. The legend gives the share of its roof that each variant reaches, "
    "and the winner's mark is filled."
)


def under_the_roofs(summary: Summary) -> Figure | None:
    """A panel for each binding, beginning with the winner's."""
    ranked = [one for one in leading(summary, _MOST_VARIANTS) if not one.faults]
    ranked.sort(key=lambda one: one.name not in summary.winners.values())
    rooflines = {one.name: one.roofline for one in ranked if one.roofline}
    bindings = list(dict.fromkeys(one.binding for one in rooflines.values()))[:_MOST_BINDINGS]
    rooflines = {name: one for name, one in rooflines.items() if one.binding in bindings}
    if not rooflines:
        return None
    rows, columns = -(-len(bindings) // _COLUMNS), min(len(bindings), _COLUMNS)
    figure = new_figure(
        "Roofline: how far each variant is from the limit", 1 + 2.8 * rows, _CAPTION
    )
    grid = figure.subplots(rows, columns, squeeze=False, sharex=True, sharey=True)
    panels = dict(zip(bindings, grid.flat, strict=False))
    for spare in grid.flat[len(bindings) :]:
        spare.remove()
    span = _set_scales(grid[0, 0], list(rooflines.values()))
    for binding, axes in panels.items():
        _draw_roofs(axes, [one for one in rooflines.values() if one.binding == binding], span)
    handles = [
        panels[one.binding].plot(
            _intensity(one),
            one.gflop_per_s,
            MARKERS[index],
            color=PALETTE[index % len(PALETTE)],
            markerfacecolor=None if name in summary.winners.values() else "none",
            markersize=7,
            zorder=3,
        )[0]
        for index, (name, one) in enumerate(rooflines.items())
    ]
    for axes in grid[:, 0]:
        axes.set_ylabel("GFLOP/s")
    legend_below(figure, handles, [f"{one.share:.0%} {name}" for name, one in rooflines.items()])
    return figure


def _intensity(roofline: Roofline) -> float:
    return 1e9 * roofline.gflop_per_step / (2**20 * roofline.read_mib_per_step)


def _ridge(roofline: Roofline) -> float:
    return roofline.peak_gflop_per_s / roofline.peak_gb_per_s


def _set_scales(axes: Axes, rooflines: list[Roofline]) -> tuple[float, float]:
    """Make room for every variant and every ridge, and return the ends of the x axis."""
    xs = [x for one in rooflines for x in (_intensity(one), _ridge(one))]
    ys = [y for one in rooflines for y in (one.gflop_per_s, one.peak_gflop_per_s)]
    span, heights = (min(xs) / 3, max(xs) * 3), (min(ys) / 2.5, max(ys) * 1.6)
    axes.set(xscale="log", yscale="log", xlim=span, ylim=heights)
    is_narrow = heights[1] < 200 * heights[0]
    for axis, subs in ((axes.xaxis, (1,)), (axes.yaxis, (1, 2, 5) if is_narrow else (1,))):
        axis.set_major_locator(LogLocator(subs=subs))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
        axis.set_minor_locator(NullLocator())
    return span


def _draw_roofs(axes: Axes, rooflines: list[Roofline], span: tuple[float, float]) -> None:
    """Draw one binding's roof: one level, and a slope for each amount that is read."""
    peak, slopes = rooflines[0].peak_gflop_per_s, sorted({one.peak_gb_per_s for one in rooflines})
    for slope in slopes:
        axes.plot([span[0], peak / slope, span[1]], [span[0] * slope, peak, peak], color="#555555")
    bandwidth = "–".join(dict.fromkeys(map(number, (slopes[0], slopes[-1]))))
    title = f"{short_name(rooflines[0].binding)}\n{number(peak)} GFLOP/s, {bandwidth} GB/s"
    axes.set(title=title, xlabel="FLOP for each byte read")
    axes.tick_params(labelbottom=True)
    axes.grid()
