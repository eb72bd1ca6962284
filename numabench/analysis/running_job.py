"""Whether a running job is placed well, and which launch to try where it is not."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import fmean, median_low

from numabench.errors import abridged, counted
from numabench.machine.ids import Ids, format_list
from numabench.machine.topology import Topology
from numabench.plan.launch import numactl_line
from numabench.plan.memory import local_nodes
from numabench.plan.records import Memory
from numabench.readback.job import Job, JobProcess, RunningThread
from numabench.readback.procfs import pages_by_policy

_BUSY_SHARE = 0.25
"""A thread is busy if it runs in this share of the samples, which a heartbeat does not."""
_REMOTE_SHARE, _REMOTE_MIB = 0.3, 16
"""The least remote memory to report. A smaller share is usual, and less size fits a cache."""
_CROWDING = 1.25
"""The most busy threads for each CPU."""
_THROTTLED_SHARE = 0.2
"""The least share of throttled periods to report. One in the ten watched may be a burst."""
_MOST_NAMED = 4
_NAMED_SHARE = 0.05
"""A message leaves out the nodes and sockets that have less than this of the whole."""


@dataclass(frozen=True)
class JobFinding:
    code: str
    message: str
    pids: tuple[int, ...]


@dataclass(frozen=True)
class ProcessSummary:
    pid: int
    name: str
    threads: int
    busy_threads: float
    """The mean number of threads that were running, or waiting for a CPU."""
    cpus: str
    memory_policy: str
    memory_mib: dict[int, float]
    """Anonymous memory by node."""
    local_share: float | None
    gpus: tuple[str, ...]


@dataclass(frozen=True)
class JobSummary:
    """What `inspect --json` prints. Users' programs read these fields."""

    pid: int
    threads: int
    busy_threads: float
    cpus: str
    memory_mib: dict[int, float]
    """Anonymous memory by node. Pages that forks share count once here, but in each process."""
    local_share: float | None
    cpu_quota: float | None
    findings: tuple[JobFinding, ...]
    processes: tuple[ProcessSummary, ...]
    unreadable: tuple[int, ...]


@dataclass(frozen=True)
class _Work:
    """Where the threads of one process do their work."""

    process: JobProcess
    cpus: Ids
    """The CPUs that its busy threads may use or, if none is busy, that any thread may."""
    by_socket: dict[int, float]
    """The share of their time that busy threads spent on each socket; empty if none is busy."""
    running: float


def summarise_job(job: Job, topology: Topology) -> JobSummary:
    # What is local to the job does not depend on the nodes that this command may use.
    with_memory = frozenset(node.id for node in topology.nodes if node.memory_mib)
    topology = replace(topology, allowed_nodes=with_memory)
    works = [_work_of(process, job.samples, topology) for process in job.processes]
    by_node: Counter[int] = Counter()
    far_mib = 0.0
    for work in works:
        pages, share = work.process.placement.anonymous_mib, work.process.own_share
        by_node.update({node: share * mib for node, mib in pages.items()})
        far_mib += share * _far_mib(pages, work, topology)
    findings = [
        *_merged(finding for work in works for finding in _remote_memory(work, topology)),
        *_oversubscription(job),
        *_throttling(job),
        *_merged(finding for work in works for finding in _far_gpus(work, topology)),
    ]
    return JobSummary(
        pid=job.processes[0].pid,
        threads=sum(process.placement.threads for process in job.processes),
        busy_threads=round(fmean(map(len, job.samples)), 1),
        cpus=format_list({cpu for process in job.processes for cpu in process.placement.cpus}),
        memory_mib=_rounded(by_node),
        local_share=_local_share(far_mib, by_node.total()),
        cpu_quota=min((q.cpus for process in job.processes for q in process.quotas), default=None),
        findings=tuple(findings),
        processes=tuple(_summarise_process(work, topology) for work in works),
        unreadable=job.unreadable,
    )


def _summarise_process(work: _Work, topology: Topology) -> ProcessSummary:
    process, placement = work.process, work.process.placement
    pages = placement.anonymous_mib
    return ProcessSummary(
        pid=process.pid,
        name=process.name,
        threads=placement.threads,
        busy_threads=round(work.running, 1),
        cpus=format_list(placement.cpus),
        memory_policy=str(placement.memory or Memory()),
        memory_mib=_rounded(pages),
        local_share=_local_share(_far_mib(pages, work, topology), sum(pages.values())),
        gpus=tuple(gpu.pci for gpu in process.gpus),
    )


def _rounded(by_node: dict[int, float] | Counter[int]) -> dict[int, float]:
    return {node: round(mib, 1) for node, mib in sorted(by_node.items())}


def _local_share(far_mib: float, total_mib: float) -> float | None:
    return round(max(0, 1 - far_mib / total_mib), 3) if total_mib else None


def _work_of(
    process: JobProcess, samples: Sequence[Sequence[RunningThread]], topology: Topology
) -> _Work:
    seen = [thread for sample in samples for thread in sample if thread.pid == process.pid]
    times = Counter(thread.id for thread in seen)
    busy = [thread for thread in seen if times[thread.id] >= _BUSY_SHARE * len(samples)]
    sockets = Counter(topology.domain_of["socket"].get(thread.cpu, 0) for thread in busy)
    return _Work(
        process,
        frozenset().union(*(thread.allowed for thread in busy)) or process.placement.cpus,
        {socket: count / len(busy) for socket, count in sockets.items()},
        len(seen) / len(samples),
    )


def _near_nodes(cpus: Ids, topology: Topology) -> Ids:
    known = topology.nodes_of(cpus) and topology.allowed_nodes
    return local_nodes(cpus, topology) if known else frozenset(topology.node)


def _roams(work: _Work, topology: Topology) -> bool:
    """Whether its busy threads are free to use several sockets."""
    return bool(work.by_socket) and sum(bool(cpus & work.cpus) for cpus in topology.sockets) > 1


def _far_mib(pages: dict[int, float], work: _Work, topology: Topology) -> float:
    """How much of this memory is far from the threads that work.

    Where those may use several sockets, `/proc` does not say which thread reads which page. So a
    socket's pages count as far only as much as they exceed its share of the work.
    """
    near = _near_nodes(work.cpus, topology)
    total_mib, near_mib = sum(pages.values()), sum(pages.get(node, 0) for node in near)
    if _roams(work, topology):
        matched_mib = 0.0
        for socket, share in work.by_socket.items():
            nodes = near & _near_nodes(topology.sockets[socket], topology)
            matched_mib += min(share * total_mib, sum(pages.get(node, 0) for node in nodes))
        near_mib = min(near_mib, matched_mib)
    return total_mib - near_mib


def _remote_memory(work: _Work, topology: Topology) -> Iterator[JobFinding]:
    process, near = work.process, _near_nodes(work.cpus, topology)
    pages: Counter[int] = Counter()
    for part in pages_by_policy(process.placement):
        # Interleaving is a choice to have remote pages, which a run may well have recommended.
        if part.memory.policy != "interleave" or not part.memory.nodes & near:
            pages.update(part.mib)
    far_mib = _far_mib(dict(pages), work, topology)
    total_mib = sum(process.placement.anonymous_mib.values())
    if far_mib < max(_REMOTE_MIB, _REMOTE_SHARE * total_mib):
        return
    if not _roams(work, topology):
        far = [
            node
            for node, mib in pages.items()
            if node not in near and mib >= _NAMED_SHARE * far_mib
        ]
        problem = (
            f"{'most' if far_mib > total_mib / 2 else 'much'} of its memory is on node "
            f"{format_list(far)}, but it runs on CPUs {format_list(work.cpus)}, whose own memory "
            f"is node {format_list(near)}"
        )
        launch = f"Try: {_launch(work.cpus, Memory('bind', near))}"
        if process.allowed_nodes and not near <= process.allowed_nodes:
            launch = (
                f"Its cpuset allows only node {format_list(process.allowed_nodes)}; try: docker "
                f"run --cpuset-cpus={format_list(work.cpus)} --cpuset-mems={format_list(near)}"
            )
    else:
        problem, launch = _roaming_advice(work, pages.most_common(1)[0][0], topology)
    yield JobFinding("remote-memory", f"{problem}. {launch}", (process.pid,))


def _roaming_advice(work: _Work, fullest: int, topology: Topology) -> tuple[str, str]:
    """The problem of a process that is bound to no socket, and the launch for it to try."""
    sockets = [socket for socket, share in work.by_socket.items() if share >= _NAMED_SHARE]
    problem = (
        f"its memory lies mainly on node {fullest}, but it is bound to no socket, and its busy "
        f"threads ran on socket {format_list(sockets)}"
    )
    busiest = max(work.by_socket, key=work.by_socket.__getitem__)
    cpus = topology.sockets[busiest] & work.cpus or work.cpus
    if work.running <= len(cpus):
        return problem, f"Try: {_launch(cpus, Memory('bind', _near_nodes(cpus, topology)))}"
    spread = Memory("interleave", _near_nodes(work.cpus, topology))
    return problem, f"Try an instance for each socket, or: {_launch(None, spread)}"


def _launch(cpus: Ids | None, memory: Memory) -> str:
    return " ".join([*numactl_line(cpus, memory), "COMMAND"])


def _merged(findings: Iterable[JobFinding]) -> Iterator[JobFinding]:
    """Name the process of each finding. Workers that share a fault get one finding."""
    pids: dict[tuple[str, str], list[int]] = {}
    for finding in findings:
        pids.setdefault((finding.code, finding.message), []).extend(finding.pids)
    for (code, message), some in pids.items():
        who = "process" if len(some) == 1 else "each of processes"
        listed = abridged(list(map(str, some)), _MOST_NAMED)
        yield JobFinding(code, f"{who} {listed}: {message}", tuple(some))


def _oversubscription(job: Job) -> Iterator[JobFinding]:
    """Each set of CPUs to which more threads are confined than it has CPUs, most of the time."""
    samples = [Counter(thread.allowed for thread in sample) for sample in job.samples]
    in_use = {thread.cpu for sample in job.samples for thread in sample}
    has_idle_cpu = any(process.placement.cpus - in_use for process in job.processes)
    reported: list[Ids] = []
    for cpus in sorted(
        {mask for sample in samples for mask in sample}, key=lambda m: (len(m), min(m))
    ):
        # Threads that are already reported for a part of these CPUs are not counted again.
        def counts(mask: Ids, cpus: Ids = cpus) -> bool:
            return mask <= cpus and not any(mask <= part for part in reported)

        busy = median_low(sum(n for mask, n in one.items() if counts(mask)) for one in samples)
        seen = Counter(t.pid for sample in job.samples for t in sample if counts(t.allowed))
        pids = sorted(pid for pid in seen if seen[pid] >= _BUSY_SHARE * len(samples))
        # One thread more than there are CPUs may feed a pool. A whole process could move instead.
        feeders = 0 if len(pids) > len(cpus) and has_idle_cpu else 1
        if busy <= max(_CROWDING * len(cpus), len(cpus) + feeders):
            continue
        reported.append(cpus)
        pids = pids or sorted(seen)
        if len(pids) > len(cpus):
            advice = (
                f"Give each worker a CPU of its own, or try {counted(len(cpus), 'worker')} there, "
                f"with {_threads(1)}"
            )
        else:
            advice = f"Try {_threads(len(cpus) // len(pids), each=len(pids) > 1)}"
        message = (
            f"{busy} threads are busy at once on {counted(len(cpus), 'CPU')} "
            f"({format_list(cpus)}), so they wait for each other. {advice}"
        )
        yield JobFinding("oversubscribed", message, tuple(pids))


def _threads(count: int, *, each: bool = False) -> str:
    """The advice to use so many threads, in the variables of OpenMP and of TensorFlow."""
    variables = f"OMP_NUM_THREADS={count} TF_NUM_INTRAOP_THREADS={count} TF_NUM_INTEROP_THREADS=1"
    return f"{counted(count, 'thread')}{' in each process' * each}: {variables} COMMAND"


def _throttling(job: Job) -> Iterator[JobFinding]:
    """A finding for each quota that stalled the job while its own threads were busy."""
    running = Counter(thread.pid for sample in job.samples for thread in sample)
    quotas = {quota.folder: quota for process in job.processes for quota in process.quotas}
    for folder, quota in quotas.items():
        under = [p.pid for p in job.processes if folder in {one.folder for one in p.quotas}]
        pids = [pid for pid in under if running[pid] >= _BUSY_SHARE * len(job.samples)]
        if not pids or quota.throttled_periods < max(2, _THROTTLED_SHARE * quota.periods):
            continue
        threads = int(quota.cpus / len(pids))
        advice = "Raise the quota, or give the job whole CPUs: docker run --cpuset-cpus=LIST"
        if threads:
            advice = f"Raise the quota, or try {_threads(threads, each=len(pids) > 1)}"
        message = (
            f"a quota of {quota.cpus:g} CPUs stalled the job in {quota.throttled_periods} of "
            f"{quota.periods} periods. {advice}"
        )
        yield JobFinding("throttled", message, tuple(pids))


def _far_gpus(work: _Work, topology: Topology) -> Iterator[JobFinding]:
    """A finding if all the cards that a process uses are far from its CPUs."""
    gpus = [gpu for gpu in work.process.gpus if gpu.node is not None]
    if gpus and all(gpu.cpus.isdisjoint(work.cpus) for gpu in gpus):
        gpu = gpus[0]
        launch = _launch(gpu.cpus, Memory("bind", _near_nodes(gpu.cpus, topology)))
        message = (
            f"its GPU ({gpu.pci}) is on node {gpu.node}, but it runs on CPUs "
            f"{format_list(work.cpus)} of node {format_list(topology.nodes_of(work.cpus))}. "
            f"Try: {launch}"
        )
        yield JobFinding("far-gpu", message, (work.process.pid,))
