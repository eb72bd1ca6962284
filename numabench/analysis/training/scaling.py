"""How well replicas and ranks scale, against a single process of the same run."""

from statistics import fmean

from numabench.analysis.evidence import Evidence
from numabench.analysis.metrics import THROUGHPUT
from numabench.plan.records import Planned
from numabench.scenario.settings import Scope, Settings


def scaling_efficiency(variant: Planned, evidence: Evidence) -> float | None:
    """A variant's throughput for each device or CPU, over that of its `scaling_references`."""
    references = scaling_references(variant, evidence)
    if not references:
        return None

    def for_each_part(one: Planned) -> float:
        parts = _cpus_of(one) if variant.settings.sync else one.settings.replicas
        return THROUGHPUT.estimate(evidence, evidence.samples[one.name]).value / parts

    return for_each_part(variant) / fmean(map(for_each_part, references))


def scaling_references(variant: Planned, evidence: Evidence) -> list[Planned]:
    """The same variant on one of its devices, or as the one process that is most like a rank."""
    if variant.settings.sync:
        singles = [
            one for one in evidence.measured_variants() if _is_single_process_of(variant, one)
        ]
        share = _cpus_of(variant) / variant.ranks

        def unlikeness(one: Planned) -> tuple[float, bool]:
            return abs(_cpus_of(one) - share), one.settings.batch != variant.settings.batch

        return sorted(singles, key=unlikeness)[:1]
    if variant.settings.replicas == 1:
        return []
    singles = [
        other
        for other in evidence.measured_variants()
        if other.settings.replicas == 1 and _but_for_device(other) == _but_for_device(variant)
    ]
    return [one for one in singles if set(one.gpus) <= set(variant.gpus)] or singles


def _is_single_process_of(job: Planned, other: Planned) -> bool:
    may_differ = {*Settings.names_in(Scope.PLACEMENT), "sync", "network", "batch"} - {"device"}
    settings = [one.asked.model_dump_json(exclude=may_differ) for one in (job, other)]
    return len(other.instances) == 1 and settings[0] == settings[1]


def _cpus_of(variant: Planned) -> int:
    return sum(len(instance.cpus) for instance in variant.instances)


def _but_for_device(variant: Planned) -> tuple[bool, str]:
    return variant.settings.on_gpu, variant.asked.model_dump_json(exclude={"device"})
