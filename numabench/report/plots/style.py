"""What all plots share."""

from collections.abc import Collection, Sequence
from typing import Any, Literal

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.ticker import FuncFormatter, LogLocator, NullLocator
from rich.cells import cell_len

from numabench.analysis.stats.intervals import Interval
from numabench.analysis.summary.fields import VariantSummary
from numabench.report.text import words
from numabench.report.text.names import labels

# Okabe and Ito's palette, which colour-blind readers can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999")
WINNER, FAINT = PALETTE[2], PALETTE[6]
VERDICT_COLOURS = {
    None: "#000000",
    "faster": "#0072B2",
    "slower": "#D55E00",
    "same": "#009E73",
    "unclear": "#888888",
}
_EAST_ASIAN_FONTS = ("Noto Sans CJK JP", "WenQuanYi Micro Hei", "Droid Sans Fallback")
"""Fonts for the scripts that DejaVu Sans lacks, which a PNG needs and an SVG does not."""


def _installed(fonts: Sequence[str]) -> list[str]:
    return [font for font in fonts if font in get_font_names()]


STYLE: Any = {
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlesize": 10,
    "figure.dpi": 110,
    "figure.titlesize": 11,
    "figure.titleweight": "bold",
    "font.family": ["sans-serif", *_installed(_EAST_ASIAN_FONTS)],
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9,
    "grid.color": "#e5e5e5",
    "legend.frameon": False,
    "svg.fonttype": "none",
    "svg.hashsalt": "numabench",
    "text.parse_math": False,
}
MARKERS = "osD^vP<>X*"
_WIDE_RANGE = 5
_LEAST_MARGIN = 0.03


def new_figure(title: str, height: float = 4.2, caption: str = "") -> Figure:
    """An empty figure with its title. A page shows the caption under it."""
    figure = Figure(figsize=(9, height), layout="constrained", label=caption)
    figure.suptitle(title)
    return figure


def row_figure(
    title: str,
    names: Sequence[str],
    caption: str = "",
    *,
    widths: Sequence[float] = (1,),
    pitch: float = 0.24,
    bold: Collection[int] = (),
) -> tuple[Figure, list[Axes]]:
    """Panels of these relative widths, with a labelled row for each name from the top down."""
    texts = labels(names)
    pitch = max(pitch, 0.37 * any("\n" in text for text in texts))
    figure = new_figure(title, 1.4 + pitch * len(names), caption)
    all_axes = list(figure.subplots(1, len(widths), squeeze=False, width_ratios=widths)[0])
    for axes in all_axes:
        axes.set(yticks=[], ylim=(len(names) - 0.4, -0.6))
        axes.grid(axis="x")
        axes.add_collection(_guides(axes, len(names)), autolim=False)
    all_axes[0].set_yticks(range(len(names)), texts)
    for row in bold:
        all_axes[0].get_yticklabels()[row].set_fontweight("bold")
    return figure, all_axes


def figure_column(axes: Axes, heading: str, texts: Sequence[str], bold: Collection[int]) -> None:
    """Write a text for each row to the right of a panel, as a forest plot does."""
    place: Any = {"xytext": (8, 0), "textcoords": "offset points", "size": 8.5}
    axes.annotate(heading, (1, 1), xycoords="axes fraction", va="bottom", color="#555555", **place)
    for row, text in enumerate(texts):
        weight = "bold" if row in bold else "normal"
        at = axes.get_yaxis_transform()
        axes.annotate(text, (1, row), xycoords=at, va="center", weight=weight, **place)


def winner_word(winner: VariantSummary) -> str:
    return "winner, unconfirmed" if winner.confirmed is False else "winner"


def winner_line(figure: Figure, winners: Sequence[VariantSummary]) -> None:
    """Name the winner under the title of a plot that has no row for it, if there is only one."""
    if len(winners) != 1:
        return
    [winner] = winners
    name = labels([winner.name], 60, 1)[0]
    line = f"Winner{' (unconfirmed)' if winner.confirmed is False else ''}: {name}"
    if winner.speedup and winner.verdict:
        line += f", at {words.times(winner.speedup)}"
    figure.suptitle(f"{figure.get_suptitle()}\n")
    [title] = figure.texts
    figure.axes[0].annotate(
        line,
        (0.5, 0),
        xycoords=title,
        ha="center",
        va="bottom",
        annotation_clip=False,
        in_layout=False,
    )


def _guides(axes: Axes, rows: int) -> LineCollection:
    """Faint lines that lead the eye from each name to its mark."""
    lines = [[(0, row), (1, row)] for row in range(rows)]
    return LineCollection(lines, colors="#f0f0f0", transform=axes.get_yaxis_transform(), zorder=0)


def short_name(name: str) -> str:
    """Users' text, short enough for a legend and free of what an SVG may not hold."""
    return labels([name])[0]


def legend_below(figure: Figure, handles: Sequence[Any], names: Sequence[str]) -> None:
    """Add a legend under the panels, and make the figure taller to hold it."""
    # Names go in apart from their lines, since matplotlib drops labels such as `_mine`.
    texts = labels(names, width=34)
    longest = max(cell_len(line) for text in texts for line in text.splitlines())
    columns = max(2, 112 // (longest + 8))
    lines = -(-len(texts) // columns) * max(text.count("\n") + 1 for text in texts)
    figure.set_figheight(figure.get_figheight() + 0.18 * lines)
    figure.legend(handles, texts, loc="outside lower center", ncols=columns)


def errors(intervals: Sequence[Interval]) -> list[list[float]]:
    """The lengths of error bars below and above; none where there is no interval."""
    return [
        [one.value - (one.low or one.value) for one in intervals],
        [(one.high or one.value) - one.value for one in intervals],
    ]


def fit(axes: Axes, which: Literal["x", "y"], values: Sequence[float], zero: bool = False) -> None:
    """Scale an axis to these figures. An interval of few rounds would squash them, so it is cut."""
    axis = axes.xaxis if which == "x" else axes.yaxis
    least, most = min(values), max(values)
    low, high = sorted(axis.get_view_interval())
    if least > 0 and most > _WIDE_RANGE * least:
        axes.set(**{f"{which}scale": "log", f"{which}lim": (least / 1.5, most * 1.5)})
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if most < 200 * least else (1,)))
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:,.10g}"))
        axis.set_minor_locator(NullLocator())
    else:
        # Without a margin, a difference of nothing much would fill the plot.
        low = 0 if zero else max(min(low, least * (1 - _LEAST_MARGIN)), least / 1.6)
        high = min(max(high, most * (1.08 if zero else 1 + _LEAST_MARGIN)), most * 1.6)
        axes.set(**{f"{which}lim": (low, high)})
