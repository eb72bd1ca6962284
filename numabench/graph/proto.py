"""Between node records and TensorFlow's protocol buffers. No graph is imported into a runtime."""

from __future__ import annotations

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import text_format
from google.protobuf.message import DecodeError

from numabench.errors import NumabenchError, quoted
from numabench.graph.nodes import Graph, Node

AttrValue, GraphDef = tf.compat.v1.AttrValue, tf.compat.v1.GraphDef

_CLASS = "_class"
_LOCATION = b"loc:@"
_NODE_FIELDS = ("name", "op", "input", "device", "attr")


def from_graph_def(graph_def: Any) -> Graph:
    graph = Graph(map(_node, graph_def.node))
    for function in graph_def.library.function:
        body = graph.functions[function.signature.name] = Graph(map(_node, function.node_def))
        body.arguments = frozenset(argument.name for argument in function.signature.input_arg)
        body.rest = _rest(function, "node_def")
    graph.rest = _rest(graph_def, "node", "library.function")
    return graph


def to_graph_def(graph: Graph) -> Any:
    graph_def = GraphDef.FromString(graph.rest)
    _add_nodes(graph_def.node, graph.values())
    for name, body in graph.functions.items():
        function = graph_def.library.function.add()
        function.MergeFromString(body.rest)
        function.signature.name = name
        _add_nodes(function.node_def, body.values())
    return graph_def


def read_graph(path: str | os.PathLike[str]) -> Graph:
    """Read a `GraphDef` file: as text if it is named `.pbtxt`, and otherwise as binary."""
    return from_graph_def(read_graph_def(Path(path)))


def read_graph_def(path: Path) -> Any:
    try:
        if path.suffix.lower() == ".pbtxt":
            graph_def = text_format.Parse(path.read_text(encoding="utf-8-sig"), GraphDef())
        else:
            graph_def = GraphDef.FromString(path.read_bytes())
        if not graph_def.node:
            raise DecodeError("it has no nodes")
    except (DecodeError, text_format.ParseError, UnicodeDecodeError) as error:
        raise NumabenchError(
            f"{path}: not a GraphDef ({quoted(error, 200)}); write one with tf.io.write_graph, as "
            "binary in a .pb or as UTF-8 text in a .pbtxt"
        ) from None
    return graph_def


def attr_text(serialised: bytes) -> str:
    return str(text_format.MessageToString(AttrValue.FromString(serialised), as_one_line=True))


def type_attr(dtype: int) -> bytes:
    return bytes(AttrValue(type=dtype).SerializeToString())


def _node(node_def: Any) -> Node:
    attrs = {
        key: node_def.attr[key].SerializeToString(deterministic=True)
        for key in sorted(node_def.attr)
    }
    groups = list(node_def.attr[_CLASS].list.s) if _CLASS in attrs else []
    colocation: tuple[str, ...] = ()
    if groups and all(group.startswith(_LOCATION) for group in groups):
        colocation = tuple(group.removeprefix(_LOCATION).decode() for group in groups)
        del attrs[_CLASS]
    inputs, rest = tuple(node_def.input), _rest(node_def, *_NODE_FIELDS)
    return Node(node_def.name, node_def.op, inputs, node_def.device, colocation, attrs, rest)


def _rest(message: Any, *known: str) -> bytes:
    """The message, serialised, without the known fields. Those of a later TensorFlow are kept."""
    rest = type(message)()
    rest.CopyFrom(message)
    for path in known:
        parent, _, name = path.rpartition(".")
        if not parent or rest.HasField(parent):
            (getattr(rest, parent) if parent else rest).ClearField(name)
    return bytes(rest.SerializeToString(deterministic=True))


def _add_nodes(node_defs: Any, nodes: Iterable[Node]) -> None:
    for node in nodes:
        node_def = node_defs.add(name=node.name, op=node.op, input=node.inputs, device=node.device)
        node_def.MergeFromString(node.rest)
        for key, value in node.attrs.items():
            node_def.attr[key].MergeFromString(value)
        for name in node.colocation:
            node_def.attr[_CLASS].list.s.append(_LOCATION + name.encode())
