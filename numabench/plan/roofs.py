"""Which measured peak a variant is compared with, and where none applies."""

from numabench.machine.ids import Ids, format_list
from numabench.machine.topology import Topology
from numabench.plan.records import Planned
from numabench.workloads.capabilities import Can

PRECISION = "float32"
"""The one type in which the peak is measured, since NumPy's BLAS has no narrower one."""
_LOWERING_VARIABLES = ("ONEDNN_DEFAULT_FPMATH_MODE", "DNNL_DEFAULT_FPMATH_MODE")


def cpus_of(variant: Planned) -> Ids:
    return frozenset().union(*(instance.cpus for instance in variant.instances))


def binding_of(variant: Planned) -> str:
    """A name that variants share if their CPUs are the same and each reads the same memory."""
    cpus: dict[str, Ids] = {}
    for instance in variant.instances:
        policy, nodes = instance.memory.policy, format_list(instance.memory.nodes)
        memory = f", memory {policy} {nodes}" if nodes else ""
        cpus[memory] = cpus.get(memory, frozenset()) | instance.cpus
    return "; ".join(f"CPUs {format_list(own)}{memory}" for memory, own in cpus.items())


def other_precision(name: str) -> str:
    return f"it computes in {name}, and the peak is measured only in {PRECISION}"


def why_no_roof(variant: Planned, topology: Topology) -> str | None:
    """The reason, if the plan alone shows that a variant can have no roofline."""
    settings = variant.settings
    if not settings.can(Can.COUNT_WORK):
        return f"the ops of {settings.ruled_out_by(Can.COUNT_WORK)} are not counted"
    if variant.gpus:
        return "it runs on a GPU, whose peak is not measured"
    if settings.precision != PRECISION:
        return other_precision(settings.precision)
    passes = settings.grappler if isinstance(settings.grappler, dict) else {}
    is_mixed = any(is_on for name, is_on in passes.items() if "mixed_precision" in name)
    if is_mixed or any(name in variant.env for name in _LOWERING_VARIABLES):
        return other_precision("mixed precision")
    if settings.server or settings.batching:
        return "its steps are those of a server, or vary in size with the requests that they merge"
    if topology.cpu_quota and topology.cpu_quota < len(cpus_of(variant)):
        return "a CPU quota keeps it from using all its CPUs; bind it to fewer with 'cores'"
    return None
