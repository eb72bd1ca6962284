"""What two machines must have in common for their figures to be compared."""

from collections import Counter
from dataclasses import astuple, dataclass

from numabench.machine.host import Host

_ASPECTS = ("CPU model", "topology", "CPU limit", "GPU")


@dataclass(frozen=True)
class MachineKind:
    """Counts and no ids, since a scheduler hands each job other CPUs of the same machine."""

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
        f"{_count(len(allowed), 'CPU')} "
        f"on {_count(sum(bool(core & allowed) for core in topology.cores), 'core')} "
        f"of {_count(len(topology.nodes_of(allowed)), 'node')}"
    )
    if slow := allowed & topology.efficiency:
        limits += f", with {_count(len(slow), 'efficiency CPU')}"
    if len(topology.allowed_nodes) != len(topology.nodes_of(allowed)):
        limits += f", with the memory of {_count(len(topology.allowed_nodes), 'node')}"
    if quota:
        limits += f", under a quota of {quota:g}"
    gpus = Counter(gpu.name or "unnamed GPU" for gpu in topology.visible_gpus)
    return MachineKind(
        cpu=host.cpu,
        topology=", ".join(_count(number, noun) for noun, number in whole.items()),
        limits=limits,
        gpus=", ".join(f"{number} × {name}" for name, number in sorted(gpus.items())) or "none",
    )


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
