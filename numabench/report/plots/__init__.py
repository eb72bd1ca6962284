"""The plots of a run. Each maker returns nothing if the run did not vary what it shows."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from matplotlib.figure import Figure

from numabench.analysis.evidence import Evidence
from numabench.analysis.summary.fields import Summary
from numabench.report.plots import (
    devices,
    latency,
    numa,
    over_time,
    quality,
    roofline,
    sizes,
    trade_offs,
    variants,
)
from numabench.report.plots.plot import Plot, draw
from numabench.report.plots.slices import Slices


def draw_plots(summary: Summary, evidence: Evidence) -> list[Plot]:
    slices, parts = Slices(summary), variants.parts_of(summary)
    plots = [
        draw("latency", latency.against_load, summary, evidence),
        draw("waiting", latency.waiting_and_computing, summary),
        *_in_parts("speedup", parts, lambda part: variants.speedups(part, summary)),
        draw("quality", quality.speed_against_quality, summary),
        draw("roofline", roofline.under_the_roofs, summary),
        draw("devices", devices.side_by_side, slices),
        draw("gpu-feeding", devices.near_and_far, slices),
        draw("placement", numa.placements, slices),
        draw("numa-matrix", numa.matrix, slices),
        draw("threads", sizes.threads, slices),
        draw("scaling", sizes.scaling, slices),
        draw("batch", sizes.batches, slices),
        *_in_parts("step-times", parts, lambda part: variants.step_times(part, evidence)),
        draw("over-time", over_time.steps_and_memory, summary, evidence),
        draw("trade-offs", trade_offs.throughput_against_costs, summary),
    ]
    return [plot for plot in plots if plot]


def _in_parts(
    name: str, parts: list[variants.Part], make: Callable[[variants.Part], Figure | None]
) -> Iterator[Plot]:
    for number, part in enumerate(parts, 1):
        if plot := draw(f"{name}-{number}" if number > 1 else name, make, part):
            yield replace(plot, continued=number > 1)
