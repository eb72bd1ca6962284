"""Reading the memory, CPU time and placement of processes from `/proc`."""

import ctypes
import os
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TypeVar

import psutil

from numabench.machine.ids import Ids, parse_list
from numabench.machine.kernel.files import read_counters, read_text
from numabench.plan.records import Memory
from numabench.run_queue import queued_s
from numabench.store.records import Pages, Placement
from numabench.worker.processes.process_tree import descendants_of

MIB = 2**20
T = TypeVar("T")
P = TypeVar("P", psutil.Process, int)
_LIBC = ctypes.CDLL(None)
_CPU_FIELD = 36
"""The index of the CPU among the fields of `stat` after the name. It is field 39 in proc(5)."""
_POLICY = re.compile(r"(bind|interleave|prefer)[^:]*:([\d,-]+)")
_MAPPING = re.compile(r"\S+ (.+?)((?: file=.*| heap| stack)?(?: huge)?) anon=(\d+) (.*)=(\d+)")
_NODE_PAGES = re.compile(r"N(\d+)=(\d+)")


@dataclass(frozen=True)
class Footprint:
    resident_mib: float = 0
    peak_mib: float = 0
    shared_mib: float = 0


@dataclass(frozen=True)
class Activity:
    cpu_s: float
    running: frozenset[tuple[int, int]]
    """Each thread that is on a CPU or is waiting for one, with how often it has slept so far."""


def each(processes: Iterable[P], read: Callable[[P], T]) -> Iterator[T]:
    """Read each process, and pass over those that have ended meanwhile."""
    for process in processes:
        try:
            yield read(process)
        except (psutil.Error, OSError):
            continue


def descendants(process: psutil.Process) -> list[psutil.Process]:
    """All descendants of a process. psutil's `children` reads all of /proc, which is slower."""
    found = list(each(descendants_of(process.pid), psutil.Process))
    return found if process.is_running() else []  # Or else its id may have passed to a stranger.


def read_footprint(processes: list[psutil.Process]) -> Footprint:
    """The memory of these processes: all of the largest's, and the others' unshared pages."""
    sizes = dict(each(processes, lambda process: (process, process.memory_info())))
    if not sizes:
        return Footprint()
    largest = max(sizes, key=lambda process: sizes[process].rss)
    others = sum(each(sizes.keys() - {largest}, lambda process: process.memory_full_info().uss))
    high_water = read_counters(Path(f"/proc/{largest.pid}/status")).get("VmHWM", 0) * 1024
    resident = sizes[largest].rss
    return Footprint(
        (resident + others) / MIB,
        (max(high_water, resident) + others) / MIB,
        sizes[largest].shared / MIB,
    )


def read_cpu_s(processes: list[psutil.Process]) -> float:
    """The CPU time of these processes, and of the children that they have waited for."""
    return sum(each(processes, _cpu_s_of))


def _cpu_s_of(process: psutil.Process) -> float:
    """`/proc` counts in ticks of 10 ms, so only the ended children's time is taken from there."""
    times, clock = process.cpu_times(), ctypes.c_int()
    if error := _LIBC.clock_getcpuclockid(process.pid, ctypes.byref(clock)):
        raise OSError(error, os.strerror(error))
    return time.clock_gettime(clock.value) + times.children_user + times.children_system


def read_activity(processes: list[psutil.Process]) -> Activity:
    running = filter(is_running, _threads_of(processes))
    return Activity(read_cpu_s(processes), frozenset((one, _sleeps_of(one)) for one in running))


def _sleeps_of(thread: int) -> int:
    status = read_counters(Path(f"/proc/{thread}/task/{thread}/status"))
    return status.get("voluntary_ctxt_switches", 0)


def read_runnable_s(processes: list[psutil.Process]) -> float:
    """How long their threads have run on a CPU, or waited for one."""
    return read_cpu_s(processes) + sum(map(queued_s, _threads_of(processes)))


def read_placement(processes: list[psutil.Process]) -> Placement | None:
    masks = read_affinities(processes).values()
    if not masks:
        return None
    maps = "\n".join(read_text(Path(f"/proc/{p.pid}/numa_maps")) or "" for p in processes)
    pages = parse_numa_maps(maps)
    by_node = sum((Counter(part.mib) for part in pages), Counter[int]())
    return Placement(
        cpus=frozenset().union(*masks),
        threads=len(masks),
        memory=pages[0].memory if pages else None,
        anonymous_mib=dict(sorted(by_node.items())),
        other_pages=tuple(pages[1:]),
    )


def pages_by_policy(placement: Placement) -> list[Pages]:
    others = placement.other_pages
    rest = {
        node: mib - sum(part.mib.get(node, 0) for part in others)
        for node, mib in placement.anonymous_mib.items()
    }
    return [Pages(placement.memory or Memory(), rest), *others]


def read_affinities(processes: list[psutil.Process]) -> dict[int, Ids]:
    """The CPUs that each thread of these processes may run on, by the thread's id."""
    threads = _threads_of(processes)
    return dict(each(threads, lambda thread: (thread, frozenset(os.sched_getaffinity(thread)))))


def _threads_of(processes: list[psutil.Process]) -> list[int]:
    listings = each(processes, lambda process: list(Path(f"/proc/{process.pid}/task").iterdir()))
    return [int(thread.name) for listing in listings for thread in listing]


def running_on(thread: int) -> int | None:
    """The CPU that a thread is on or is waiting for, or `None` if it sleeps or has ended."""
    stat = read_text(Path(f"/proc/{thread}/task/{thread}/stat")) or ""
    fields = stat.rpartition(") ")[2].split()
    return int(fields[_CPU_FIELD]) if fields[:1] == ["R"] else None


def is_running(thread: int) -> bool:
    return running_on(thread) is not None


def own_memory_policy() -> Memory:
    pages = parse_numa_maps(read_text(Path("/proc/self/numa_maps")) or "")
    return pages[0].memory if pages else Memory()


def parse_numa_maps(text: str) -> list[Pages]:
    """The anonymous memory under each policy, the largest part first.

    Mapped files say nothing of a binding, since they stay where they were first cached. Where a
    mapping holds both kinds of page, the kernel does not say which are where; those are left out.
    """
    kib: dict[Memory, Counter[int]] = defaultdict(Counter)
    for line in text.splitlines():
        if " anon=" not in line or not (found := _MAPPING.fullmatch(line)):
            continue
        policy, _, anonymous, rest, page_kib = found.groups()
        pages = {int(node): int(count) for node, count in _NODE_PAGES.findall(rest)}
        if sum(pages.values()) == int(anonymous):
            kib[_parse_policy(policy)].update({n: pages[n] * int(page_kib) for n in pages})
    return [
        Pages(memory, {node: size / 1024 for node, size in sorted(kib[memory].items())})
        for memory in sorted(kib, key=lambda memory: -kib[memory].total())
    ]


@cache
def _parse_policy(text: str) -> Memory:
    found = _POLICY.search(text)
    if not found:
        return Memory()
    nodes = parse_list(found[2])
    if found[1] == "prefer":
        return Memory("preferred", nodes)
    return Memory("bind" if found[1] == "bind" else "interleave", nodes)
