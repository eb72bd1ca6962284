"""Warnings about how a variant's trials behaved."""

import math
from collections.abc import Iterator
from statistics import fmean, median

from numabench.analysis.checks.trends import memory_growth_mib, slowing
from numabench.analysis.samples import Sample
from numabench.errors import counted
from numabench.machine.host import Host
from numabench.plan.records import Notice, Planned
from numabench.store.records import Trial

_TREND_OF_FEW = 1.4
_LEAST_WORK_AFTER_S, _WORK_AFTER_SHARE = 0.005, 0.25
_CPU_EXCESS = 1.4


def health_warnings(variant: Planned, samples: list[Sample], host: Host) -> Iterator[Notice]:
    yield from _steadiness(variant.name, samples)
    yield from _stalls(variant.name, samples)
    yield from _variables_left(variant.name, samples)
    yield from _work_after_step(variant.name, samples)
    yield from _threads(variant, [sample.trial for sample in samples], host)


def _steadiness(name: str, samples: list[Sample]) -> Iterator[Notice]:
    trials = [sample.trial for sample in samples]
    if rise := slowing(samples):
        yield Notice(
            "unsettled",
            name,
            f"its steps never settled: they kept getting slower, by {rise - 1:.0%} within a "
            "trial; unless the whole machine slowed down then (see the plot over time), look for "
            "something that grows from step to step",
        )
    elif _keeps_getting_faster(trials):
        yield Notice(
            "unsettled",
            name,
            "its steps never settled: they kept getting faster; measure for longer with "
            "--set measure.min_time=30s",
        )
    if any(trial.retraced for trial in trials):
        yield Notice(
            "retraced",
            name,
            "a tf.function was traced again while it was measured, and that time counts; pass it "
            "tensors of one shape, or give it an input_signature",
        )
    if growth_mib := memory_growth_mib(samples):
        yield Notice(
            "memory-growth",
            name,
            f"its memory kept growing, by up to {growth_mib:.0f} MiB in a trial, so its peak "
            "depends on how long it runs; look for results that are kept from step to step, or "
            "for a buffer of input that is still filling",
        )


def _keeps_getting_faster(trials: list[Trial]) -> bool:
    """The machine drifts too, but not the same way in nearly every trial."""
    least = 1 if len(trials) >= 3 else _TREND_OF_FEW
    return fmean(trial.trend < 1 / least or not trial.settled for trial in trials) >= 0.75


def _stalls(name: str, samples: list[Sample]) -> Iterator[Notice]:
    """A single stall may be the machine's, so it takes two."""
    stalls_s = [seconds for sample in samples if sample.stalled for seconds in sample.stalls_s]
    if len(stalls_s) > 1:
        steps = sum(sample.steps for sample in samples)
        yield Notice(
            "stalls",
            name,
            f"{len(stalls_s)} of its {steps:,} steps stalled, for about {median(stalls_s):.2g} s "
            "each, and that time counts; look for checkpoints, garbage collection or a buffer "
            "that refills",
        )


def _variables_left(name: str, samples: list[Sample]) -> Iterator[Notice]:
    graphs = [sample.trial.graph for sample in samples if sample.trial.graph]
    if graphs and graphs[0].variables_left:
        yield Notice(
            "partly-frozen",
            name,
            f"its step still reads {counted(graphs[0].variables_left, 'variable')} after freezing, "
            "so its graph cannot be deployed without them",
        )


def _work_after_step(name: str, samples: list[Sample]) -> Iterator[Notice]:
    watched = [sample for sample in samples if sample.trial.cpu_after_step_s]
    after_s = min((sample.trial.cpu_after_step_s for sample in watched), default=0)
    if after_s > max(_LEAST_WORK_AFTER_S, _WORK_AFTER_SHARE * max(samples[0].step_s)):
        yield Notice(
            "work-after-step",
            name,
            f"it used at least {1e3 * after_s:.0f} ms of CPU time after its step had returned, "
            "which no step is charged for; unless that is an idle thread pool spinning, make the "
            "step wait for its result",
        )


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
