"""What two machines must have in common.

Figures can be compared between machines of one kind. Rounds can be pooled only where the whole
fingerprint is equal, which is that kind and its details.
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import astuple, dataclass

from numabench.errors import counted
from numabench.machine.identity.host import Host

_ASPECTS = ("CPU model", "topology", "CPU limit", "GPU")


@dataclass(frozen=True)
class MachineKind:
    """A machine in counts and not ids, since a scheduler hands each job different CPUs."""

    cpu: str
    topology: str
    limits: str
    gpus: str

    def differences(self, new: "MachineKind") -> tuple[str, ...]:
        return tuple(
            f"The {aspect} differs: it was {before}, and is {after}."
            for aspect, before, after in zip(_ASPECTS, astuple(self), astuple(new), strict=True)
            if before != after
        )


def kind_of(host: Host) -> MachineKind:
    topology, quota = host.topology, host.tuning.cpu_quota
    allowed = topology.allowed_cpus
    whole = {
        "socket": len(topology.sockets),
        "node": len(topology.nodes),
        "L3 group": len(topology.l3),
        "core": len(topology.cores),
        "CPU": len(topology.cpus),
    }
    limits = (
        f"{counted(len(allowed), 'CPU')} "
        f"on {counted(topology.count_cores(allowed), 'core')} "
        f"of {counted(len(topology.nodes_of(allowed)), 'node')}"
    )
    if slow := allowed & topology.efficiency:
        limits += f", with {counted(len(slow), 'efficiency CPU')}"
    if len(topology.allowed_nodes) != len(topology.nodes_of(allowed)):
        limits += f", with the memory of {counted(len(topology.allowed_nodes), 'node')}"
    if quota:
        limits += f", under a quota of {quota:g}"
    gpus = Counter(gpu.name or "unnamed GPU" for gpu in topology.visible_gpus)
    return MachineKind(
        cpu=host.cpu,
        topology=", ".join(counted(number, noun) for noun, number in whole.items()),
        limits=limits,
        gpus=", ".join(f"{number} × {name}" for name, number in sorted(gpus.items())) or "none",
    )


def machine_fingerprint(host: Host) -> dict[str, object]:
    """What must be equal to pool the rounds of two hosts."""
    # Tuning is left out: a node that is set up wrongly should stand out among its peers.
    topology = host.topology
    return dict(zip(_ASPECTS, astuple(kind_of(host)), strict=True)) | {
        "CPU features": host.cpu_flags,
        "layout": (topology.cores, topology.domains, [gpu.node for gpu in topology.gpus]),
        "allowed CPUs": topology.allowed_cpus,
        "allowed nodes": topology.allowed_nodes,
        "kernel": host.kernel,
        "libraries": (host.python, host.libraries),
        "environment": host.env,
    }


def differing_keys(old: Mapping[str, object], new: Mapping[str, object]) -> list[str]:
    return [key for key in {**old, **new} if old.get(key) != new.get(key)]
