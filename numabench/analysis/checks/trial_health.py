"""Warnings about how a variant's trials behaved."""

import math
from collections.abc import Iterator
from statistics import fmean, median

from numabench.machine.host import Host
from numabench.plan.records import Notice, Planned
from numabench.store.records import Trial

_TREND_OF_FEW = 1.4
_GROWTH_MIB = 8
_GROWTH_SHARE = 0.02
_CPU_EXCESS = 1.4


def health_warnings(variant: Planned, trials: list[Trial], host: Host) -> Iterator[Notice]:
    yield from _steadiness(variant.name, trials)
    yield from _threads(variant, trials, host)


def _steadiness(name: str, trials: list[Trial]) -> Iterator[Notice]:
    if direction := _drift(trials):
        yield Notice(
            "unsettled",
            name,
            f"its steps never settled: they kept getting {direction}; measure for longer with "
            "--set measure.min_time=30s",
        )
    if any(trial.retraced for trial in trials):
        yield Notice(
            "retraced",
            name,
            "a tf.function was traced again while it was measured, and that time counts; pass it "
            "tensors of one shape, or give it an input_signature",
        )
    growth = [_growth_mib(trial) for trial in trials]
    if median(growth) > 0:
        yield Notice(
            "memory-growth",
            name,
            f"its memory kept growing, by {median(growth):.0f} MiB in a trial, so its peak "
            "depends on how long it runs; look for results that are kept from step to step",
        )


def _drift(trials: list[Trial]) -> str | None:
    """The machine drifts too, but not the same way in nearly every trial."""
    least = 1 if len(trials) >= 3 else _TREND_OF_FEW
    faster = sum(trial.trend < 1 / least or not trial.settled for trial in trials)
    slower = sum(trial.trend > least for trial in trials)
    if max(faster, slower) < 0.75 * len(trials):
        return None
    return "faster" if faster > slower else "slower"


def _growth_mib(trial: Trial) -> float:
    """Growth over the steady turns, if it went on in both their halves."""
    sizes = trial.instances[0].rss_mib[trial.steady_from :]
    third = len(sizes) // 3
    if not third:
        return 0
    first, middle, last = map(min, (sizes[:third], sizes[third:-third], sizes[-third:]))
    least = max(_GROWTH_MIB, _GROWTH_SHARE * first) / 2
    return sizes[-1] - first if min(middle - first, last - middle) > least else 0


def _threads(variant: Planned, trials: list[Trial], host: Host) -> Iterator[Notice]:
    effects = (series.effect for series in trials[-1].instances)
    pools = [e.tensorflow for e in effects if e and e.tensorflow and e.tensorflow.ran_ops]
    quota = host.tuning.cpu_quota
    widest = sum(max(pool.intra_op, pool.inter_op) for pool in pools)
    if quota and widest > math.ceil(quota):
        yield Notice(
            "pools-over-quota",
            variant.name,
            f"TensorFlow runs {widest} threads at once on a quota of {quota:g} CPUs, which it "
            f"does not see; try --set base.intra_op={math.ceil(quota)} --set base.inter_op=1",
        )
    # One inter-op thread hands its work to the intra-op pool and waits; the others may compute.
    allowed = sum(
        (instance.intra_op or len(instance.cpus)) + (instance.inter_op or len(instance.cpus)) - 1
        for instance in variant.instances
    )
    used = fmean(trial.cpu_use for trial in trials)
    if used > _CPU_EXCESS * allowed:
        yield Notice(
            "cpu-excess",
            variant.name,
            f"it kept {used:.1f} CPUs busy, though its thread settings allow {allowed}; another "
            "pool (tf.data, NumPy) is at work, so limit it with 'cores' instead",
        )
