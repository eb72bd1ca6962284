"""The graph that a step runs, before and after it is optimised."""

from __future__ import annotations

import uuid
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from numabench.graph import Graph, Node, parse_name_scope
from numabench.graph.diff import count_ops, fingerprint
from numabench.graph.proto import from_graph_def, to_graph_def
from numabench.workloads.tensorflow import internals
from numabench.workloads.tensorflow.profiles import ops

_WEIGHT_BYTES = 64
_CHECKSUM = "_weights_crc32"
_TRANSFERS = ("_Send", "_Recv", "_HostSend", "_HostRecv")
_CARRIERS = ("Const", "Identity", "NoOp", "_Arg", "_Retval", *_TRANSFERS)


def graphs_of(step: Callable[[], object]) -> tuple[list[Any], list[Any]]:
    """The `GraphDef`s of the functions in one more step: as traced, and as they ran."""
    # A graph is reported only when it is optimised, which is once for each distinct config.
    config = internals.call_config()
    config.experimental.session_metadata.name = uuid.uuid4().hex
    functions = internals.collect_graphs(step, config)
    ran = [joined(function.partition_graphs) for function in functions]
    return [function.pre_optimization_graph for function in functions], ran


def joined(partitions: Any) -> Any:
    """One `GraphDef` from those of each device."""
    whole, *other_devices = partitions
    for part in other_devices:
        names = {node.name for node in whole.node}
        whole.node.extend(node for node in part.node if node.name not in names)
    return whole


def exact_content(frozen: Any) -> Iterator[bytes]:
    """All that a frozen function computes. Unlike a fingerprint, it tells `a - b` from `b - a`."""
    graph_def = frozen.graph.as_graph_def()
    yield repr([tensor.name for tensor in (*frozen.inputs, *frozen.outputs)]).encode()
    for node in sorted(graph_def.node, key=lambda node: node.name):
        node.input[:] = sorted(node.input, key=_control_inputs_last)
        node.ClearField("experimental_debug_info")
        yield node.SerializeToString(deterministic=True)
    yield graph_def.library.SerializeToString(deterministic=True)


def _control_inputs_last(name: str) -> str:
    """A sort key for inputs. The order of control inputs differs between processes."""
    return name if name.startswith("^") else ""


def as_one(graph_defs: list[Any], *, weights: bool = False) -> Graph:
    """One graph of several functions, side by side, each in a scope of its own."""
    graphs = [from_graph_def(one if weights else _without_weights(one)) for one in graph_defs]
    if len(graphs) == 1:
        return graphs[0]
    whole = Graph(node for n, one in enumerate(graphs) for node in _scoped(one, f"function_{n}/"))
    for graph in graphs:
        whole.functions.update(graph.functions)
    return whole


def _scoped(graph: Graph, scope: str) -> Iterator[Node]:
    for node in graph.values():
        inputs = tuple(f"^{scope}{n[1:]}" if n[0] == "^" else scope + n for n in node.inputs)
        colocation = tuple(scope + name for name in node.colocation)
        yield replace(node, name=scope + node.name, inputs=inputs, colocation=colocation)


def _without_weights(graph_def: Any) -> Any:
    """The graph with a checksum in place of the values of each large constant."""
    inner = (node for function in graph_def.library.function for node in function.node_def)
    for node in (*graph_def.node, *inner):
        if node.op == "Const":
            tensor = node.attr["value"].tensor
            content = tensor.SerializeToString()
            if len(content) > _WEIGHT_BYTES:
                node.attr[_CHECKSUM].i = zlib.crc32(content)
                tensor.CopyFrom(type(tensor)(dtype=tensor.dtype, tensor_shape=tensor.tensor_shape))
    return graph_def


def kernels_of(hlo: bytes) -> Graph:
    """What XLA compiled: a node for each instruction, in the scope of the op that it came from."""
    module = internals.parse_hlo(hlo)
    [entry] = [one for one in module.computations if one.id == module.entry_computation_id]
    names = {
        one.id: f"{parse_name_scope(one.metadata.op_name)}/{one.name}".lstrip("/")
        for one in entry.instructions
    }
    return Graph(
        Node(names[one.id], one.opcode, tuple(names[operand] for operand in one.operand_ids))
        for one in entry.instructions
    )


def count_xla_kernels(step: Callable[[], object]) -> int:
    return sum(op == ops.XLA_KERNEL for _, op, _ in ops.time_ops(step, 1))


def save(before: Graph, after: Graph, paths: list[str], xla_kernels: int | None) -> dict[str, Any]:
    """Write both graphs, and return the fields of a `store.records.GraphFacts`."""
    for graph, path in zip((before, after), paths):
        Path(path).parent.mkdir(exist_ok=True)
        Path(path).write_bytes(to_graph_def(graph).SerializeToString())
    bodies = (before, *before.functions.values())
    return {
        "digest": fingerprint(after),
        "ops": count_ops(after),
        "random": any("Random" in node.op for body in bodies for node in body.values()),
        "xla_kernels": xla_kernels,
        "devices": _ops_by_device(after),
    }


def _ops_by_device(graph: Graph) -> dict[str, Counter[str]]:
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for node in graph.values():
        if node.device and node.op not in _CARRIERS:
            counts[node.device.rpartition("device:")[2]][node.op] += 1
    return counts
