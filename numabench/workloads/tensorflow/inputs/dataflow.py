"""Following a tensor back through a `GraphDef`, into and out of the functions that it calls."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

_CALLS = ("PartitionedCall", "StatefulPartitionedCall")
_CALLED_BY = {
    **dict.fromkeys(_CALLS, ("f",)),
    **dict.fromkeys(("While", "StatelessWhile"), ("body",)),
    **dict.fromkeys(("If", "StatelessIf"), ("then_branch", "else_branch")),
}
_ALIASES = ("Identity", "ReadVariableOp", "Enter", "Cast")


class Tensor(NamedTuple):
    body: Body
    name: str
    port: str
    """An output's number in a graph, as in `1`; its name and number in a function, as in `y:0`."""

    @property
    def node(self) -> Any:
        return self.body.nodes[self.name]

    def input(self, index: int) -> Tensor:
        return self.body.tensor(self.node.input[index])

    @property
    def inputs(self) -> list[Tensor]:
        return [self.body.tensor(text) for text in self.node.input if not text.startswith("^")]

    @property
    def source(self) -> Tensor:
        """The tensor of which this one is only a copy or a reading."""
        tensor = self
        while tensor.node.op in _ALIASES:
            tensor = tensor.input(0)
        return tensor

    @property
    def constant(self) -> Any:
        node = self.source.node
        return tf.make_ndarray(node.attr["value"].tensor) if node.op == "Const" else None

    @property
    def shape(self) -> Any:
        """The shape as far as the graph states it. For a variable, that of its value."""
        node = self.source.node
        if node.op == "Const":
            return tf.TensorShape(node.attr["value"].tensor.tensor_shape)
        if "shape" in node.attr:
            return tf.TensorShape(node.attr["shape"].shape)
        shapes = node.attr["_output_shapes"].list.shape
        return tf.TensorShape(shapes[0] if len(shapes) == 1 else None)


class Body:
    """The nodes of a graph, or of a function at one place where it is called."""

    def __init__(
        self, nodes: Sequence[Any], arguments: dict[str, Tensor], library: dict[str, Any]
    ) -> None:
        self.nodes = {node.name: node for node in nodes}
        self._arguments, self._library = arguments, library
        self._called: dict[tuple[str, str], Body] = {}

    @classmethod
    def of(cls, graph_def: Any) -> Body:
        functions = graph_def.library.function
        return cls(graph_def.node, {}, {one.signature.name: one for one in functions})

    def tensor(self, text: str) -> Tensor:
        """The tensor that a node's input names, at the op that really computes it."""
        name, _, port = text.partition(":")
        if not port and name in self._arguments:
            return self._arguments[name]
        node = self.nodes[name]
        if node.op not in _CALLS:
            return Tensor(self, name, port or "0")
        function = self._library[node.attr["f"].func.name]
        output = function.signature.output_arg[int(port.rpartition(":")[2] or 0)]
        return self._body_called_by(node, "f").tensor(function.ret[output.name])

    def first_result(self, node: Any, attribute: str) -> Tensor:
        """The first result of the function that a node names in this attribute."""
        function = self._library[node.attr[attribute].func.name]
        result = function.ret[function.signature.output_arg[0].name]
        return self._body_called_by(node, attribute).tensor(result)

    def all_ops(self) -> Iterator[Tensor]:
        for node in self.nodes.values():
            yield Tensor(self, node.name, "0")
            for attribute in _CALLED_BY.get(node.op, ()):
                yield from self._body_called_by(node, attribute).all_ops()

    def _body_called_by(self, node: Any, attribute: str) -> Body:
        if (node.name, attribute) not in self._called:
            function = self._library[node.attr[attribute].func.name]
            passed = Tensor(self, node.name, "0").inputs[1 if node.op.endswith("If") else 0 :]
            names = [argument.name for argument in function.signature.input_arg]
            body = Body(function.node_def, dict(zip(names, passed)), self._library)
            self._called[node.name, attribute] = body
        return self._called[node.name, attribute]
