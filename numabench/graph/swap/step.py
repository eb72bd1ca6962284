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
"""The ops whose outputs exist before the step and after it."""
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
"""The ops whose output shares the memory of their input."""


class Tensor(NamedTuple):
    size: int
    """The size in bytes. A variable's handle has the size of the variable."""
    dtype: bytes
    """The type, as a serialised `AttrValue`."""


@dataclass(frozen=True)
class Step:
    graph: Graph
    tensors: Mapping[str, Tensor]
    """The tensors by name, such as `op:0`. A missing one takes no memory and is not swapped."""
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
        """The graph's longest path: one node of each level, which waits for the one before."""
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
        """This step at another batch. Sizes that are multiples of the traced `prime` scale."""

        def scale(size: int) -> int:
            return batch * scale(size // prime) if size and not size % prime else size

        tensors = {name: Tensor(scale(size), dtype) for name, (size, dtype) in self.tensors.items()}
        scaled = replace(self, tensors=tensors)
        vars(scaled).update(levels=self.levels, spine=self.spine, consumers=self.consumers)
        return scaled


def data_inputs(node: Node) -> list[str]:
    return [tensor_name(text) for text in node.inputs if not text.startswith("^")]
