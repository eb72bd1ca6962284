"""The plots of throughput against a size: of the thread pools, the cores and the batch."""

from collections.abc import Sequence
from typing import Any

from matplotlib.axes import Axes
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from numabench.analysis.stats.intervals import Interval
from numabench.report.plots.bars import (
    MOST_BARS,
    Bar,
    bar_figure,
    caption_of,
    label_of,
    with_references,
)
from numabench.report.plots.heat_map import Cell, heat_map
from numabench.report.plots.slices import Point, Slice, Slices
from numabench.report.plots.style import (
    MARKERS,
    PALETTE,
    WINNER,
    errors,
    fit,
    legend_below,
    new_figure,
    winner_line,
)
from numabench.report.text import words

_MOST_TICKS = 9
_POOLS = ("inter_op", "intra_op")
_LINES = ("model", "device", "swap")
_STAR: Any = {"marker": "*", "ms": 15, "color": WINNER, "mec": "white", "ls": "", "zorder": 4}
_SWAP = {"swap=false": "without swapping", "swap=true": "with swapping"}


def threads(slices: Slices) -> Figure | None:
    """A heat map of the two pools' sizes, or bars where those were not swept as a grid."""
    found = slices.over(*_POOLS, led_by=2)
    if len(found.points) < 3:
        return None
    # A sweep's baseline mostly has neither size set, and would add a row and a column of blanks.
    swept = [p for p in (*found.points, *found.duplicates) if not _stands_apart(p, found)]
    rows, columns = (sorted({p.settings[key] for p in swept}, key=_by_size) for key in _POOLS)
    is_grid = min(len(rows), len(columns)) > 1 and len(swept) > 0.75 * len(rows) * len(columns)
    if not is_grid and len(found.points) <= MOST_BARS:
        points = sorted(found.points, key=lambda p: [_by_size(p.settings[key]) for key in _POOLS])
        bars = [
            Bar(p, label_of(p, _POOLS)) for p in sorted(points, key=lambda p: not p.is_baseline)
        ]
        bars = with_references(bars, slices, _POOLS)
        caption = caption_of(found, [bar.point for bar in bars])
        return bar_figure("Throughput by the size of the thread pools", bars, caption)[0]
    caption = "A cell gives the speed-up and its 95% interval, and a darker one is faster. "
    caption += f"A blank cell was not measured. {caption_of(found, found.points)}"
    height = min(6.5, 1.8 + 0.55 * len(rows))
    figure = new_figure("Speed-up by the size of the thread pools", height, caption)
    axes = figure.subplots()
    cells = {(p.settings["inter_op"], p.settings["intra_op"]): _speedup_cell(p) for p in swept}
    heat_map(axes, cells, rows, columns, unit=found.rate_label)
    axes.set(xlabel="intra_op", ylabel="inter_op")
    winner_line(figure, [point.figures for point in slices.winners_of(found.points)])
    return figure


def _speedup_cell(point: Point) -> Cell:
    text = words.times(point.speedup).replace(" (", "\n(") if point.speedup else "not paired"
    if point.is_baseline:
        text = "as baseline" if point.is_duplicate else "baseline"
    return Cell(point.rate.value, text, point.is_winner and not point.is_duplicate)


def _by_size(size: str) -> tuple[bool, str]:
    return not size.isdigit(), size.zfill(9)


def _stands_apart(point: Point, found: Slice) -> bool:
    """Whether this is a baseline that shares neither pool's size with another variant."""
    others = [other for other in (*found.points, *found.duplicates) if other is not point]
    shared = (point.settings[key] == other.settings[key] for other in others for key in _POOLS)
    return point.is_baseline and not point.is_duplicate and not any(shared)


def scaling(slices: Slices) -> Figure | None:
    """Throughput against the number of physical cores."""
    found = slices.over("cores", "smt")
    cores = slices.summary.machine["topology"]["cores"]

    def count(point: Point) -> int:
        return sum(not set(core).isdisjoint(point.figures.cpus) for core in cores)

    points = sorted(found.points, key=count)
    if len(set(map(count, points))) < 2:
        return None
    caption = f"Bars are the 95% intervals. {caption_of(found, points)}"
    figure = new_figure("Scaling with cores", 3.8, caption)
    axes = figure.subplots()
    lines: dict[str, object] = {}
    for index, smt in enumerate(found.values("smt")):
        line = [point for point in points if point.settings["smt"] == smt]
        name = "measured" if smt == "true" else "one thread a core"
        lines[name] = _line(axes, index, list(map(count, line)), [point.rate for point in line])
    most = count(points[-1])
    ideal = points[0].rate.value / count(points[0]) * most
    [proportion] = axes.plot([0, most], [0, ideal], "--", color="#888888")
    winners = slices.winners_of(points)
    for winner in winners:
        [lines["winner"]] = axes.plot(count(winner), winner.rate.value, **_STAR)
    winner_line(figure, [winner.figures for winner in winners])
    axes.set_xlim(left=0)
    axes.set_ylim(0, 1.3 * max(point.rate.value for point in (*points, *winners)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="physical cores", ylabel=found.rate_label)
    axes.grid()
    legend_below(figure, [*lines.values(), proportion], [*lines, "in proportion to cores"])
    return figure


def batches(slices: Slices) -> Figure | None:
    """Throughput and peak memory against the batch."""
    found = slices.over("batch", "memory_cap_mib", *_LINES)
    series = _batch_series(found)
    points = [point for line in series.values() for point in line]
    if not points:
        return None
    caption = "Bars are the 95% intervals, and a line ends at the largest batch that ran. "
    caption += caption_of(found, points)
    figure = new_figure("Throughput and memory against batch", 3.8, caption)
    (left, right), lines = figure.subplots(1, 2), {}
    on_gpu = all(point.figures.peak_gpu_mib for point in points)

    def memory(point: Point) -> Interval:
        figures = point.figures
        return Interval(figures.peak_gpu_mib or 0) if on_gpu else figures.intervals["peak_rss_mib"]

    for index, (name, line) in enumerate(series.items()):
        lines[name] = _line(left, index, list(map(_batch, line)), [point.rate for point in line])
        _line(right, index, list(map(_batch, line)), list(map(memory, line)))
    winners = slices.winners_of(points)
    winner_line(figure, [winner.figures for winner in winners])
    for winner in winners:
        left.plot(_batch(winner), winner.rate.value, **_STAR)
        right.plot(_batch(winner), memory(winner).value, **_STAR)
    points += winners
    ticks = _spaced(sorted(set(map(_batch, points))))
    left.set(ylabel=found.rate_label)
    right.set(ylabel=f"peak {'GPU' if on_gpu else 'resident'} memory (MiB)")
    fit(left, "y", [point.rate.value for point in points], zero=True)
    fit(right, "y", [memory(point).value for point in points], zero=True)
    for axes in (left, right):
        axes.set(xscale="log", xlabel="batch")
        axes.set_xticks(ticks, [str(size) for size in ticks])
        axes.xaxis.set_minor_locator(NullLocator())
        axes.grid()
    if len(lines) > 1:
        legend_below(figure, list(lines.values()), list(lines))
    return figure


def _batch_series(found: Slice) -> dict[str, list[Point]]:
    """A line for each way of swapping, for each model and device that ran several batches."""
    workloads: dict[tuple[str, str], list[Point]] = {}
    for point in sorted(found.points, key=_batch):
        workloads.setdefault((point.settings["model"], point.settings["device"]), []).append(point)
    points = [p for some in workloads.values() if len(set(map(_batch, some))) > 1 for p in some]
    varied = [key for key in _LINES if len({point.settings.get(key) for point in points}) > 1]
    series: dict[str, list[Point]] = {}
    for point in points:
        parts = [f"{key}={point.settings[key]}" for key in varied]
        series.setdefault(", ".join(_SWAP.get(part, part) for part in parts), []).append(point)
    return dict(list(series.items())[: len(PALETTE)])


def _batch(point: Point) -> int:
    return int(point.settings["batch"])


def _spaced(sizes: list[int]) -> list[int]:
    """The values whose labels do not touch on a logarithmic axis, from the largest down."""
    least_step, kept = (sizes[-1] / sizes[0]) ** (1 / _MOST_TICKS), sizes[-1:]
    for size in reversed(sizes):
        if kept[-1] / size >= least_step:
            kept.append(size)
    return kept


def _line(axes: Axes, index: int, x: Sequence[int], y: Sequence[Interval]) -> ErrorbarContainer:
    values, style = [one.value for one in y], f"{MARKERS[index]}-"
    return axes.errorbar(x, values, errors(y), fmt=style, color=PALETTE[index], capsize=3, ms=5)
