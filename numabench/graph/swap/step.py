"""A step's graph with the sizes of its tensors, and when each is made and used."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

from numabench.graph.names import get_op_name, tensor_name
from numabench.graph.nodes import Graph, Node
from numabench.graph.walk import topological_order

SWAP = "_swap"
"""The attribute that marks a swap node. It holds one of these two serialised strings."""
OUT, IN = b"\x12\x03out", b"\x12\x02in"
RESIDENT_OPS = ("Const", "Placeholder", "VarHandleOp")
"""What these give is there before the step and after it."""
VIEW_OPS = (
    "Bitcast",
    "EnsureShape",
    "ExpandDims",
    "Identity",
    "IdentityN",
    "PreventGradient",
    "ReadVariableOp",
    "Reshape",
    "Squeeze",
    "StopGradient",
)
"""These give their input's memory under another name."""


class Tensor(NamedTuple):
    size: int
    """The size is in bytes. A variable's handle has the size of the variable."""
    dtype: bytes
    """A serialised `AttrValue`."""


@dataclass(frozen=True)
class Step:
    graph: Graph
    tensors: Mapping[str, Tensor]
    """The keys are names such as `op:0`. A missing tensor takes no memory, and is never swapped."""
    results: tuple[str, ...] = ()

    @cached_property
    def levels(self) -> dict[str, int]:
        """The longest path to each node. TensorFlow runs a node as soon as its inputs are there,
        so this says when, which a node's place in a list does not."""
        levels: dict[str, int] = {}
        for name in topological_order(self.graph):
            inputs = self.graph[name].inputs
            levels[name] = max((levels[get_op_name(text)] + 1 for text in inputs), default=0)
        return levels

    @cached_property
    def spine(self) -> list[str]:
        """The longest path of all: a node of each level, each of which waits for the last."""
        path = [max(self.levels, key=self.levels.__getitem__)] if self.graph else []
        while path and (inputs := self.graph[path[-1]].inputs):
            path.append(max(map(get_op_name, inputs), key=self.levels.__getitem__))
        return path[::-1]

    @cached_property
    def consumers(self) -> dict[str, list[str]]:
        """The consumers of each tensor, earliest first."""
        found: dict[str, list[str]] = {}
        for name in sorted(self.levels, key=self.levels.__getitem__):
            for tensor in dict.fromkeys(data_inputs(self.graph[name])):
                found.setdefault(tensor, []).append(name)
        return found

    def owner(self, tensor: str) -> str:
        """The tensor whose memory this one shares; most are their own."""
        while True:
            name, _, port = tensor.partition(":")
            node = self.graph[name]
            if node.op not in VIEW_OPS or SWAP in node.attrs:
                return tensor
            tensor = tensor_name(node.inputs[int(port)])

    def is_resident(self, tensor: str) -> bool:
        return self.graph.node(self.owner(tensor)).op in RESIDENT_OPS

    def rescaled(self, prime: int, batch: int) -> Step:
        """This step, traced with a prime batch size, at another. Its multiples are scaled."""

        def scale(size: int) -> int:
            return batch * scale(size // prime) if size and not size % prime else size

        tensors = {name: Tensor(scale(size), dtype) for name, (size, dtype) in self.tensors.items()}
        scaled = replace(self, tensors=tensors)
        vars(scaled).update(levels=self.levels, spine=self.spine, consumers=self.consumers)
        return scaled


def data_inputs(node: Node) -> list[str]:
    return [tensor_name(text) for text in node.inputs if not text.startswith("^")]
