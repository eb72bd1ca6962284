"""Watching any running process and its descendants for a moment, without touching them."""

import os
import time
from dataclasses import dataclass
from pathlib import Path

import psutil

from numabench.errors import NumabenchError
from numabench.machine.gpus.nvml import Card
from numabench.machine.ids import Ids
from numabench.machine.kernel.cgroup import Cgroup, Quota
from numabench.machine.kernel.files import read_allowed, read_counters, read_text
from numabench.machine.topology import Gpu, Topology
from numabench.readback import procfs
from numabench.store.records import Placement

_WATCH_S = 1
"""How long a job is watched, which is ten of the usual periods of a CPU quota."""
_PAUSE_S = 0.03
_FEWEST_SAMPLES = 10


@dataclass(frozen=True)
class RunningThread:
    """A thread that a sample found on a CPU, or waiting for one."""

    pid: int
    id: int
    allowed: Ids
    cpu: int


@dataclass(frozen=True)
class JobProcess:
    pid: int
    name: str
    """The program's name. Its arguments are never read, since they may hold secrets."""
    placement: Placement
    own_share: float = 1
    """The share of its anonymous pages that counts as its own, since forks share pages."""
    allowed_nodes: Ids = frozenset()
    """The nodes whose memory its cpuset allows; none if the kernel does not say."""
    gpus: tuple[Gpu, ...] = ()
    quotas: tuple[Quota, ...] = ()
    """The CPU quotas over it, with the periods that passed while it was watched."""


@dataclass(frozen=True)
class Job:
    processes: tuple[JobProcess, ...]
    """The job's processes, starting with the one that was asked for."""
    samples: tuple[tuple[RunningThread, ...], ...]
    """The running threads at each moment, including those of children that have ended since."""
    unreadable: tuple[int, ...] = ()
    """The descendants that belong to another user."""


def watch_job(pid: int, topology: Topology) -> Job:
    root = _open(pid)
    before = {quota.folder: quota for one in _tree(root) for quota in Cgroup(pid=one.pid).quotas()}
    samples: list[tuple[RunningThread, ...]] = []
    end = time.monotonic() + _WATCH_S
    while len(samples) < _FEWEST_SAMPLES or time.monotonic() < end:
        time.sleep(_PAUSE_S)
        samples.append(tuple(thread for one in _tree(root) for thread in _running_threads(one)))

    cards = {gpu: Card(gpu.uuid).processes() for gpu in topology.gpus if gpu.uuid}
    tree = _tree(root)
    unreadable = [one.pid for one in tree if _is_denied(one.pid)]
    read = (_describe(one, cards, before) for one in tree if one.pid not in unreadable)
    processes = tuple(filter(None, read))
    if not processes or processes[0].pid != root.pid:
        raise NumabenchError(f"process {root.pid} ended while it was being read")
    return Job(processes, tuple(samples), tuple(unreadable))


def _open(pid: int) -> psutil.Process:
    """The process with this id, or the one that has a thread with it."""
    missing = NumabenchError(
        f"there is no process {pid}; find the job's id with 'pgrep -af NAME', and for a job in a "
        "container, take the id that this side of it sees"
    )
    group = read_counters(Path(f"/proc/{pid}/status")).get("Tgid")
    if group is None:
        raise missing
    try:
        process = psutil.Process(group)
        if not _is_alive(process):
            raise NumabenchError(f"process {pid} has exited, and its parent has yet to collect it")
        if _is_denied(group):
            raise NumabenchError(
                f"process {pid} belongs to {process.username()}, and this user may not read its "
                "memory map; run the command as that user, or with sudo"
            )
        if not process.memory_info().vms:
            raise NumabenchError(
                f"process {pid} shows no memory: it is part of the kernel, or its first thread "
                "has exited"
            )
    except psutil.NoSuchProcess:
        raise missing from None
    return process


def _is_alive(process: psutil.Process) -> bool:
    """Whether the process has neither exited nor had its pid reused."""
    try:
        is_zombie = process.status() == psutil.STATUS_ZOMBIE and process.num_threads() == 1
        return process.is_running() and not is_zombie
    except psutil.Error:
        return False


def _is_denied(pid: int) -> bool:
    try:
        Path(f"/proc/{pid}/maps").open().close()
    except OSError as error:
        return isinstance(error, PermissionError)
    return False


def _tree(root: psutil.Process) -> list[psutil.Process]:
    """The living processes of the job. This command is left out, if the job has started it."""
    others = [one for one in procfs.descendants(root) if one.pid != os.getpid()]
    return list(filter(_is_alive, [root, *others]))


def _running_threads(process: psutil.Process) -> list[RunningThread]:
    masks = procfs.read_affinities([process])
    cpus = {thread: procfs.running_on(thread) for thread in masks}
    return [
        RunningThread(process.pid, thread, masks[thread], cpu)
        for thread, cpu in cpus.items()
        if cpu is not None
    ]


def _describe(
    process: psutil.Process, cards: dict[Gpu, dict[int, float | None]], before: dict[Path, Quota]
) -> JobProcess | None:
    """What `/proc` says of a process, or `None` if it ended before all of that was read."""
    folder = Path(f"/proc/{process.pid}")
    name, nodes = read_text(folder / "comm"), read_allowed(folder / "status", "Mems")
    placement, sizes = procfs.read_placement([process]), read_counters(folder / "smaps_rollup")
    quotas = Cgroup(pid=process.pid).quotas()
    if not (placement and _is_alive(process)):
        return None
    anonymous = sizes.get("Anonymous")
    return JobProcess(
        process.pid,
        name or "",
        placement,
        own_share=sizes.get("Pss_Anon", anonymous) / anonymous if anonymous else 1,
        allowed_nodes=nodes or frozenset(),
        gpus=tuple(gpu for gpu, users in cards.items() if process.pid in users),
        quotas=tuple(
            quota.since(before[quota.folder]) for quota in quotas if quota.folder in before
        ),
    )
