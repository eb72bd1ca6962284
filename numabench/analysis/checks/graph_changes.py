"""What each variant's settings did to the graph that ran."""

from collections import Counter, defaultdict
from dataclasses import dataclass

from numabench.analysis.evidence import Evidence
from numabench.errors import abridged, counted
from numabench.plan.records import Planned
from numabench.scenario.changes import spell
from numabench.scenario.settings import Scope, Settings
from numabench.store.records import GraphFacts, SwapFacts

PLUMBING = ("Const", "Identity", "NoOp", "ReadVariableOp", "_Arg", "_Retval")
_OPS_NAMED = 5
Toggles = frozenset[tuple[str, str]]


@dataclass(frozen=True)
class GraphSummary:
    nodes: int
    digest: str
    xla_kernels: int | None
    change: str | None
    """How the graph differs from its baseline's, if it does."""
    no_effect: tuple[str, ...]
    """Settings that left the graph as it would be without them, or that XLA bypassed."""
    inert: bool
    """Whether the settings in `no_effect` are all that sets the variant apart."""
    swap: SwapFacts | None = None


def summarise_graphs(evidence: Evidence) -> dict[str, GraphSummary]:
    variants = evidence.run.variants
    graphs = {name: graph for name in variants if (graph := evidence.graph(name))}
    toggles = {name: _toggles(variants[name]) for name in graphs}
    alike: dict[tuple[str, str], set[Toggles]] = defaultdict(set)
    for name, graph in graphs.items():
        alike[variants[name].baseline, graph.digest].add(toggles[name])

    result = {}
    for name, graph in graphs.items():
        variant = variants[name]
        own = set(variant.changed) - set(variants[variant.baseline].changed)
        # Another variant came to the same graph with only some of these toggles.
        fewer = [other for other in alike[variant.baseline, graph.digest] if other < toggles[name]]
        idle = {key for key, _ in toggles[name] - min(fewer, key=_fewest, default=toggles[name])}
        if variant.settings.xla in ("jit", "aot") and graph.xla_kernels:
            idle |= {key for key in own if key.startswith("grappler")}
        if graph.xla_kernels == 0:
            idle.add("xla")
        if graph.swap and not graph.swap.swap_ins:
            idle |= {key for key in own if key.startswith("swap")}
        result[name] = GraphSummary(
            nodes=sum(graph.ops.values()),
            digest=graph.digest,
            xla_kernels=graph.xla_kernels,
            change=describe_change(graphs.get(variant.baseline), graph, variant.settings.xla),
            no_effect=tuple(sorted(idle)),
            inert=bool(own) and own <= idle,
            swap=graph.swap,
        )
    return result


def _toggles(variant: Planned) -> Toggles:
    keys = [
        key for key in variant.changed if key.partition(".")[0] in Settings.names_in(Scope.GRAPH)
    ]
    return frozenset((key, spell(variant.settings.at(key))) for key in keys)


def _fewest(toggles: Toggles) -> tuple[int, list[tuple[str, str]]]:
    return len(toggles), sorted(toggles)


def describe_change(old: GraphFacts | None, new: GraphFacts, xla: str) -> str | None:
    if new.swap:
        return _describe_swap(new.swap)
    if old is None or old.digest == new.digest:
        return None
    before, after = sum(old.ops.values()), sum(new.ops.values())
    if new.xla_kernels and new.xla_kernels != old.xla_kernels:
        clusters = new.ops.get("_XlaRun", 0)
        where = counted(clusters, "cluster") if xla == "auto" else "the whole step"
        return f"XLA compiled {where} into {new.xla_kernels} kernels, in place of {before} nodes"
    shift = Counter(new.ops)
    shift.subtract(old.ops)
    # Computing ops tell more than the constants and arguments that feed them.
    moved = sorted(filter(shift.get, shift), key=lambda op: (op in PLUMBING, -abs(shift[op]), op))
    if not moved:
        return f"the same {after} ops, but with other shapes, types, constants or connections"
    listed = abridged([f"{shift[op]:+} {op}" for op in moved], _OPS_NAMED)
    count = f"still {after} nodes" if after == before else f"{before} nodes became {after}"
    return f"{count} ({listed})"


def _describe_swap(facts: SwapFacts) -> str:
    if not facts.swap_ins:
        return "no tensor was swapped; try a larger batch, or lower 'swap.min_kib'"
    predicted = facts.predicted
    text = (
        f"{facts.swap_outs} swap-outs and {facts.swap_ins} swap-ins; on a GPU, that is predicted "
        f"to move {predicted.moved_mib:,.1f} MiB in each step and to take the peak from "
        f"{predicted.unswapped_peak_mib:,.1f} to {predicted.swapped_peak_mib:,.1f} MiB"
    )
    if predicted.swapped_max_batch is None or predicted.unswapped_max_batch is None:
        return text
    return (
        f"{text}, and the largest batch on {predicted.card_gib:g} GiB from "
        f"{predicted.unswapped_max_batch:,} to {predicted.swapped_max_batch:,}"
    )
