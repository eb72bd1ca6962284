"""The plots of what a variant ran on: sockets and GPUs, and which socket fed which card."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from numabench.analysis.stats.intervals import Interval
from numabench.report.plots.slices import Point, Slices
from numabench.report.plots.style import PALETTE, errors, legend_below, row_figure, short_name
from numabench.report.text.words import number

_PLACE = ("device", "cpus", "instances")
_MOST_ROWS = 40
_HOST, _GPU = PALETTE[:2]


def side_by_side(slices: Slices) -> Figure | None:
    """Of the memory policies tried in one place, the fastest stands for it."""
    found = slices.over(*_PLACE, "memory", led_by=len(_PLACE))
    best: dict[tuple[str, ...], Point] = {}
    for point in found.points:
        place = tuple(point.settings[key] for key in _PLACE)
        if place not in best or point.rate.value > best[place].rate.value:
            best[place] = point
    launches: dict[str, Point] = {}
    for place in sorted(best, key=lambda place: found.values("device").index(place[0])):
        launches.setdefault(best[place].figures.name, best[place])
    points = list(launches.values())
    if not 2 <= len(points) <= _MOST_ROWS:
        return None
    keys = [key for key in (*_PLACE, "memory") if len({p.settings[key] for p in points}) > 1]
    names = [_name(point, keys) for point in points]
    any_gpu = any(point.figures.gpus for point in points)
    title = f"Throughput and memory across {'sockets and GPUs' if any_gpu else 'CPU bindings'}"
    caption = "Lines are the intervals."
    caption += " Each has its fastest memory policy." if len(found.values("memory")) > 1 else ""
    figure, [left, right] = row_figure(title, names, caption + found.caption, panels=2, pitch=0.4)
    for row, point in enumerate(points):
        on_card = point.figures.peak_gpu_mib
        _bar(left, row, point.rate, 0.7, _GPU if point.figures.gpus else _HOST)
        resident = point.figures.intervals["peak_rss_mib"]
        _bar(right, row - 0.19 * bool(on_card), resident, 0.36 if on_card else 0.7, _HOST)
        if on_card:
            _bar(right, row + 0.19, Interval(on_card), 0.36, _GPU)
    _finish(left, found.rate_label)
    _finish(right, "peak memory (MiB)")
    if any_gpu:
        swatches = [Patch(color=colour) for colour in (_HOST, _GPU)]
        legend_below(figure, swatches, ["CPUs, and resident memory", "GPUs, and their memory"])
    return figure


def near_and_far(slices: Slices) -> Figure | None:
    def one_card(point: Point) -> bool:
        return len(point.figures.gpus) == 1 and point.figures.gpus[0].near is not None

    found = slices.over("cpus", "device", "memory", led_by=2, keep=one_card)
    cards: dict[str, dict[bool, Point]] = {}
    for point in sorted(found.points, key=lambda p: (p.figures.gpus[0].index or 0, p.rate.value)):
        [gpu] = point.figures.gpus
        cards.setdefault(f"GPU {gpu.index}, on node {gpu.node}", {})[bool(gpu.near)] = point
    cards = {name: sides for name, sides in cards.items() if len(sides) == 2}
    if not cards:
        return None
    caption = f"The fastest binding on each side; lines are the intervals.{found.caption}"
    title = "Each card fed from its near and its far socket"
    figure, [axes] = row_figure(title, list(cards), caption, pitch=0.6)
    for row, sides in enumerate(cards.values()):
        for near, point in sides.items():
            colour, note = PALETTE[0 if near else 5], f", cpus={point.settings['cpus']}"
            _bar(axes, row + (-0.2 if near else 0.2), point.rate, 0.37, colour, short_name(note))
    _finish(axes, found.rate_label)
    legend_below(figure, [Patch(color=PALETTE[0]), Patch(color=PALETTE[5])], ["near", "far"])
    return figure


def _name(point: Point, keys: list[str]) -> str:
    usual = {"instances": "1", "memory": "default"}
    told = [key for key in keys if point.settings[key] != usual.get(key)] or keys
    return ", ".join(f"{key}={point.settings[key]}" for key in told)


def _bar(
    axes: Axes, y: float, figure: Interval, height: float, colour: str, note: str = ""
) -> None:
    """Draw a bar with its figure at its end. An interval of few rounds is cut short."""
    end = min(figure.high or figure.value, 1.5 * figure.value)
    shown = Interval(figure.value, figure.low, end)
    axes.barh(y, figure.value, height, xerr=errors([shown]), color=colour)
    text = number(figure.value) + note
    axes.annotate(text, (end, y), (4, 0), textcoords="offset points", va="center", size=8)


def _finish(axes: Axes, title: str) -> None:
    axes.set(xlim=(0, 1.25 * axes.dataLim.x1), xlabel=title)
    axes.locator_params(axis="x", nbins=5)
