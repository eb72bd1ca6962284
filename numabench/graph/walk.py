"""Order and reachability."""

from __future__ import annotations

import heapq
from collections.abc import Callable, Iterable, Iterator

from numabench.errors import NumabenchError
from numabench.graph.names import get_op_name
from numabench.graph.nodes import Graph, Node, missing_input

_MERGES = ("Merge", "RefMerge")
_NEXT_ITERATIONS = ("NextIteration", "RefNextIteration")


def topological_order(graph: Graph) -> list[str]:
    """Each node after its data and control inputs, and otherwise as early as the graph lists it.

    The edge that closes a while loop, from `NextIteration` to `Merge`, is no dependency.
    """
    nodes = list(graph.values())
    position = {name: index for index, name in enumerate(graph)}
    done = bytearray(len(nodes))
    blocked: dict[int, list[int]] = {}
    missing: dict[int, int] = {}
    order = []
    for index, node in enumerate(nodes):
        for name in _sources(graph, node, with_control=True):
            closes_loop = node.op in _MERGES and graph[name].op in _NEXT_ITERATIONS
            if not closes_loop and not done[source := position[name]]:
                blocked.setdefault(source, []).append(index)
                missing[index] = missing.get(index, 0) + 1
        ready = [] if index in missing else [index]
        while ready:
            current = heapq.heappop(ready)
            done[current] = True
            order.append(nodes[current].name)
            for waiter in blocked.pop(current, ()):
                missing[waiter] -= 1
                if not missing[waiter]:
                    heapq.heappush(ready, waiter)
    if blocked:
        cycle = " -> ".join(nodes[index].name for index in _cycle(blocked))
        raise NumabenchError(f"the graph has a cycle, so it has no order: {cycle}")
    return order


def _sources(graph: Graph, node: Node, with_control: bool) -> Iterator[str]:
    """The nodes that a node reads. A function's arguments are not among them."""
    for text in node.inputs:
        name = get_op_name(text)
        if name not in graph:
            if name not in graph.arguments:
                raise missing_input(node, text, graph)
        elif with_control or not text.startswith("^"):
            yield name


def _cycle(blocked: dict[int, list[int]]) -> list[int]:
    """A cycle among the blocked nodes. Each waits on another, so going back must come round."""
    waits_on = {waiter: source for source, waiters in blocked.items() for waiter in waiters}
    path: dict[int, int] = {}
    current = min(waits_on)
    while current not in path:
        path[current] = len(path)
        current = waits_on[current]
    return [current, *reversed(list(path)[path[current] :])]


def get_consumers(graph: Graph, op: str) -> list[str]:
    """The nodes that read any output of this op, each once."""
    name = graph.node(op).name
    control = f"^{name}"
    return [
        reader
        for reader in graph.readers(name)
        if control not in (inputs := graph[reader].inputs)
        or any(text != control and get_op_name(text) == name for text in inputs)
    ]


def get_control_consumers(graph: Graph, op: str) -> list[str]:
    """The nodes that have this op as a control input."""
    name = graph.node(op).name
    return [reader for reader in graph.readers(name) if f"^{name}" in graph[reader].inputs]


def traverse(
    graph: Graph,
    start_ops: Iterable[str],
    end_ops: Iterable[str] = (),
    neighbors_fn: Callable[[Graph, str], Iterable[str]] = get_consumers,
) -> set[str]:
    """The nodes reached from `start_ops`, themselves included. None passes an end op."""
    ends = _names(graph, end_ops)
    reached = _names(graph, start_ops)
    waiting = list(reached)
    while waiting:
        name = waiting.pop()
        for neighbour in () if name in ends else neighbors_fn(graph, name):
            if neighbour not in reached:
                reached.add(neighbour)
                waiting.append(neighbour)
    return reached


def get_ancestors(
    graph: Graph,
    start_ops: Iterable[str],
    end_ops: Iterable[str] = (),
    include_control_inputs: bool = False,
) -> set[str]:
    """The nodes that `start_ops` depend on, themselves included. None passes an end op."""
    return traverse(
        graph, start_ops, end_ops, lambda _, op: _sources(graph, graph[op], include_control_inputs)
    )


def _names(graph: Graph, ops: Iterable[str]) -> set[str]:
    return {node.name for node in nodes_named(graph, ops)}


def nodes_named(graph: Graph, ops: Iterable[str]) -> list[Node]:
    """The nodes of these names. A single string is taken as one name."""
    return [graph.node(op) for op in ([ops] if isinstance(ops, str) else ops)]
