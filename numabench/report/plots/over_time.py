"""Step time and memory as the run went on, which shows drift, warming up and leaks."""

from collections import Counter
from collections.abc import Iterator

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from numabench.analysis.evidence import Evidence
from numabench.analysis.samples import Sample
from numabench.analysis.summary.fields import Summary
from numabench.report.plots.style import MARKERS, PALETTE, fit, legend_below, new_figure
from numabench.report.text.table import leading

_MOST_LINES = 5
_MOST_POINTS = 600


def steps_and_memory(summary: Summary, evidence: Evidence) -> Figure | None:
    names = [variant.name for variant in leading(summary, _MOST_LINES)]
    lines = [np.concatenate(list(_turns(name, evidence))) for name in names]
    if not lines or all(np.isfinite(line[:, 0]).sum() < 2 for line in lines):
        return None
    caption = "Each stretch of line is one process, from its first turn to its last."
    if len(names) < len(summary.measured):
        caption += f" These are the leading {len(names)} of {len(summary.measured)} variants."
    figure = new_figure("Step time and memory over the run", 4.6, caption)
    top, bottom = figure.subplots(2, sharex=True, height_ratios=(3, 2))
    for axes, column, title in ((top, 1, "step time (ms)"), (bottom, 2, "resident memory (MiB)")):
        for colour, marker, line in zip(("#000000", *PALETTE), MARKERS, lines, strict=False):
            # A turn alone makes no line, so the first of each process has a mark.
            firsts = np.flatnonzero(np.isnan(np.roll(line[:, 0], 1))).tolist()
            axes.plot(
                line[:, 0],
                line[:, column],
                color=colour,
                lw=1,
                marker=marker,
                ms=3,
                markevery=firsts,
            )
        values = np.concatenate([line[:, column] for line in lines])
        fit(axes, "y", [np.nanmin(values), max(np.nanmax(values), 1e-3)], zero=column == 2)
        axes.set_ylabel(title)
        axes.grid()
    bottom.set(xlabel="round", xlim=(0, evidence.groups[-1].round))
    bottom.xaxis.set_major_locator(MaxNLocator(integer=True))
    legend_below(figure, top.lines, names)
    return figure


def _turns(name: str, evidence: Evidence) -> Iterator[np.ndarray]:
    """Rows of time, ms and MiB for each trial, each followed by a row that breaks the line."""
    rounds = [g.round for g in evidence.groups if any(t.variant == name for t in g.trials)]
    total, seen = Counter(rounds), Counter[int]()
    every = -(-2 * len(rounds) // _MOST_POINTS)
    for number, sample in list(zip(rounds, evidence.samples[name], strict=True))[::every]:
        figures = _figures(sample, max(2, _MOST_POINTS // len(rounds)))
        # A baseline has a trial in each group of a round.
        progress = (seen[number] + (np.arange(len(figures)) + 0.5) / len(figures)) / total[number]
        seen[number] += 1
        yield np.column_stack([number - 1 + progress, figures])
        yield np.full((1, 3), np.nan)


def _figures(sample: Sample, most: int) -> np.ndarray:
    """The mean step and the memory of each turn, or of several together if there are too many."""
    series = sample.slowest
    starts = np.arange(0, len(series.steps), -(-len(series.steps) // most))
    ms = 1e3 * np.add.reduceat(series.seconds, starts) / np.add.reduceat(series.steps, starts)
    # A forked process has not touched all of its libraries, so only its changes are its own.
    change = np.zeros(len(series.steps))
    for instance in sample.trial.instances:
        if sizes := instance.rss_mib:
            change += (
                np.array(sizes)[np.minimum(np.arange(len(change)), len(sizes) - 1)] - sizes[-1]
            )
    level = sample.total_mib("steady_rss_mib") or sample.total_mib("peak_rss_mib")
    return np.column_stack([ms, level + np.maximum.reduceat(change, starts)])
