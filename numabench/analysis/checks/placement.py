"""Whether a variant's threads and pages were where it asked them to be."""

from collections import Counter
from dataclasses import dataclass, replace

from numabench.analysis.checks.crowding import crowding_reason
from numabench.machine.ids import format_list
from numabench.machine.topology import Topology
from numabench.plan.memory import local_nodes
from numabench.plan.records import Instance, Memory, Planned
from numabench.readback.procfs import pages_by_policy
from numabench.store.records import Header, Pages, Placement, Trial

# The loader places a few pages before the policy is set, and huge pages interleave coarsely.
_STRAY_SHARE = 0.05
_STRAY_MIB = 1


@dataclass(frozen=True)
class PlacementSummary:
    ok: bool
    reason: str | None
    cpus: list[int]
    memory_mib: dict[int, float]
    """Anonymous memory by node."""
    local_share: float | None
    """The share of that on the nodes of its own CPUs."""


def judge_placement(
    variant: Planned, trials: list[Trial], header: Header, only: int | None = None
) -> PlacementSummary | None:
    """Judge all instances, or `only` one. The figures are of a misplaced or the last trial."""
    summary = None
    for trial in trials:
        pairs = enumerate(zip(variant.instances, trial.instances, strict=True))
        seen = [(i, s.placement) for n, (i, s) in pairs if s.placement and only in (None, n)]
        if seen:
            summary = _summarise(seen, header)
            if not summary.ok:
                return summary
        if reason := _device_fault(variant, trial):
            return replace(summary or _summarise([], header), ok=False, reason=reason)
    if summary and (reason := crowding_reason(variant, trials, header.host.topology, only)):
        return replace(summary, ok=False, reason=reason)
    return summary


def _device_fault(variant: Planned, trial: Trial) -> str | None:
    if variant.gpus and trial.graph and set(trial.graph.devices) == {"CPU:0"}:
        effect = trial.instances[0].effect
        if effect and effect.tensorflow and not effect.tensorflow.gpu_fault:
            return f"it was given {variant.settings.device}, but every op ran on the CPU"
    if trial.whole and trial.startup:  # Its first run was watched from start to end.
        for gpu, use in zip(variant.gpus, trial.gpus, strict=True):
            if use.driver_mib == 0:
                return f"it was given gpu:{gpu.index}, but took no memory there"
    return None


def _summarise(seen: list[tuple[Instance, Placement]], header: Header) -> PlacementSummary:
    by_node: Counter[int] = Counter()
    local_mib = 0.0
    for instance, placement in seen:
        by_node.update(placement.anonymous_mib)
        homes = header.host.topology.nodes_of(instance.cpus)
        local_mib += sum(mib for node, mib in placement.anonymous_mib.items() if node in homes)
    faults = (_fault(instance, placement, header) for instance, placement in seen)
    reason = next(filter(None, faults), None)
    return PlacementSummary(
        ok=reason is None,
        reason=reason,
        cpus=sorted(frozenset().union(*(placement.cpus for _, placement in seen))),
        memory_mib={node: round(mib, 1) for node, mib in sorted(by_node.items())},
        local_share=local_mib / by_node.total() if by_node else None,
    )


def _fault(instance: Instance, placement: Placement, header: Header) -> str | None:
    if placement.cpus != instance.cpus:
        return (
            f"it was given CPUs {format_list(instance.cpus)}, but its threads were bound to "
            f"{format_list(placement.cpus)}"
        )
    if placement.memory is None:
        return None
    asked = instance.memory if instance.memory.nodes else header.inherited_memory
    allowance = max(_STRAY_MIB, _STRAY_SHARE * sum(placement.anonymous_mib.values()))
    # A policy of the workload's own is no fault, as long as its pages lie where they should.
    own = [part for part in pages_by_policy(placement) if part.memory != asked]
    excess = _excess_mib(own, asked, instance, header.host.topology)
    if sum(excess.values()) > allowance:
        policy = max(own, key=lambda part: sum(part.mib.get(node, 0) for node in excess)).memory
        return (
            f"part of its memory was under the policy {policy}, not {asked}, "
            f"which put {sum(excess.values()):.0f} MiB too much on node {format_list(excess)}"
        )
    stray = {n: mib for n, mib in placement.anonymous_mib.items() if n not in asked.nodes}
    if asked.policy in ("bind", "interleave") and sum(stray.values()) > allowance:
        return (
            f"{sum(stray.values()):.0f} MiB of its memory lay on node {format_list(stray)}, "
            f"outside {asked}"
        )
    return None


def _excess_mib(
    parts: list[Pages], asked: Memory, instance: Instance, topology: Topology
) -> dict[int, float]:
    """How much more of these pages each node holds than the policy asked for would give it."""
    held: Counter[int] = Counter()
    for part in parts:
        held.update(part.mib)
    if asked.nodes:
        nodes = asked.nodes
    elif held and topology.allowed_nodes and topology.nodes_of(instance.cpus):
        nodes = local_nodes(instance.cpus, topology)  # By default, a page lies near its first user.
    else:
        return {}
    most_mib = held.total() / (len(nodes) if asked.policy == "interleave" else 1)
    excess = {node: mib - most_mib if node in nodes else mib for node, mib in held.items()}
    return {node: mib for node, mib in excess.items() if mib > 0}
