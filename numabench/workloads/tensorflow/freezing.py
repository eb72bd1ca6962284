"""Why a model cannot be frozen, and what freezing has left."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import tensorflow as tf

from numabench.graph import Graph
from numabench.workloads.spec import UnsupportedError
from numabench.workloads.tensorflow.inputs.dataflow import Body
from numabench.workloads.tensorflow.models.load_errors import cause_of

_VARIABLE_READS = ("ReadVariableOp", "ResourceGather", "ResourceGatherNd")


@contextmanager
def skipping_the_unfreezable(
    step: Callable[..., Any], types: tuple[Any, ...], freeze: bool
) -> Iterator[None]:
    try:
        yield
    except (ValueError, TypeError, tf.errors.InvalidArgumentError) as error:
        if not freeze:
            raise
        graph = tf.function(step).get_concrete_function(*types).graph.as_graph_def()
        ops = {op.node.op for op in Body.of(graph).all_ops()}
        if any(op.startswith("Assign") for op in ops):
            reason = "its step writes to its variables, as a stateful layer does"
        elif any(op.startswith("LookupTable") for op in ops):
            reason = "it has a lookup table, which cannot become a constant"
        else:
            reason = cause_of(error)
        raise UnsupportedError(f"TensorFlow cannot freeze this model: {reason}") from error


def count_variables(ran: Graph) -> int:
    """How many reads of variables the step still makes."""
    bodies = (ran, *ran.functions.values())
    return sum(node.op in _VARIABLE_READS for body in bodies for node in body.values())
