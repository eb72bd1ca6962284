"""`numabench topology`"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Annotated

from typer import Option

from numabench.cli.options import Json, Sysroot
from numabench.cli.output.console import err, print_json, print_line, print_table
from numabench.errors import abridged
from numabench.machine.discovery.sysfs import read_topology
from numabench.machine.discovery.sysroot import save_sysroot
from numabench.machine.gpus.discovery import NODES_VARIABLE
from numabench.machine.ids import format_list
from numabench.machine.kernel.files import ROOT
from numabench.machine.topology import Topology

_CORES_SHOWN = 4


def topology(
    sysroot: Sysroot = None,
    json: Json = False,
    save: Annotated[
        Path | None, Option(metavar="DIR", help="Also save the machine here, for --sysroot.")
    ] = None,
) -> None:
    """Show the sockets, nodes, caches, cores and GPUs, and what this job may use."""
    machine = read_topology(sysroot or ROOT)
    if save:
        save_sysroot(save, sysroot or ROOT)
        err.print(f"saved in {save}", soft_wrap=True)
    if json:
        print_json(machine.as_json())
    else:
        _show(machine)


def _show(machine: Topology) -> None:
    cores = machine.count_cores
    for kind in ("socket", "l3"):
        _table(
            [kind, "CPUs", "cores", "nodes"],
            (
                [number, format_list(cpus), cores(cpus), format_list(machine.nodes_of(cpus))]
                for number, cpus in machine.domains[kind].items()
            ),
        )
    _table(
        ["node", "CPUs", "cores", "MiB", f"distance to {format_list(machine.node)}"],
        (
            [
                n.id,
                format_list(n.cpus),
                cores(n.cpus),
                n.memory_mib,
                " ".join(map(str, n.distances.values())),
            ]
            for n in machine.nodes
        ),
    )
    _table(
        ["GPU", "name", "MiB", "PCI address", "node", "nearest CPUs"],
        (
            [
                "hidden" if gpu.index is None else gpu.index,
                gpu.name or "unknown",
                gpu.memory_mib or "unknown",
                gpu.pci,
                "unknown" if gpu.node is None else gpu.node,
                format_list(gpu.cpus) or "unknown",
            ]
            for gpu in machine.gpus
        ),
    )

    siblings = [f"({format_list(core)})" for core in machine.cores if len(core) > 1]
    shown = abridged(siblings, _CORES_SHOWN, " ")
    print_line(f"{len(machine.cores)} cores, {len(machine.cpus)} CPUs; siblings: {shown or 'none'}")
    if machine.efficiency:
        fast, slow = format_list(machine.cpus - machine.efficiency), format_list(machine.efficiency)
        print_line(f"Performance CPUs: {fast}; efficiency CPUs: {slow}")
    if homeless := machine.cpus - machine.domain_of["node"].keys():
        print_line(f"CPUs in no node: {format_list(homeless)}")
    if not machine.numa:
        print_line("This kernel has no NUMA support; node 0 stands for the whole machine.")
    if machine.gpu_fault:
        print_line(f"No GPU can be used: {machine.gpu_fault}.")
    if lost := [gpu.pci for gpu in machine.visible_gpus if gpu.node is None]:
        print_line(f"If you know a GPU's node, say so: export {NODES_VARIABLE}={lost[0]}=NODE")
    allowed_cpus, allowed_nodes = map(format_list, (machine.allowed_cpus, machine.allowed_nodes))
    print_line(f"This job may use CPUs {allowed_cpus} and the memory of nodes {allowed_nodes}.")


def _table(titles: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    if cells := [[str(cell) or "none" for cell in row] for row in rows]:
        print_table(titles, cells)
