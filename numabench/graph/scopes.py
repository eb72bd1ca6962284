"""Collapsing a graph's name scopes until few enough boxes are left to read."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from numabench.graph.nodes import Graph
from numabench.graph.walk import topological_order

# Keras names layers like `conv2_block1_relu`, so an underscore also opens a scope.
_PARTS = re.compile(r"[/_]*[^/_]+|[/_]+")
_FEEDING = ("Const", "ReadVariableOp", "Identity", "VarHandleOp", "_Arg", "Placeholder")


@dataclass(frozen=True)
class Box:
    scope: str
    ops: dict[str, int]
    """How many nodes of each type it holds, the commonest first."""


@dataclass(frozen=True)
class Outline:
    boxes: list[Box]
    edges: list[tuple[int, int]]


def outline(graph: Graph, most: int, within: str = "") -> Outline:
    """Collapse the nodes whose names start with `within` into at most `most` boxes."""
    order = topological_order(graph)
    names = [name for name in order if name.startswith(within)]
    homes = {name: name for name in names} if len(names) <= most else _homes(graph, names)
    scopes = _scopes(list(dict.fromkeys(homes.values())), most)
    ops: dict[str, Counter[str]] = defaultdict(Counter)
    for name in names:
        ops[scopes[homes[name]]][graph[name].op] += 1
    number = {scope: index for index, scope in enumerate(ops)}
    box_of = {name: number[scopes[homes[name]]] for name in names}
    edges = {
        (box_of[edge.source], box_of[name])
        for name in names
        for edge in graph.inputs(name)
        if edge.source in box_of
        and edge.source_port is not None
        and homes[edge.source] == edge.source
    }
    boxes = [Box(scope, dict(counts.most_common())) for scope, counts in ops.items()]
    return Outline(boxes, sorted(edge for edge in edges if edge[0] != edge[1]))


def _homes(graph: Graph, names: list[str]) -> dict[str, str]:
    """The node with which each node is drawn. A weight or a constant goes with its reader."""
    feeding: set[str] = set()
    for name in names:
        data = [edge.source for edge in graph.inputs(name) if edge.source_port is not None]
        if graph[name].op in _FEEDING and feeding.issuperset(data):
            feeding.add(name)
    homes: dict[str, str] = {}
    for name in reversed(names):
        readers = (homes[reader] for reader in graph.readers(name) if reader in homes)
        homes[name] = next(readers, name) if name in feeding else name
    return homes


def _scopes(names: list[str], most: int) -> dict[str, str]:
    """The scope of each name, after opening the fullest scopes as far as `most` boxes allow."""
    parts = {name: _PARTS.findall(name) for name in names}
    closed = [(0, names)] if names else []
    kept: list[tuple[int, list[str]]] = []
    while closed:
        closed.sort(key=lambda scope: len(scope[1]))
        depth, members = closed.pop()
        inner: dict[tuple[str, ...], list[str]] = defaultdict(list)
        for name in members:
            inner[tuple(parts[name][: depth + 1])].append(name)
        if len(members) > 1 and len(closed) + len(kept) + len(inner) <= most:
            closed += [(depth + 1, group) for group in inner.values()]
        else:
            kept.append((depth, members))
    return {
        name: "".join(parts[name][:depth]) + "*" if len(members) > 1 else name
        for depth, members in kept
        for name in members
    }
