"""Whether a variant's busy threads had to share a part of its CPUs while the rest stood idle."""

from numabench.machine.ids import format_list
from numabench.machine.topology import Topology
from numabench.plan.records import Instance, Planned
from numabench.store.records import Placement, Trial

_BINDING_VARIABLES = {"KMP_AFFINITY", "GOMP_CPU_AFFINITY", "OMP_PLACES", "OMP_PROC_BIND"}


def crowding_reason(
    variant: Planned, trials: list[Trial], topology: Topology, only: int | None = None
) -> str | None:
    """How a variant's threads were crowded in most trials, in any instance or in `only`."""
    # These variables ask for threads to be packed, and on a GPU the card does the work.
    if variant.gpus or _BINDING_VARIABLES & variant.env.keys():
        return None
    for index, instance in enumerate(variant.instances):
        if only in (None, index):
            seen = (_crowding(instance, t.instances[index].placement, topology) for t in trials)
            reasons = list(filter(None, seen))
            # The samples of one trial may happen to fall into a short parallel part of its step.
            if reasons and len(reasons) >= len(trials) / 2:
                return reasons[-1]
    return None


def _crowding(instance: Instance, placement: Placement | None, topology: Topology) -> str | None:
    if not placement or not placement.confinement:
        return None
    cpus, running = placement.confinement.cpus, placement.confinement.threads
    threads = min(running, instance.intra_op or running)
    for unit, used, given in (
        ("cores", topology.count_cores(cpus), topology.count_cores(instance.cpus)),
        ("CPUs", len(cpus), len(instance.cpus)),
    ):
        if used < min(threads, given):
            return (
                f"it was given CPUs {format_list(instance.cpus)}, but its {running} busy threads "
                f"were bound to {format_list(cpus)}, which is {used} of those {given} {unit}"
            )
    return None
