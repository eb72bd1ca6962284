"""The plots of where memory lay: by policy, and from node to node."""

from matplotlib.figure import Figure

from numabench.report.plots.bars import (
    MOST_BARS,
    PAIRING,
    Bar,
    bar_figure,
    caption_of,
    label_of,
    with_references,
)
from numabench.report.plots.heat_map import Cell, heat_map
from numabench.report.plots.slices import Point, Slices
from numabench.report.plots.style import FAINT, PALETTE, WINNER, new_figure, winner_line
from numabench.report.text.words import number

_KEYS = ("memory", "cpus", "instances")
_WIDEST_MARGIN = 0.5
_COLOURS = [colour for colour in PALETTE if colour not in (FAINT, WINNER)]


def placements(slices: Slices) -> Figure | None:
    """A bar for each memory policy, grouped by the CPUs that it ran on."""
    found = slices.over(*_KEYS)
    policies = found.values("memory")
    if len(policies) < 2 or len(found.points) > MOST_BARS:
        return None
    places: dict[str, list[Bar]] = {}
    for point in found.points:
        place, policy = " ".join(point.settings[key] for key in _KEYS[1:]), point.settings["memory"]
        colour = _COLOURS[policies.index(policy) % len(_COLOURS)]
        places.setdefault(place, []).append(Bar(point, label_of(point, _KEYS), colour, place))
    bars = with_references([bar for some in places.values() for bar in some], slices, _KEYS)
    caption = "Each memory policy has its colour. " + caption_of(found, [b.point for b in bars])
    return bar_figure("Throughput by CPUs and memory policy", bars, caption)[0]


def matrix(slices: Slices) -> Figure | None:
    """Throughput from each CPU node to each memory node, beside the kernel's distances."""

    def nodes(point: Point) -> tuple[str, str]:
        cpus, memory = (point.settings[key].removeprefix("node:") for key in ("cpus", "memory"))
        return cpus, memory

    def between_nodes(point: Point) -> bool:
        return all(point.settings[key].startswith("node:") for key in ("cpus", "memory"))

    found = slices.over("cpus", "memory", led_by=2, keep=between_nodes)
    if len(found.points) < 2:
        return None
    rates = {nodes(p): _rate_cell(p) for p in (*found.points, *found.duplicates)}
    rows, columns = (sorted(set(side), key=int) for side in zip(*rates, strict=True))
    known = {node["id"]: node["distances"] for node in slices.summary.machine["topology"]["nodes"]}
    distances = {(a, b): known[int(a)].get(int(b), 0) for a, b in rates}
    caption = (
        "± is the 95% interval, where there were rounds enough for one. "
        f"A distance of 10 means local memory. {PAIRING}{found.caption}"
    )
    height = min(6.5, max(3.6, 1.4 + 0.65 * len(rows)))
    figure = new_figure("From each CPU node to each memory node", height, caption)
    left, right = figure.subplots(1, 2, width_ratios=(3, 2))
    heat_map(left, rates, rows, columns)
    heat_map(right, {at: Cell(d, str(d)) for at, d in distances.items()}, rows, columns, "Blues_r")
    for axes, title in ((left, f"measured: {found.rate_label}"), (right, "the kernel's distances")):
        axes.set(title=title, xlabel="memory node", ylabel="CPU node")
    winner_line(figure, [point.figures for point in slices.winners_of(found.points)])
    return figure


def _rate_cell(point: Point) -> Cell:
    rate = point.rate
    text = number(rate.value)
    if rate.high and (margin := rate.high / rate.value - 1) < _WIDEST_MARGIN:
        text += f"\n±{margin:.1%}"
    return Cell(rate.value, text, point.is_winner and not point.is_duplicate)
