"""The requests of one trial, from its steady state on."""

from dataclasses import dataclass
from statistics import fmean

import numpy as np

from numabench.queueing.capacity import LoadCurve, load_curve, replayed_quantiles
from numabench.queueing.replay import Service, prepared_times
from numabench.store.records import Series, Trial
from numabench.store.run import Run
from numabench.store.steps import RequestTimes, Seconds, read_requests, steady_steps

_QUANTILES = (0.5, 0.9, 0.99)


@dataclass(frozen=True)
class Served:
    requests: int
    offered_per_s: float
    served_per_s: float
    saturation_per_s: float
    """The rate at which the slowest instance would never be idle, and its batches always full."""
    mean_batch: float
    computing_s: float
    """The mean time of the step that a request was in."""
    delay_s: float
    """How long after it was due a step began, on average."""
    generator_cpus: float
    turn_slowdowns: np.ndarray
    """Each turn's steps over the back-to-back times of their sizes, for the slowest instance."""
    curve: LoadCurve | None
    """The share of late requests at each rate. Only a trial of `rate: max` has one."""
    failed_share: float
    replayed_s: dict[float, float]
    """The quantiles of latency that its steps would give at this rate, in the long run."""


def served_by(run: Run, trial: Trial, round_number: int) -> Served:
    settings, start = run.variants[trial.variant].settings, trial.steady_from
    parts = [_steady(run, trial, series) for series in trial.instances]
    times = np.concatenate([steps for steps, _ in parts])
    sizes = np.concatenate([requests.sizes for _, requests in parts])
    records = [series.requests for series in trial.instances if series.requests]
    slowest = slowest_instance(run, trial)
    service, instances = service_of(run, [(trial, slowest)]), len(trial.instances)
    limits = run.header.goal.latency_limits
    offered = np.average(records[0].offered_per_s[start:], weights=records[0].clock_s[start:])
    failed_share = sum(one.failed for one in records) / sum(sum(one.served) for one in records)
    replayed = replayed_quantiles(_QUANTILES, float(offered), service, instances, round_number)
    curve = load_curve(service, instances, limits, round_number) if settings.rate == "max" else None
    return Served(
        requests=int(sizes.sum()),
        offered_per_s=float(offered),
        served_per_s=sum(sum(one.served[start:]) / sum(one.clock_s[start:]) for one in records),
        saturation_per_s=instances * service.saturation_per_s,
        mean_batch=float(sizes.mean()),
        computing_s=float(np.average(times, weights=sizes)),
        delay_s=fmean(float(requests.delays.mean()) for _, requests in parts),
        generator_cpus=fmean(one.generator_cpu_s / sum(one.clock_s) for one in records),
        turn_slowdowns=_turn_slowdowns(run, trial, slowest),
        curve=curve and curve.with_failures(failed_share, float(offered)),
        failed_share=failed_share,
        replayed_s=dict(zip(_QUANTILES, replayed, strict=True)),
    )


def slowest_instance(run: Run, trial: Trial) -> Series:
    def saturation_per_s(series: Series) -> float:
        return service_of(run, [(trial, series)]).saturation_per_s

    return min(trial.instances, key=saturation_per_s)


def service_of(run: Run, instances: list[tuple[Trial, Series]]) -> Service:
    """How long these instances take to serve. Delays count, unless a client caused them."""
    parts = [_steady(run, trial, series) for trial, series in instances]
    first, series = instances[0]
    assert series.requests
    settings = run.variants[first.variant].settings
    return Service.measured(
        settings.visible_merging,
        series.requests.prepared_s,
        np.concatenate([steps if settings.server else steps + one.delays for steps, one in parts]),
        np.concatenate([requests.sizes for _, requests in parts]),
        series.requests.lanes,
    )


def latencies_of(run: Run, trial: Trial) -> Seconds:
    parts = (read_requests(run.folder, series, trial.steady_from) for series in trial.instances)
    return np.concatenate([part.latencies for part in parts])


def _steady(run: Run, trial: Trial, series: Series) -> tuple[Seconds, RequestTimes]:
    steps = steady_steps(run.steps(series), series, trial.steady_from)
    return steps, read_requests(run.folder, series, trial.steady_from)


def _turn_slowdowns(run: Run, trial: Trial, series: Series) -> np.ndarray:
    assert series.requests
    batching = run.variants[trial.variant].settings.visible_merging
    sizes = read_requests(run.folder, series, trial.steady_from).sizes
    usual_s = prepared_times(batching, series.requests.prepared_s, sizes)
    starts = np.cumsum([0, *series.steps[trial.steady_from : -1]])
    slowdowns: np.ndarray = series.seconds[trial.steady_from :] / np.add.reduceat(usual_s, starts)
    return slowdowns
