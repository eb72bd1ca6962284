"""`numabench inspect`"""

from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

from typer import Argument

from numabench.cli.options import Json
from numabench.cli.output.console import print_json, print_line, print_table
from numabench.errors import abridged, counted
from numabench.machine.discovery.sysfs import read_topology
from numabench.machine.topology import Topology
from numabench.report.text.names import labels

if TYPE_CHECKING:
    from numabench.analysis.running_job import JobSummary, ProcessSummary

_MOST_ROWS = 20
_IDLE_THREADS = 0.25


def inspect(
    pid: Annotated[int, Argument(metavar="PID", min=1, help="The job's first process.")],
    json: Json = False,
) -> None:
    """Show where a running process and its children have their threads and memory, and what to
    change. It only reads."""
    from numabench.analysis.running_job import summarise_job
    from numabench.readback.job import watch_job

    topology = read_topology()
    summary = summarise_job(watch_job(pid, topology), topology)
    if json:
        print_json(asdict(summary))
    else:
        _show_processes(summary, topology)
        _show_findings(summary, topology)


def _show_processes(job: "JobSummary", topology: Topology) -> None:
    nodes = [node.id for node in topology.nodes if node.memory_mib]

    def figures(one: "JobSummary | ProcessSummary") -> list[object]:
        sizes = [f"{one.memory_mib.get(node, 0):.0f}" for node in nodes]
        local = "–" if one.local_share is None else f"{one.local_share:.0%}"
        return [one.threads, f"{one.busy_threads:.1f}", one.cpus, *sizes, local]

    first, *others = job.processes
    others.sort(key=lambda one: (-one.busy_threads, -sum(one.memory_mib.values())))
    shown = [first, *sorted(others[: _MOST_ROWS - 1], key=lambda one: one.pid)]
    rows = [[one.pid, *labels([one.name]), *figures(one), one.memory_policy] for one in shown]
    if others:
        rows.append(["all", "", *figures(job), ""])
    sizes = [f"node {node} MiB" for node in nodes]
    titles = ["pid", "name", "threads", "busy", "CPUs", *sizes, "local", "policy"]
    print_table(titles, rows, numeric={2, 3, *range(5, len(titles) - 1)})
    if len(shown) < len(job.processes):
        print_line(f"These are the busiest of {len(job.processes)} processes; --json has them all.")


def _show_findings(job: "JobSummary", topology: Topology) -> None:
    for finding in job.findings:
        print_line(f"{finding.code}: {finding.message}", "yellow")
    if not job.findings:
        print_line(
            "Found no remote memory, crowded CPUs, throttling or far card. Mapped files and shared "
            "memory are not counted."
        )
    if job.busy_threads < _IDLE_THREADS:
        print_line("It was idle. Inspect it under load to judge its threads and its quota.")
    if not topology.numa:
        print_line("This kernel has no NUMA support, so it does not say where pages are.")
    if job.unreadable:
        pids = abridged(list(map(str, job.unreadable)), 4)
        count = counted(len(job.unreadable), "descendant")
        print_line(f"The memory of {count} ({pids}) is left out, since this user may not read it.")
