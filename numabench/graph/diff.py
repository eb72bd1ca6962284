"""Whether two graphs differ, and how."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from numabench.graph.names import get_op_name, get_port
from numabench.graph.nodes import Graph
from numabench.graph.walk import topological_order, traverse

# These differ from one process to the next, or only say where a node came from.
_INCIDENTAL = ("send_device_incarnation", "tensor_name", "_user_specified_name", "_output_shapes")
_KINDS = ("fused", "unfused", "folded", "unfolded", "replaced", "removed", "added")


@dataclass(frozen=True)
class Change:
    kind: str
    ops: str
    """One op type, or those that went and the one that came, as in `Conv2D + Relu -> _Fused`."""
    count: int


def count_ops(graph: Graph) -> dict[str, int]:
    return dict(sorted(Counter(node.op for node in graph.values()).items()))


def fingerprint(graph: Graph) -> str:
    """A digest that is equal for graphs which differ only in their nodes' names and order."""
    bodies = [graph, *graph.functions.values()]
    return _digest(sorted(_digest(sorted(_node_digests(body))) for body in bodies))


def _node_digests(graph: Graph) -> Iterator[str]:
    digests: dict[str, str] = {}
    for name in topological_order(graph):
        node = graph[name]
        sources = [(get_port(text), digests.get(get_op_name(text), "")) for text in node.inputs]
        data = [source for source in sources if source[0] is not None]
        control = sorted(digest for port, digest in sources if port is None)
        attrs = sorted(item for item in node.attrs.items() if item[0] not in _INCIDENTAL)
        digests[name] = _digest((node.op, node.device, attrs, data, control))
        yield digests[name]


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:16]


def diff(old: Graph, new: Graph) -> list[Change]:
    """The changes from one graph to another. Nodes are matched by name."""
    # Grappler gives a fused or folded node the name of its last member.
    gone, come = old.keys() - new.keys(), new.keys() - old.keys()
    changes: Counter[tuple[str, str]] = Counter()
    altered = [name for name in old if name in new and old[name].op != new[name].op]
    for name in altered:
        before, after = old[name].op, new[name].op
        kind = _merger(after)
        if kind and kind != _merger(before):
            changes[kind, f"{_absorb(old, name, gone, kind)} -> {after}"] += 1
        elif not kind and (kind := _merger(before)):
            changes[f"un{kind}", f"{before} -> {_absorb(new, name, come, kind)}"] += 1
        else:
            changes["replaced", f"{before} -> {after}"] += 1
    changes.update(("removed", old[name].op) for name in gone)
    changes.update(("added", new[name].op) for name in come)
    found = [Change(kind, ops, count) for (kind, ops), count in changes.items()]
    return sorted(found, key=lambda change: (_KINDS.index(change.kind), -change.count, change.ops))


def _merger(op: str) -> str | None:
    if op == "Const":
        return "folded"
    return "fused" if op.startswith("_") and "Fused" in op else None


def _absorb(graph: Graph, last: str, unmatched: set[str], kind: str) -> str:
    """The op types that became one node, which are taken out of `unmatched`."""

    def sources(graph: Graph, name: str) -> Iterator[str]:
        for edge in graph.inputs(name):
            # A fusion follows the data; weights that were renamed on the way are not in it.
            follows = edge.source in unmatched and edge.source_port is not None
            if follows and (
                kind == "folded" or (not edge.target_port and graph[edge.source].inputs)
            ):
                yield edge.source

    members = traverse(graph, [last], neighbors_fn=sources)
    unmatched -= members
    others = sorted({graph[name].op for name in members} - {graph[last].op, "Const"})
    return " + ".join([*others, graph[last].op])
