"""The bindings and thread counts that an expert would try first on a machine."""

from numabench.machine.topology import Topology
from numabench.workloads.capabilities import Can

_THREAD_FOR_EACH_CORE: list[tuple[Can, str, object]] = [
    (Can.TAKE_INTRA_OP, "intra_op", "cores"),
    (Can.OVERLAP_OPS, "inter_op", 1),
]
_CORES_IN_SMALL_INSTANCE = 4

Launches = dict[str, dict[str, object]]


def usable_cores(topology: Topology) -> int:
    return topology.within_quota(topology.count_cores(topology.allowed_cpus))


def usual_launches(topology: Topology, able: Can) -> Launches:
    """The launches to try for a workload that is `able` to do these things."""
    threads = {key: value for need, key, value in _THREAD_FOR_EACH_CORE if need in able}
    shares_work = Can.SHARE_WORK in able
    cores = usable_cores(topology)
    several_nodes = len(topology.nodes_of(topology.allowed_cpus)) > 1
    local = {"memory": "local"} if several_nodes else {}
    launches: Launches = {}
    if threads and cores < len(topology.allowed_cpus):
        launches["thread-per-core"] = {**threads}
    if several_nodes:
        launches["interleaved"] = {"memory": "interleave", **threads}
    if topology.efficiency & topology.allowed_cpus:
        launches["performance-cores"] = {"cpus": "performance", **threads}

    counts = {1}
    for kind, sizes in _domains_worth_binding(topology).items():
        # Sockets and nodes mirror each other, so the largest stands for them all.
        largest = max(sizes, key=sizes.__getitem__)
        launches[f"single-{kind}"] = {"cpus": f"{kind}:{largest}", **local, **threads}
        if shares_work and len(sizes) <= cores:
            each = {"instances": f"per-{kind}", **local, **threads}
            launches[f"one-per-{kind}"] = each
            counts.add(len(sizes))
    size = min(_CORES_IN_SMALL_INSTANCE, cores // (2 * max(counts)))
    if size and shares_work:
        launches["fill"] = {"instances": "fill", "cores": size, **local, **threads}
    return launches


def _domains_worth_binding(topology: Topology) -> dict[str, dict[int, int]]:
    """The usable cores of each socket and node. Sockets count only if they differ from nodes."""
    usable = {
        kind: {
            number: cpus & topology.allowed_cpus
            for number, cpus in topology.domains[kind].items()
            if cpus & topology.allowed_cpus
        }
        for kind in ("socket", "node")
    }
    if set(usable["socket"].values()) == set(usable["node"].values()):
        del usable["socket"]
    return {
        kind: {number: topology.count_cores(cpus) for number, cpus in domains.items()}
        for kind, domains in usable.items()
        if len(domains) > 1
    }
