"""Which CPUs each instance of a variant gets."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from numabench.machine.ids import Ids, format_list, parse_list
from numabench.machine.topology import Topology
from numabench.plan.gpus import cpus_near, select_gpus
from numabench.plan.records import ImpossibleError
from numabench.scenario.settings import Settings

# What a set of cores should have in common, from the closest set to the widest.
_CLOSENESS = (
    ("socket", "slow", "node", "l3"),
    ("socket", "slow", "l3"),
    ("socket", "slow", "node"),
    ("socket", "slow"),
    ("socket",),
    (),
)


class Core(NamedTuple):
    """A physical core and where it lies. Sorting puts fast ones first, and neighbours together."""

    slow: bool
    socket: int
    node: int
    l3: int
    cpus: tuple[int, ...]


def assign_cpus(settings: Settings, topology: Topology) -> list[list[Core]]:
    """The cores of each instance. They never overlap, and hold only CPUs that are allowed."""
    cores = _cores(select_cpus(settings, topology), topology, smt=settings.smt)
    size = settings.cores if isinstance(settings.cores, int) else None
    if isinstance(settings.instances, str) and settings.instances != "fill":
        kind = settings.instances.removeprefix("per-")
        domains = _group([core for core in cores if getattr(core, kind) >= 0], (kind,))
        if not domains:
            raise ImpossibleError(f"the kernel shows no {kind} for these CPUs")
        return [_take(domain, size or len(domain), 1, f"a {kind} has")[0] for domain in domains]
    if size is None:
        return _share_out(cores, int(settings.instances))
    fitting = topology.within_quota(len(cores)) // size
    count = settings.instances if isinstance(settings.instances, int) else fitting
    return _take(cores, size, max(count, 1), f"cpus={settings.cpus} has")


def select_cpus(settings: Settings, topology: Topology) -> Ids:
    spec, allowed = settings.cpus, topology.allowed_cpus
    if spec == "all":
        return allowed
    if spec[0].isdigit():
        if not parse_list(spec) <= allowed:
            raise ImpossibleError(
                f"CPUs {spec} are asked for, but this job may use only {format_list(allowed)}; "
                "choose among those, or widen the job's cpuset"
            )
        return parse_list(spec)
    if spec == "gpu":
        spec, cpus = "the GPU's node", cpus_near(select_gpus(settings, topology), topology)
    else:
        cpus = _named_cpus(spec, topology)
    if not cpus:
        raise ImpossibleError(f"{spec} has no online CPUs")
    if not cpus & allowed:
        raise ImpossibleError(
            f"{spec} has CPUs {format_list(cpus)}, but this job may use only {format_list(allowed)}"
        )
    return cpus & allowed


def _named_cpus(spec: str, topology: Topology) -> Ids:
    if spec in ("performance", "efficiency"):
        if spec == "efficiency" and not topology.efficiency:
            raise ImpossibleError("this machine has no efficiency cores")
        return topology.efficiency if spec == "efficiency" else topology.cpus - topology.efficiency
    kind, _, number = spec.partition(":")
    domains = topology.domains[kind]
    if int(number) not in domains:
        has = f"only {kind}:{format_list(domains)}" if domains else "the kernel shows none"
        raise ImpossibleError(f"this machine has no {spec} ({has})")
    return domains[int(number)]


def _cores(cpus: Ids, topology: Topology, *, smt: bool) -> list[Core]:
    socket, node, l3 = (topology.domain_of[kind] for kind in ("socket", "node", "l3"))
    cores = []
    for siblings in topology.cores:
        if usable := sorted(siblings & cpus):
            first = usable[0]
            place = (socket[first], node.get(first, -1), l3.get(first, -1))
            cores.append(
                Core(first in topology.efficiency, *place, tuple(usable if smt else [first]))
            )
    return sorted(cores)


def _group(cores: list[Core], fields: tuple[str, ...]) -> list[list[Core]]:
    groups = defaultdict(list)
    for core in cores:
        groups[tuple(getattr(core, name) for name in fields)].append(core)
    return list(groups.values())


def _share_out(cores: list[Core], count: int) -> list[list[Core]]:
    if count > len(cores):
        raise ImpossibleError(f"{count} instances need a core each, and there are {len(cores)}")
    edges = [-(-len(cores) * index // count) for index in range(count + 1)]
    return [cores[start:end] for start, end in pairwise(edges)]


def _take(cores: list[Core], size: int, count: int, holder: str) -> list[list[Core]]:
    if size * count > len(cores):
        raise ImpossibleError(
            f"{size * count} cores are asked for, and {holder} {len(cores)} that this job may use"
        )
    fast = [core for core in cores if not core.slow]
    if size * count <= len(fast):
        cores = fast
    elif count == 1:  # Or one core more would mean moving to the slow ones altogether.
        return [cores[:size]] if fast else [next(_closest_sets(cores, size))]
    return sorted(islice(_closest_sets(cores, size), count))


def _closest_sets(cores: list[Core], size: int) -> Iterator[list[Core]]:
    """Sets of cores that share the most, then what is left over at each wider level."""
    for fields in _CLOSENESS:
        left = []
        for group in _group(cores, fields):
            whole = len(group) - len(group) % size
            yield from (group[start : start + size] for start in range(0, whole, size))
            left += group[whole:]
        cores = sorted(left)
