"""The machine as nested boxes, and what each variant occupies of it."""

from dataclasses import dataclass

from numabench.analysis.summary.fields import VariantSummary
from numabench.errors import counted
from numabench.machine.ids import Ids, format_list
from numabench.machine.topology import Gpu, Node, Topology
from numabench.report.text.words import number


@dataclass(frozen=True)
class Box:
    """A node, or CPUs or GPUs that belong to none."""

    node: Node | None
    cores: list[list[int]]
    gpus: list[Gpu]


@dataclass(frozen=True)
class Layout:
    sockets: list[list[Box]]
    apart: list[Box]
    """Nodes without CPUs or across sockets, and GPUs whose node is unknown."""
    allowed: Ids
    whole: bool
    """Whether all CPUs are allowed."""


@dataclass(frozen=True)
class Pages:
    percent: int
    text: str


@dataclass(frozen=True)
class Occupancy:
    """What one variant occupies. The page's script redraws it when a reader picks another."""

    name: str
    instances: list[list[int]]
    """The CPUs of each instance."""
    pages: dict[int, Pages]
    gpus: list[str]
    caption: str


def layout_of(topology: Topology) -> Layout:
    def box(node: Node | None, cpus: Ids) -> Box:
        gpus = [gpu for gpu in topology.gpus if node and gpu.node == node.id]
        return Box(node, [sorted(core) for core in topology.cores if core & cpus], gpus)

    sockets, apart = [], list(topology.nodes)
    for cpus in topology.sockets:
        inside = [node for node in apart if node.cpus and node.cpus <= cpus]
        apart = [node for node in apart if node not in inside]
        rest = cpus.difference(*(node.cpus for node in inside))
        boxes = [box(node, node.cpus) for node in inside]
        sockets.append([*boxes, box(None, rest)] if rest else boxes)
    loose = [gpu for gpu in topology.gpus if gpu.node not in topology.node]
    boxes = [box(node, frozenset()) for node in apart] + ([Box(None, [], loose)] if loose else [])
    return Layout(sockets, boxes, topology.allowed_cpus, topology.cpus <= topology.allowed_cpus)


def occupancy_of(variant: VariantSummary) -> Occupancy:
    """Where a variant ran, as read back from its processes, or else as planned."""
    seen = [one.placement.cpus for one in variant.instances if one.placement]
    instances = seen or [list(variant.cpus)]
    memory = variant.placement.memory_mib if variant.placement else {}
    total = sum(memory.values())
    pages = {
        node: Pages(round(100 * mib / total), f"{number(mib)} MiB, {mib / total:.0%} of its pages")
        for node, mib in memory.items()
        if mib
    }
    cpus = format_list({cpu for one in instances for cpu in one})
    caption = f"Its threads may run on CPUs {cpus}"
    if len(instances) > 1:
        caption += f", as {counted(len(instances), 'instance')} in different colours"
    caption += ", as read back from the kernel." if seen else ", by the plan; it was not read back."
    if variant.placement and not variant.placement.ok:
        caption += f" Misplaced: {variant.placement.reason}."
    return Occupancy(variant.name, instances, pages, [gpu.pci for gpu in variant.gpus], caption)
