"""The shape of a machine, as plain records."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from numabench.machine.ids import Ids


@dataclass(frozen=True)
class Node:
    id: int
    cpus: Ids
    memory_mib: int
    distances: dict[int, int]


@dataclass(frozen=True)
class Gpu:
    index: int | None
    """Its number among the devices that this job sees; `None` if it is hidden."""
    pci: str
    node: int | None
    name: str | None = None
    uuid: str | None = None
    memory_mib: int | None = None
    cpus: Ids = frozenset()
    """The CPUs nearest to it; none if its node is unknown."""


@dataclass(frozen=True)
class Topology:
    """The CPUs and nodes that are online. Groups of CPUs are in the order of their first CPU."""

    sockets: tuple[Ids, ...]
    l3: tuple[Ids, ...]
    cores: tuple[Ids, ...]
    nodes: tuple[Node, ...]
    allowed_cpus: Ids
    allowed_nodes: Ids
    """The nodes that have memory which this job may use."""
    kinds: tuple[Ids, ...] = ()
    """CPUs that the kernel rates alike, slowest first."""
    efficiency: Ids = frozenset()
    """The clearly slower CPUs of a hybrid processor."""
    l3_mib: float = 0
    """The size of all last-level caches together."""
    numa: bool = True
    """Whether the kernel has memory policies. Without them, node 0 stands for the machine."""
    gpus: tuple[Gpu, ...] = ()
    gpu_fault: str | None = None
    """Why this job sees no GPU, although the machine has some."""
    cpu_quota: float | None = None
    """How many CPUs' worth of time this job's cgroup allows, if that is limited."""

    def within_quota(self, cores: int, instances: int = 1) -> int:
        """How many of `cores` each instance can keep busy without exceeding the CPU quota."""
        return min(cores, max(1, int(self.cpu_quota / instances))) if self.cpu_quota else cores

    @property
    def visible_gpus(self) -> list[Gpu]:
        return [gpu for gpu in self.gpus if gpu.index is not None]

    @cached_property
    def cpus(self) -> Ids:
        return frozenset().union(*self.cores)

    @cached_property
    def node(self) -> dict[int, Node]:
        return {node.id: node for node in self.nodes}

    @cached_property
    def domains(self) -> dict[str, dict[int, Ids]]:
        """The CPUs that `socket:N`, `node:N` and `l3:N` stand for."""
        return {
            "socket": dict(enumerate(self.sockets)),
            "node": {node.id: node.cpus for node in self.nodes},
            "l3": dict(enumerate(self.l3)),
        }

    @cached_property
    def domain_of(self) -> dict[str, dict[int, int]]:
        """The inverse of `domains`: the socket, node or L3 group of each CPU that has one."""
        return {
            kind: {cpu: number for number, cpus in domains.items() for cpu in cpus}
            for kind, domains in self.domains.items()
        }

    def count_cores(self, cpus: Ids) -> int:
        """How many physical cores have at least one of these CPUs."""
        return sum(not core.isdisjoint(cpus) for core in self.cores)

    def nodes_of(self, cpus: Ids) -> Ids:
        node_of = self.domain_of["node"]
        return frozenset(node_of[cpu] for cpu in cpus if cpu in node_of)

    def as_json(self) -> dict[str, Any]:
        return {
            "sockets": [{"id": n, "cpus": sorted(cpus)} for n, cpus in enumerate(self.sockets)],
            "l3": [sorted(cpus) for cpus in self.l3],
            "cores": [sorted(cpus) for cpus in self.cores],
            "kinds": [sorted(cpus) for cpus in self.kinds],
            "efficiency_cpus": sorted(self.efficiency),
            "nodes": [vars(node) | {"cpus": sorted(node.cpus)} for node in self.nodes],
            "allowed_cpus": sorted(self.allowed_cpus),
            "allowed_nodes": sorted(self.allowed_nodes),
            "gpus": [vars(gpu) | {"cpus": sorted(gpu.cpus)} for gpu in self.gpus],
        }
