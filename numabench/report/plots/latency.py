"""Latency against load, and the part of it that is spent waiting."""

import numpy as np
from matplotlib.figure import Figure

from numabench.analysis.evidence import Evidence
from numabench.analysis.served import service_of, slowest_instance
from numabench.analysis.summary.fields import Summary, VariantSummary
from numabench.queueing.capacity import replays
from numabench.report.plots.style import MARKERS, PALETTE, legend_below, new_figure, row_figure
from numabench.report.text.table import leading

_MOST_CURVES, _MOST_ROWS = 8, 30
_REPLAY_EFFORT = 2


def _serving(summary: Summary, most: int) -> list[VariantSummary]:
    ranked = leading(summary, len(summary.variants))
    return [variant for variant in ranked if variant.requests][:most]


def against_load(summary: Summary, evidence: Evidence) -> Figure | None:
    variants = _serving(summary, _MOST_CURVES)
    if not variants:
        return None
    quantile, limit_s = max(summary.goal.latency_limits.items(), default=(0.99, None))
    key = f"p{100 * quantile:.0f}"
    figure = new_figure(
        "Latency against load",
        caption="Each line replays a variant's measured steps at other rates. Its mark is what "
        "was measured, at the mean rate that it was offered.",
    )
    axes, handles, heights = figure.subplots(), [], [1e3 * (limit_s or 0)]
    for index, variant in enumerate(variants):
        assert variant.requests
        colour = PALETTE[(index - 1) % len(PALETTE)] if index else "#000000"
        rates, latencies_ms = _curve(evidence, variant.name, quantile)
        measured_ms = getattr(variant.latency_ms, key) or np.nan
        axes.plot(rates, latencies_ms, color=colour)
        handles += axes.plot(
            variant.requests.offered_per_s, measured_ms, MARKERS[index] + "-", color=colour
        )
        heights += [measured_ms, latencies_ms[0]]
    names = [variant.name for variant in variants]
    if limit_s:
        handles.append(axes.axhline(1e3 * limit_s, color="#555555", linestyle="--", linewidth=1))
        names.append(f"the limit, {1e3 * limit_s:g} ms")
    axes.set(xlabel="requests a second", ylabel=f"{key} of latency (ms)")
    axes.set(xlim=(0, None), ylim=(0, 2 * np.nanmax(heights)))
    axes.grid()
    legend_below(figure, handles, names)
    return figure


def _curve(evidence: Evidence, name: str, quantile: float) -> tuple[list[float], list[float]]:
    run, trials = evidence.run, [sample.trial for sample in evidence.representative(name)]
    service = service_of(run, [(trial, slowest_instance(run, trial)) for trial in trials])
    replayed = list(replays(service, len(trials[0].instances), 0, _REPLAY_EFFORT))
    return [r for r, _ in replayed], [1e3 * np.quantile(times, quantile) for _, times in replayed]


def waiting_and_computing(summary: Summary) -> Figure | None:
    variants = [v for v in _serving(summary, _MOST_ROWS) if v.latency_ms.mean]
    if not variants:
        return None
    figure, [axes] = row_figure(
        "Where a request's time goes",
        [variant.name for variant in variants],
        "The mean over all requests. Waiting is for earlier requests, or for a batch to fill.",
    )
    computing = np.array([v.requests.computing_ms for v in variants if v.requests])
    waiting = np.array([variant.latency_ms.mean for variant in variants]) - computing
    rows = range(len(variants))
    bars = [
        axes.barh(rows, waiting, 0.6, color=PALETTE[1]),
        axes.barh(rows, computing, 0.6, waiting, color=PALETTE[0]),
    ]
    axes.set(xlabel="latency (ms)")
    legend_below(figure, bars, ["waiting", "computing"])
    return figure
