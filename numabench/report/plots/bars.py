"""A bar of throughput for each launch, with its paired speed-up written beside it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from numabench.analysis.stats.intervals import Interval
from numabench.report.plots.slices import Point, Slice, Slices, distinct, rate_label
from numabench.report.plots.style import (
    FAINT,
    PALETTE,
    WINNER,
    errors,
    figure_column,
    row_figure,
    winner_word,
)
from numabench.report.text import words

MOST_BARS = 48
PAIRING = "Throughput is the baseline's times the speed-up, which is measured in turns with it."
"""The sentence in the caption of every plot that shows `Point.rate`."""
_FAMILIES = " Each speed-up is over its own baseline; the baselines are not paired with each other."
_LONGEST_LINE = 1.3
"""Where a wide interval is cut off, in units of the longest bar."""


@dataclass(frozen=True)
class Bar:
    point: Point
    label: str
    colour: str = PALETTE[0]
    """The bar's colour, unless it is a winner's or a baseline's, which have their own."""
    group: str = ""
    """A label for related bars. A line divides neighbours of different groups."""


def label_of(point: Point, keys: Sequence[str]) -> str:
    """A variant's name, followed by those of these settings that a chosen name does not tell."""
    if point.is_baseline or "=" in point.name:
        return point.name.replace(",", ", ")
    base = point.baseline.settings
    own = [k for k in keys if getattr(point.figures.settings, k) != getattr(base, k)]
    told = ", ".join(f"{key}={point.settings[key]}" for key in own)
    return f"{point.name} ({told})" if told else point.name


def with_references(bars: list[Bar], slices: Slices, keys: Sequence[str]) -> list[Bar]:
    """Add the baselines above these bars and the winners below them, where they are missing.

    With several baselines, the bars of each stand together.
    """
    points = [bar.point for bar in bars]
    drawn = {point.figures.name for point in points}
    baselines = [p for p in slices.baselines_of(points) if p.name not in drawn]
    winners = [p for p in slices.winners_of(points) if p.name not in drawn and not p.is_baseline]
    bars = [
        *(Bar(point, label_of(point, keys), group="baseline") for point in baselines),
        *bars,
        *(Bar(point, label_of(point, keys), group="winner") for point in winners),
    ]
    families = list(dict.fromkeys(point.baseline.name for point in points))
    if len(families) == 1:
        return bars
    bars.sort(key=lambda bar: families.index(bar.point.baseline.name))
    return [replace(bar, group=bar.point.baseline.name) for bar in bars]


def caption_of(found: Slice, points: Sequence[Point]) -> str:
    """How the figures are paired, what the slice holds still, and what it leaves out."""
    caption = PAIRING + (_FAMILIES if len({p.baseline.name for p in points}) > 1 else "")
    if found.caption:
        only_these = len(distinct([*found.points, *points])) == len(found.points)
        caption += found.caption if only_these else found.caption.replace("All", "The sweep is", 1)
    return caption


def bar_figure(
    title: str, bars: Sequence[Bar], caption: str, *, widths: Sequence[float] = (1,)
) -> tuple[Figure, list[Axes]]:
    """Draw the bars in the first panel. The other `widths` are of panels for the caller."""
    points, labels = [bar.point for bar in bars], [bar.label for bar in bars]
    bold = [row for row, point in enumerate(points) if point.is_winner]
    caption = f"Lines are the 95% intervals. {caption}"
    figure, panels = row_figure(title, labels, caption, widths=widths, pitch=0.32, bold=bold)
    axes, rates = panels[0], [point.rate for point in points]
    draw_bars(axes, range(len(bars)), rates, list(map(_colour, bars)))
    axes.set_xlabel(rate_label(points[0].figures))
    if len({point.baseline.name for point in points}) == 1:
        axes.axvline(points[0].baseline.items_per_s or 0, color="#333333", lw=0.8, ls="--")
    for row, (above, below) in enumerate(pairwise(bars)):
        for panel in panels if above.group != below.group else ():
            panel.axhline(row + 0.5, color="#cccccc", linewidth=0.6)
    figure_column(axes, "speed-up", [_speedup_text(point) for point in points], bold)
    return figure, panels


def draw_bars(
    axes: Axes,
    rows: Sequence[float],
    figures: Sequence[Interval],
    colours: Sequence[str],
    heights: float | Sequence[float] = 0.66,
) -> None:
    """Horizontal bars with their intervals, on an axis that no wide interval can stretch."""
    values = [figure.value for figure in figures]
    lines = {"elinewidth": 1, "capsize": 0}
    axes.barh(rows, values, heights, xerr=errors(figures), color=colours, error_kw=lines)
    end = min(max(figure.high or figure.value for figure in figures), _LONGEST_LINE * max(values))
    axes.set_xlim(0, 1.04 * end or 1)
    axes.locator_params(axis="x", nbins=5)


def _colour(bar: Bar) -> str:
    return WINNER if bar.point.is_winner else FAINT if bar.point.is_baseline else bar.colour


def _speedup_text(point: Point) -> str:
    text = words.times(point.speedup) if point.speedup else "not paired"
    text = f"baseline, {words.number(point.rate.value)}/s" if point.is_baseline else text
    return f"{text}, {winner_word(point.figures)}" if point.is_winner else text
