"""Reading a topology from `/sys` and `/proc`, of this machine or of a saved copy."""

from collections import defaultdict
from collections.abc import Hashable, Mapping
from itertools import pairwise
from pathlib import Path

from numabench.errors import NumabenchError
from numabench.machine.gpus.discovery import read_gpus
from numabench.machine.ids import Ids, parse_list
from numabench.machine.kernel.cgroup import Cgroup
from numabench.machine.kernel.files import (
    ROOT,
    numbered,
    read_allowed,
    read_counters,
    read_ids,
    read_int,
    read_text,
)
from numabench.machine.topology import Node, Topology

# Cores of one design differ by a few percent in their ratings; designs differ by a quarter or more.
_HYBRID_GAP = 1.15
# Best first: the top frequency is the last resort, since turbo limits vary within one design.
_RATINGS = ("cpu_capacity", "cpufreq/base_frequency", "cpufreq/cpuinfo_max_freq")


def read_topology(root: Path = ROOT) -> Topology:
    try:
        return _read(root)
    except ValueError as error:
        raise NumabenchError(
            f"{root}: a file under sys/ is damaged ({error}); save the sysroot again"
        ) from None


def _read(root: Path) -> Topology:
    folders = _online_cpus(root / "sys/devices/system/cpu")
    if not folders:
        raise NumabenchError(
            f"{root}: no CPUs under sys/devices/system/cpu; give a folder written by "
            "'numabench topology --save DIR', or unpack the archive first"
        )
    online = frozenset(folders)
    core_of = {cpu: _siblings(folder, cpu, online) for cpu, folder in folders.items()}
    nodes = _nodes(root / "sys/devices/system/node", online)
    numa = bool(nodes)
    if not numa:
        memory_mib = read_counters(root / "proc/meminfo").get("MemTotal", 0) // 1024
        nodes = (Node(0, online, memory_mib, {0: 10}),)
    with_memory = frozenset(node.id for node in nodes if node.memory_mib)
    caches = _l3_caches(folders)
    ratings, status = _ratings(folders), root / "proc/self/status"
    gpus, gpu_fault = read_gpus(root, nodes, live=root == ROOT)
    return Topology(
        sockets=_groups({cpu: _package(folders[cpu], core) for cpu, core in core_of.items()}),
        l3=tuple(caches),
        cores=_groups(core_of),
        nodes=nodes,
        allowed_cpus=online & (read_allowed(status, "Cpus") or online),
        allowed_nodes=with_memory & (read_allowed(status, "Mems") or with_memory),
        kinds=tuple(sorted(_groups(ratings), key=lambda cpus: ratings[min(cpus)])),
        efficiency=_efficiency_cpus(root, ratings) & online,
        l3_mib=sum(caches.values()),
        numa=numa,
        gpus=gpus,
        gpu_fault=gpu_fault,
        cpu_quota=Cgroup(root).cpu_quota(),
    )


def _groups(key_of: Mapping[int, Hashable]) -> tuple[Ids, ...]:
    groups = defaultdict(list)
    for cpu, key in sorted(key_of.items()):
        groups[key].append(cpu)
    return tuple(map(frozenset, groups.values()))


def _online_cpus(folder: Path) -> dict[int, Path]:
    cpus = numbered(folder, "cpu")
    if listed := read_text(folder / "online"):
        return {cpu: cpus[cpu] for cpu in sorted(parse_list(listed) & cpus.keys())}
    # A CPU that cannot be taken offline has no `online` file.
    return {cpu: path for cpu, path in cpus.items() if read_int(path / "online") != 0}


def _siblings(folder: Path, cpu: int, online: Ids) -> Ids:
    names = ("core_cpus_list", "thread_siblings_list", "core_cpus", "thread_siblings")
    return (read_ids(folder / "topology", *names) or frozenset()) & online | {cpu}


def _package(folder: Path, core: Ids) -> Hashable:
    package = read_int(folder / "topology/physical_package_id")
    if package is not None and package >= 0:
        return package
    # Where the firmware says nothing, the kernel makes each core a package of its own.
    names = ("package_cpus_list", "core_siblings_list", "package_cpus", "core_siblings")
    siblings = read_ids(folder / "topology", *names)
    return siblings if siblings and siblings > core else None


def _l3_caches(folders: dict[int, Path]) -> dict[Ids, float]:
    """The CPUs of each L3 cache, and its size in MiB."""
    caches: dict[Ids, float] = {}
    seen: set[int] = set()
    for cpu, folder in folders.items():
        if cpu in seen:
            continue
        for cache in numbered(folder / "cache", "index").values():
            if read_int(cache / "level") == 3 and read_text(cache / "type") != "Instruction":
                shared = read_ids(cache, "shared_cpu_list", "shared_cpu_map") or frozenset()
                cpus = shared.intersection(folders) - seen | {cpu}
                caches[cpus] = int((read_text(cache / "size") or "0").rstrip("K")) / 1024
                seen |= cpus
                break
    return caches


def _nodes(folder: Path, online: Ids) -> tuple[Node, ...]:
    folders = numbered(folder, "node")
    if listed := read_text(folder / "online"):
        folders = {
            number: folders[number] for number in sorted(parse_list(listed) & folders.keys())
        }
    possible = sorted(parse_list(read_text(folder / "possible") or ""))
    nodes = []
    for number, path in folders.items():
        row = [int(word) for word in (read_text(path / "distance") or "").split()]
        columns = list(folders) if len(row) == len(folders) else possible
        known = dict(zip(columns, row, strict=False))
        nodes.append(
            Node(
                id=number,
                cpus=(read_ids(path, "cpulist", "cpumap") or frozenset()) & online,
                memory_mib=read_counters(path / "meminfo").get("MemTotal", 0) // 1024,
                distances={to: known.get(to, 10 if to == number else 20) for to in folders},
            )
        )
    return tuple(nodes)


def _ratings(folders: dict[int, Path]) -> dict[int, int]:
    """Each CPU's speed, from the best of the kernel's files that tells the CPUs apart."""
    found: dict[int, int] = {}
    for name in _RATINGS:
        rated = {cpu: value for cpu, path in folders.items() if (value := read_int(path / name))}
        found = rated or found
        if len(set(rated.values())) > 1 or (rated and name != "cpu_capacity"):
            break
    return found


def _efficiency_cpus(root: Path, ratings: dict[int, int]) -> Ids:
    if atoms := read_text(root / "sys/devices/cpu_atom/cpus"):
        return parse_list(atoms)
    steps = pairwise(sorted(set(ratings.values())))
    gap, slow = max(((high / low, low) for low, high in steps), default=(1, 0))
    return frozenset(cpu for cpu, rating in ratings.items() if gap > _HYBRID_GAP and rating <= slow)
