"""Running Grappler on a graph outside any runtime, as a whole or pass by pass."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

import tensorflow as tf

from numabench.errors import NumabenchError, quoted
from numabench.graph import Graph
from numabench.graph.proto import from_graph_def, to_graph_def
from numabench.workloads.tensorflow import internals

# The passes that are on by default, in Grappler's order: its name, and that of the toggle.
_PASSES = {
    "pruning": "disable_model_pruning",
    "function": "function_optimization",
    "common_subgraph_elimination": "common_subgraph_elimination",
    "constfold": "constant_folding",
    "shape": "shape_optimization",
    "arithmetic": "arithmetic_optimization",
    "layout": "layout_optimizer",
    "remap": "remapping",
    "loop": "loop_optimization",
    "dependency": "dependency_optimization",
    "memory": "memory_optimization",
}
_NO_PASS = "none"
_DEVICE = "/job:localhost/replica:0/task:0/device:CPU:0"


def optimise(graph: Graph) -> Graph:
    return from_graph_def(_Grappler(graph).run(to_graph_def(graph), None)[0])


def pass_by_pass(graph: Graph) -> Iterator[tuple[str, Graph, float]]:
    """Each pass's toggle, the graph that it leaves to the next, and its seconds."""
    grappler, graph_def = _Grappler(graph), to_graph_def(graph)
    grappler.run(graph_def, _NO_PASS)  # The first call sets up the devices.
    for name, toggle in _PASSES.items():
        copying_s = grappler.run(graph_def, _NO_PASS)[1]
        graph_def, seconds = grappler.run(graph_def, name)
        yield toggle, from_graph_def(graph_def), max(0, seconds - copying_s)


class _Grappler:
    def __init__(self, graph: Graph) -> None:
        ends = [name for name in graph if not graph.readers(name)]
        self._kept = [name for name in ends if graph[name].op not in ("Const", "ReadVariableOp")]
        self._optimise = internals.new_grappler()

    def run(self, graph_def: Any, only: str | None) -> tuple[Any, float]:
        config = tf.compat.v1.ConfigProto()
        rewriter = config.graph_options.rewrite_options
        rewriter.min_graph_nodes = -1
        if only:
            rewriter.optimizers.append(only)
            rewriter.meta_optimizer_iterations = rewriter.ONE
        meta = tf.compat.v1.MetaGraphDef(graph_def=graph_def)
        meta.collection_def["train_op"].node_list.value.extend(self._kept)
        for node in meta.graph_def.node:
            node.device = node.device or _DEVICE
        began = time.perf_counter()
        try:
            optimised = self._optimise(config, meta)
        except (tf.errors.OpError, ValueError) as error:
            raise NumabenchError(f"Grappler cannot read this graph: {quoted(error, 300)}") from None
        return optimised, time.perf_counter() - began
