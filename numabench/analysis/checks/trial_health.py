"""How a variant's trials behaved."""

import math
from collections.abc import Iterator
from statistics import fmean, median

from numabench.analysis.checks.trends import GROWTH_ADVICE, memory_growth_mib, pace_change
from numabench.analysis.samples import Sample
from numabench.errors import counted
from numabench.machine.identity.host import Host
from numabench.plan.records import Notice, Planned
from numabench.store.records import Trial

_CPU_EXCESS = 1.4


def health_warnings(variant: Planned, samples: list[Sample], host: Host) -> Iterator[Notice]:
    yield from _steadiness(variant.name, samples)
    yield from _stalls(variant.name, samples)
    yield from _variables_left(variant.name, samples)
    yield from _threads(variant, [sample.trial for sample in samples], host)


def _steadiness(name: str, samples: list[Sample]) -> Iterator[Notice]:
    trials = [sample.trial for sample in samples]
    if (rise := pace_change(samples)) > 1:
        yield Notice(
            "unsettled",
            name,
            f"its steps never settled: they kept getting slower, by {rise - 1:.0%} within a "
            "trial; unless the whole machine slowed down then (see the plot over time), look for "
            "something that grows from step to step",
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
            f"depends on how long it runs; {GROWTH_ADVICE}",
        )


def _stalls(name: str, samples: list[Sample]) -> Iterator[Notice]:
    """Warn of two or more stalled steps. A single one may be the machine's doing."""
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


def backlog_message(samples: list[Sample]) -> str | None:
    if not (backlog_s := max((sample.trial.backlog_s for sample in samples), default=0)):
        return None
    return (
        f"its steps leave work behind that no step is charged for: it was still computing "
        f"{backlog_s:.1f} s after the last one had returned; make the step wait for its result"
    )


def _threads(variant: Planned, trials: list[Trial], host: Host) -> Iterator[Notice]:
    effects = [series.effect for series in trials[-1].instances if series.effect]
    pools = [e.tensorflow for e in effects if e.tensorflow and e.tensorflow.ran_ops]
    quota = host.tuning.cpu_quota
    widest = sum(max(pool.intra_op, pool.inter_op) for pool in pools)
    widest = widest or sum(effect.pytorch.intra_op for effect in effects if effect.pytorch)
    if quota and widest > math.ceil(quota):
        yield Notice(
            "pools-over-quota",
            variant.name,
            f"{'TensorFlow' if pools else 'PyTorch'} runs {widest} threads at once on a quota of "
            f"{quota:g} CPUs, which it does not see; try --set base.intra_op={math.ceil(quota)}"
            + (" --set base.inter_op=1" if pools else ""),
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
