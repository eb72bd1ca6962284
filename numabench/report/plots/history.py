"""The variants of a track, run by run."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import LogLocator, MaxNLocator, NullLocator

from numabench.analysis.regression.history import MetricHistory, Track
from numabench.report.plots.plot import Plot, draw
from numabench.report.plots.style import PALETTE, new_figure, short_name
from numabench.report.text import history

_VARIANTS = 6
_CROWDED = 100
_WIDE_RANGE = 4
_PINNED: Any = {"color": "#555555", "linestyle": ":", "linewidth": 1}


def draw_track(track: Track) -> list[Plot]:
    names = track.variants
    plots = [
        draw(f"{track.name}-{1 + n // _VARIANTS}", _figure, track, names[n : n + _VARIANTS])
        for n in range(0, len(names), _VARIANTS)
    ]
    return [plot for plot in plots if plot]


def _figure(track: Track, names: Sequence[str]) -> Figure:
    traces = [trace for trace in track.traces if trace.variant in names]
    metrics = list(dict.fromkeys(trace.metric for trace in traces))
    figure = new_figure(
        f"{short_name(track.scenario)} on {short_name(track.machine.cpu)}",
        2 + 1.6 * len(metrics),
        "A dot is a run, a line is a level, and a ring marks the first run of a new level.",
    )
    shares = [2 if metric == "throughput" else 1 for metric in metrics]
    panels = figure.subplots(len(metrics), sharex=True, height_ratios=shares, squeeze=False)[:, 0]
    pinned = [index for index, run in enumerate(track.runs) if run.stamp in track.pinned]
    colours = dict(zip(names, PALETTE, strict=False))
    for axes, metric in zip(panels, metrics, strict=True):
        own = [trace for trace in traces if trace.metric == metric]
        for trace in own:
            _trace(axes, trace, colours[trace.variant])
        for index in pinned[-1:]:
            axes.axvline(index, **_PINNED)
        _scale(axes, own)
    drawn = {trace.variant for trace in traces if any(trace.values)}
    legend = [Line2D([], [], color=colours[name] if name in drawn else "none") for name in names]
    labels = [short_name(name) + ("" if name in drawn else " (no figures)") for name in names]
    if pinned:
        legend.append(Line2D([], [], **_PINNED))
        labels.append("pinned")
    columns = 4 if max(map(len, labels)) < 20 else 2
    figure.legend(legend, labels, loc="outside lower center", ncols=columns)
    ticks = np.unique(np.linspace(0, len(track.runs) - 1, 7).round().astype(int))
    stamps = [track.runs[index].stamp for index in ticks]
    panels[-1].set_xticks(ticks, [f"{history.commit(s)}\n{history.when(s)[:10]}" for s in stamps])
    return figure


def _trace(axes: Axes, trace: MetricHistory, colour: str) -> None:
    values = np.array(trace.values, float)
    known = np.flatnonzero(~np.isnan(values))
    if not len(known):
        return
    crowded = len(known) > _CROWDED
    size = 3 if crowded else 9
    axes.plot(values, ".", color=colour, markersize=size, alpha=0.45, mew=0, rasterized=crowded)
    starts = [change.run for change in trace.changes]
    edges = [known[0], *starts, known[-1] + 1]
    levels = [np.nanmedian(values[start:end]) for start, end in pairwise(edges)]
    steps = np.subtract(edges, 0.5), [*levels, levels[-1]]
    axes.plot(*steps, drawstyle="steps-post", color=colour, linewidth=1.4, zorder=3)
    axes.plot(starts, levels[1:], "o", color=colour, markerfacecolor="none", markersize=9, zorder=4)


def _scale(axes: Axes, traces: Sequence[MetricHistory]) -> None:
    """Scale a panel to show at least 10%, so that a figure that hardly moves looks flat."""
    values = [value for trace in traces for value in trace.values if value] or [1]
    low, high = min(values) / 1.05, max(values) * 1.05
    if high / low > _WIDE_RANGE:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(LogLocator(subs=(1, 2, 3, 5) if high / low < 100 else (1,)))
        axes.yaxis.set_minor_locator(NullLocator())
        axes.yaxis.set_major_formatter("{x:,g}")
    else:
        axes.yaxis.set_major_locator(MaxNLocator(5))
    axes.set_ylim(low, high)
    axes.set_ylabel(", ".join(dict.fromkeys(trace.unit for trace in traces)))
    axes.grid(axis="y")
