"""What a variant did on its cards."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from numabench.analysis.evidence import Evidence
from numabench.analysis.samples import Sample
from numabench.errors import abridged, counted
from numabench.machine.gpus.nvml import mean_of_known
from numabench.machine.topology import Gpu
from numabench.plan.records import Notice, Planned

_THROTTLED_SHARE = 0.1
_IDLE = 0.01
_OPS_NAMED = 5
_GRAPPLERS_SWAP = "_CopyFromGpuToHost"


@dataclass(frozen=True)
class GpuSummary:
    index: int | None
    name: str | None
    pci: str
    uuid: str | None
    node: int | None
    near: bool | None
    """Whether the variant's CPUs are on the card's node; `None` if unknown, or if only some are."""
    peak_mib: float | None = None
    """The most that the framework's allocator had in use."""
    driver_mib: float | None = None
    """What the driver had given the trial: its context, and all that the allocator reserved."""
    utilisation: float | None = None
    """The share of the time in which a kernel ran, from 0 to 1."""
    clock_mhz: float | None = None
    power_w: float | None = None
    joules_per_item: float | None = None
    throttles: tuple[str, ...] = ()
    throttled_share: float | None = None


def summarise_gpus(variant: Planned, samples: Sequence[Sample]) -> list[GpuSummary]:
    return [_summarise(variant, place, samples) for place in range(len(variant.gpus))]


def _summarise(variant: Planned, place: int, samples: Sequence[Sample]) -> GpuSummary:
    gpu = variant.gpus[place]
    uses = [sample.trial.gpus[place] for sample in samples if sample.trial.gpus]
    loads = [use.load for use in uses if use.load]
    return GpuSummary(
        gpu.index,
        gpu.name,
        gpu.pci,
        gpu.uuid,
        gpu.node,
        near=_near(variant, gpu),
        peak_mib=mean_of_known(_peak_mib(sample, variant, place) for sample in samples),
        driver_mib=mean_of_known(use.driver_mib for use in uses),
        utilisation=mean_of_known(load.utilisation for load in loads),
        clock_mhz=mean_of_known(load.clock_mhz for load in loads),
        power_w=mean_of_known(load.power_w for load in loads),
        joules_per_item=mean_of_known(
            load.power_w and load.power_w / load.steps_per_s / samples[0].items for load in loads
        ),
        throttles=tuple(sorted({reason for use in uses for reason in use.throttles})),
        throttled_share=mean_of_known(use.throttled_share for use in uses),
    )


def _near(variant: Planned, gpu: Gpu) -> bool | None:
    sides = {cpu in gpu.cpus for instance in variant.instances for cpu in instance.cpus}
    return sides.pop() if gpu.node is not None and len(sides) == 1 else None


def _peak_mib(sample: Sample, variant: Planned, place: int) -> float | None:
    """The peak on the variant's card at this index. UUIDs differ between a cluster's nodes."""
    cards = [series.effect.gpus for series in sample.trial.instances if series.effect]
    effects = [own[place] for own in cards if len(own) == len(variant.gpus)]
    peaks = [effect.peak_mib for effect in effects if effect.peak_mib is not None]
    return sum(peaks) if peaks else None


def gpu_warnings(variant: Planned, evidence: Evidence) -> Iterator[Notice]:
    for gpu in summarise_gpus(variant, evidence.samples[variant.name]):
        if (gpu.throttled_share or 0) > _THROTTLED_SHARE:
            yield Notice(
                "gpu-throttled",
                variant.name,
                f"gpu:{gpu.index} was held back ({', '.join(gpu.throttles)}) in "
                f"{gpu.throttled_share:.0%} of the readings, which short turns may understate; "
                "compare with --set measure.schedule=exclusive",
            )
        if gpu.utilisation is not None and gpu.utilisation < _IDLE:
            yield Notice(
                "gpu-idle",
                variant.name,
                f"gpu:{gpu.index} was busy under {_IDLE:.0%} of the time, so this measures the "
                "host; check where the workload puts its tensors, or try a larger batch",
            )
    graph = evidence.graph(variant.name)
    if graph and (swapped := graph.ops.get(_GRAPPLERS_SWAP)):
        yield Notice(
            "grappler-swaps",
            variant.name,
            f"Grappler expected the card to fill up, and moved {counted(swapped, 'tensor')} to the "
            "host by itself; to compare 'swap' with no swapping at all, add "
            "'grappler.memory_optimization: false' to 'base'",
        )
    on_host = graph.devices.get("CPU:0", {}) if graph and variant.gpus else {}
    if on_host and graph and len(graph.devices) > 1:
        ops = sorted(on_host, key=lambda op: (-on_host[op], op))
        named = abridged([f"{on_host[op]} {op}" for op in ops], _OPS_NAMED)
        yield Notice(
            "ops-on-cpu",
            variant.name,
            f"some of its ops ran on the CPU ({named}), and "
            "their tensors cross the bus in each step; use ops that have a GPU kernel",
        )
