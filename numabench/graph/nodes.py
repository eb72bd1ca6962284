"""A graph as node records, with an index of who reads whom."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from numabench.errors import NumabenchError, unknown
from numabench.graph.names import get_op_name, get_port


@dataclass(frozen=True)
class Node:
    name: str
    op: str
    inputs: tuple[str, ...] = ()
    """Tensors, then control inputs, spelt as in a `NodeDef`."""
    device: str = ""
    colocation: tuple[str, ...] = ()
    """The nodes that its `loc:@` constraints name."""
    attrs: Mapping[str, bytes] = field(default_factory=dict)
    """Its attributes by name, each as a serialised `AttrValue`."""
    rest: bytes = b""
    """The other fields of its `NodeDef`, serialised."""


class Edge(NamedTuple):
    """An edge from an output of `source` to an input of `target`. A control edge has no ports."""

    source: str
    source_port: int | None
    target: str
    target_port: int | None


class Graph(Mapping[str, Node]):
    """Nodes by name, in the order in which they were added."""

    def __init__(self, nodes: Iterable[Node] = ()) -> None:
        self.functions: dict[str, Graph] = {}
        """The body of each function in the library."""
        self.arguments: frozenset[str] = frozenset()
        """The inputs of a function's body that are its arguments, and not nodes."""
        self.rest = b""
        """The other fields of its `GraphDef` or `FunctionDef`, serialised."""
        self._nodes: dict[str, Node] = {}
        self._readers: dict[str, list[str]] | None = None
        for node in nodes:
            if self._nodes.setdefault(node.name, node) is not node:
                raise NumabenchError(f"two nodes are named '{node.name}'; rename one")

    def __getitem__(self, name: str) -> Node:
        return self._nodes[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)

    def __contains__(self, name: object) -> bool:
        return name in self._nodes

    def node(self, name: str) -> Node:
        """The node behind an op, tensor or control name. An error suggests the nearest name."""
        found = self._nodes.get(name) or self._nodes.get(get_op_name(name))
        if found is None:
            raise NumabenchError(unknown("node", name, self._nodes))
        return found

    def put(self, node: Node) -> None:
        """Add a node, or replace the one of its name."""
        if self._readers is not None:
            if node.name in self._nodes:
                for source in _sources(self._nodes[node.name]):
                    self._readers[source].remove(node.name)
            _index(self._readers, node)
        self._nodes[node.name] = node

    def remove(self, name: str) -> None:
        """Take away a node that nothing reads or waits on."""
        node = self.node(name)
        if readers := self.readers(node.name):
            raise NumabenchError(f"'{name}' is an input of '{readers[0]}'; point that elsewhere")
        self.put(Node(node.name, node.op))
        del self._nodes[node.name]

    def inputs(self, name: str) -> list[Edge]:
        """The edges into a node, in the order of its inputs."""
        node = self.node(name)
        edges = []
        for index, text in enumerate(node.inputs):
            source, port = get_op_name(text), get_port(text)
            if source not in self._nodes and source not in self.arguments:
                raise missing_input(node, text, self)
            edges.append(Edge(source, port, node.name, None if port is None else index))
        return edges

    def outputs(self, name: str) -> list[Edge]:
        """The edges out of a node, by port, and then its control edges."""
        own = self.node(name).name
        edges = [e for reader in self.readers(own) for e in self.inputs(reader) if e.source == own]
        return sorted(edges, key=lambda edge: (edge.source_port is None, edge.source_port))

    def readers(self, name: str) -> list[str]:
        """The nodes that have this one among their inputs, of either kind."""
        if self._readers is None:
            self._readers = {}
            for node in self._nodes.values():
                _index(self._readers, node)
        return list(self._readers.get(name, ()))


def missing_input(node: Node, text: str, graph: Graph) -> NumabenchError:
    hint = unknown("node", get_op_name(text), graph)
    return NumabenchError(f"the input '{text}' of '{node.name}' names no node: {hint}")


def _sources(node: Node) -> Iterable[str]:
    return dict.fromkeys(map(get_op_name, node.inputs))


def _index(readers: dict[str, list[str]], node: Node) -> None:
    for source in _sources(node):
        readers.setdefault(source, []).append(node.name)
