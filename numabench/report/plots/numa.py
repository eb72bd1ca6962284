"""The plots of where memory lay: by policy, and from node to node."""

from matplotlib.figure import Figure

from numabench.analysis.stats.intervals import Interval
from numabench.report.plots.heat_map import heat_map
from numabench.report.plots.slices import Point, Slices
from numabench.report.plots.style import PALETTE, errors, legend_below, new_figure, row_figure

_MOST_BARS = 48


def placements(slices: Slices) -> Figure | None:
    found = slices.over("memory", "cpus", "instances")
    policies = found.values("memory")
    if not 2 <= found.launches <= _MOST_BARS or not 2 <= len(policies) <= len(PALETTE):
        return None
    places: dict[str, list[Point]] = {}
    for point in found.points:
        cpus, instances = point.settings["cpus"], point.settings["instances"]
        place = f"cpus={cpus}" if instances == "1" else f"cpus={cpus}, instances={instances}"
        places.setdefault(place, []).append(point)
    most = max(map(len, places.values()))
    caption = f"Lines are the intervals.{found.caption}"
    title = "Throughput by CPUs and memory policy"
    figure, [axes] = row_figure(title, list(places), caption, pitch=0.2 * most + 0.15)
    height, bars = 0.8 / most, {}
    for row, points in enumerate(places.values()):
        for index, point in enumerate(points):
            policy = point.settings["memory"]
            bars[f"memory={policy}"] = axes.barh(
                row + height * (index - (len(points) - 1) / 2),
                point.rate.value,
                0.9 * height,
                xerr=errors([point.rate]),
                color=PALETTE[policies.index(policy)],
            )
    fastest = max(point.rate.value for point in found.points)
    axes.set(xlim=(0, min(axes.get_xlim()[1], 1.5 * fastest)), xlabel=found.rate_label)
    legend_below(figure, list(bars.values()), list(bars))
    return figure


def matrix(slices: Slices) -> Figure | None:
    def nodes(point: Point) -> tuple[str, str]:
        cpus, memory = (point.settings[key].removeprefix("node:") for key in ("cpus", "memory"))
        return cpus, memory

    def between_nodes(point: Point) -> bool:
        return all(point.settings[key].startswith("node:") for key in ("cpus", "memory"))

    found = slices.over("cpus", "memory", led_by=2, keep=between_nodes)
    if found.launches < 2:
        return None
    rates = {nodes(point): point.rate for point in found.points}
    rows, columns = (sorted(set(side), key=int) for side in zip(*rates, strict=True))
    known = {node["id"]: node["distances"] for node in slices.summary.machine["topology"]["nodes"]}
    distances = {(a, b): Interval(known[int(a)].get(int(b), 0)) for a, b in rates}
    caption = f"A distance of 10 means local memory, and ± is the interval.{found.caption}"
    figure = new_figure("From each CPU node to each memory node", caption=caption)
    left, right = figure.subplots(1, 2)
    heat_map(left, rates, rows, columns)
    heat_map(right, distances, rows, columns, "Blues_r")
    for axes, title in ((left, f"measured: {found.rate_label}"), (right, "the kernel's distances")):
        axes.set(title=title, xlabel="memory node", ylabel="CPU node")
    return figure
