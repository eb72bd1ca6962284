"""The plots of throughput against a size: of the thread pools, the cores and the batch."""

from collections.abc import Sequence

from matplotlib.axes import Axes
from matplotlib.container import ErrorbarContainer
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from numabench.analysis.stats.intervals import Interval
from numabench.report.plots.heat_map import heat_map
from numabench.report.plots.slices import Point, Slice, Slices
from numabench.report.plots.style import MARKERS, PALETTE, errors, fit, legend_below, new_figure

_MOST_TICKS = 9
_LINES = ("model", "device", "swap")
_SWAP = {"swap=false": "without swapping", "swap=true": "with swapping"}


def threads(slices: Slices) -> Figure | None:
    found = slices.over("inter_op", "intra_op", led_by=2)
    if found.launches < 3:
        return None
    rows, columns = (
        sorted(found.values(key), key=lambda size: (not size.isdigit(), size.zfill(9)))
        for key in ("inter_op", "intra_op")
    )
    caption = f"± is the interval, and a blank cell was not measured.{found.caption}"
    height = min(6, 1.5 + 0.5 * len(rows))
    figure = new_figure(f"Thread pools: {found.rate_label}", height, caption)
    axes = figure.subplots()
    rates = {(p.settings["inter_op"], p.settings["intra_op"]): p.rate for p in found.points}
    heat_map(axes, rates, rows, columns)
    axes.set(xlabel="intra_op", ylabel="inter_op")
    return figure


def scaling(slices: Slices) -> Figure | None:
    found = slices.over("cores", "smt")
    cores = slices.summary.machine["topology"]["cores"]

    def count(point: Point) -> int:
        return sum(not set(core).isdisjoint(point.figures.cpus) for core in cores)

    points = sorted(found.points, key=count)
    if len(set(map(count, points))) < 2:
        return None
    figure = new_figure("Scaling with cores", 3.6, f"Bars are the intervals.{found.caption}")
    axes, lines = figure.subplots(), {}
    for index, smt in enumerate(found.values("smt")):
        line = [point for point in points if point.settings["smt"] == smt]
        name = "measured" if smt == "true" else "one thread a core"
        lines[name] = _line(axes, index, list(map(count, line)), [point.rate for point in line])
    most = count(points[-1])
    ideal = points[0].rate.value / count(points[0]) * most
    [proportion] = axes.plot([0, most], [0, ideal], "--", color="#888888")
    axes.set_ylim(0, 1.5 * max(point.rate.value for point in points))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set(xlabel="physical cores", ylabel=found.rate_label)
    axes.grid()
    legend_below(figure, [*lines.values(), proportion], [*lines, "in proportion to cores"])
    return figure


def batches(slices: Slices) -> Figure | None:
    found = slices.over("batch", "memory_cap_mib", *_LINES)
    series = _batch_series(found)
    points = [point for line in series.values() for point in line]
    if not points:
        return None
    caption = f"Bars are the intervals. A line ends at the largest batch that ran.{found.caption}"
    figure = new_figure("Throughput and memory against batch", 3.6, caption)
    (left, right), lines = figure.subplots(1, 2), {}
    on_gpu = all(point.figures.peak_gpu_mib for point in points)

    def memory(point: Point) -> Interval:
        figures = point.figures
        return Interval(figures.peak_gpu_mib or 0) if on_gpu else figures.intervals["peak_rss_mib"]

    for index, (name, line) in enumerate(series.items()):
        lines[name] = _line(left, index, list(map(_batch, line)), [point.rate for point in line])
        _line(right, index, list(map(_batch, line)), list(map(memory, line)))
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
