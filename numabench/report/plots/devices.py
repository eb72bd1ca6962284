"""The plots of what a variant ran on: sockets and GPUs, and which socket fed which card."""

from collections.abc import Iterable

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from numabench.analysis.stats.intervals import Interval
from numabench.report.plots.bars import (
    MOST_BARS,
    Bar,
    bar_figure,
    caption_of,
    draw_bars,
    label_of,
    with_references,
)
from numabench.report.plots.slices import Point, Slices
from numabench.report.plots.style import PALETTE, legend_below

_PLACE = ("device", "cpus", "instances")
_KEYS = (*_PLACE, "memory")
_HOST, _GPU = PALETTE[:2]
_NEAR, _FAR = PALETTE[0], PALETTE[5]


def side_by_side(slices: Slices) -> Figure | None:
    """Throughput and memory in each place: a device, a set of CPUs and a number of instances."""
    found = slices.over(*_KEYS, led_by=len(_PLACE))
    swept = _best_in_each_place(found.points)
    if not 2 <= len({_place(point) for point in swept}) <= MOST_BARS:
        return None
    # Where the winner has other settings, such as another runtime, both sets of places are shown.
    references = [*slices.baselines_of(swept), *slices.winners_of(swept)]
    sets = [_best_in_each_place(slices.like(one, *_KEYS)) for one in references]
    bars_by_name: dict[str, Bar] = {}
    for number, some in enumerate([sets[0], swept, *sets[1:]] if sets else [swept]):
        for point in some:
            bar = Bar(point, label_of(point, _KEYS), _colour(point), f"{number} {_place(point)[0]}")
            bars_by_name.setdefault(point.figures.name, bar)
    bars = list(bars_by_name.values())[:MOST_BARS]
    bars = with_references(bars, slices, _KEYS)
    points = [bar.point for bar in bars]
    any_gpu = any(point.figures.gpus for point in points)
    title = f"Throughput and memory across {'sockets and GPUs' if any_gpu else 'CPU bindings'}"
    caption = "Each place has its fastest memory policy. " * (len(found.values("memory")) > 1)
    figure, [_, right] = bar_figure(title, bars, caption + caption_of(found, points), widths=(5, 2))
    _draw_memory(right, points)
    if any_gpu:
        swatches = [Patch(color=colour) for colour in (_HOST, _GPU)]
        legend_below(figure, swatches, ["CPUs, and resident memory", "GPUs, and their memory"])
    return figure


def _place(point: Point) -> tuple[str, ...]:
    return tuple(point.settings[key] for key in _PLACE)


def _colour(point: Point) -> str:
    return _GPU if point.figures.gpus else _HOST


def _best_in_each_place(points: list[Point]) -> list[Point]:
    """The fastest memory policy of each place, and any baseline or winner; device by device."""
    best: dict[tuple[str, ...], Point] = {}
    for point in sorted(points, key=lambda point: point.rate.value):
        # In the baseline's own place, another policy gets a bar only if it is shown to be faster.
        as_baseline = all(
            getattr(point.figures.settings, key) == getattr(point.baseline.settings, key)
            for key in _PLACE
        )
        if not as_baseline or point.figures.verdict == "faster":
            best[_place(point)] = point
    kept = [p for p in points if p.is_baseline or p.is_winner or best.get(_place(p)) is p]
    devices = [point.settings["device"] for point in kept]
    return sorted(kept, key=lambda point: devices.index(point.settings["device"]))


def _draw_memory(axes: Axes, points: Iterable[Point]) -> None:
    bars = []
    for row, point in enumerate(points):
        resident, on_card = point.figures.intervals["peak_rss_mib"], point.figures.peak_gpu_mib
        if on_card:
            bars += [
                (row - 0.17, resident, _HOST, 0.32),
                (row + 0.17, Interval(on_card), _GPU, 0.32),
            ]
        else:
            bars.append((row, resident, _HOST, 0.66))
    draw_bars(axes, *zip(*bars, strict=True))
    axes.locator_params(axis="x", nbins=3)
    axes.set_xlabel("peak MiB")


def near_and_far(slices: Slices) -> Figure | None:
    """Each card's throughput with its fastest near binding and its fastest far one."""

    def one_card(point: Point) -> bool:
        return len(point.figures.gpus) == 1 and point.figures.gpus[0].near is not None

    found = slices.over("cpus", "device", "memory", led_by=2, keep=one_card)
    cards: dict[str, dict[bool, Point]] = {}
    for point in sorted(found.points, key=lambda p: (p.figures.gpus[0].index or 0, p.rate.value)):
        [gpu] = point.figures.gpus
        cards.setdefault(f"GPU {gpu.index} (node {gpu.node})", {})[bool(gpu.near)] = point
    bars = [
        Bar(sides[near], f"{card} from cpus={sides[near].settings['cpus']}", colour, card)
        for card, sides in cards.items()
        if len(sides) == 2
        for near, colour in ((True, _NEAR), (False, _FAR))
    ]
    if not bars:
        return None
    bars = with_references(bars, slices, _KEYS)
    caption = "Each side has its fastest binding. " + caption_of(found, [b.point for b in bars])
    figure, _ = bar_figure("Each card fed from its near and its far socket", bars, caption)
    legend_below(figure, [Patch(color=_NEAR), Patch(color=_FAR)], ["near", "far"])
    return figure
