"""Swapping a TensorFlow training step, and predicting what that gains."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

import tensorflow as tf

from numabench.errors import NumabenchError
from numabench.graph import Graph
from numabench.graph.proto import from_graph_def, to_graph_def, type_attr
from numabench.graph.swap.options import read_options
from numabench.graph.swap.prediction import Prediction, predict
from numabench.graph.swap.rewrite import swap_nodes
from numabench.graph.swap.step import IN, OUT, Step, Tensor
from numabench.graph.swap.thrift import swap_step
from numabench.workloads.tensorflow import internals

_PRIMES = (1009, 1013, 1019)
_XLA = "swap: XLA compiles the swap nodes away; pass jit_compile=False"


def swapped(step: Callable[..., Any], **options: Any) -> Any:
    """A `tf.function` that does what `step` does, and keeps tensors on the host between uses.

    `step` holds the forward pass and the gradients. It is rewritten each time that it is traced.
    """
    chosen, python = read_options(options), _python_of(step)

    @functools.wraps(python)
    def swapping(*args: Any, **kwargs: Any) -> Any:
        if tf.executing_eagerly():  # Under tf.config.run_functions_eagerly there is no graph.
            return python(*args, **kwargs)
        if internals.is_compiled_by_xla(step):
            raise NumabenchError(_XLA)
        traced = tf.function(lambda: python(*args, **kwargs)).get_concrete_function()
        return splice(traced, to_graph_def(swap_step(describe(traced), chosen).graph))

    signature = getattr(step, "input_signature", None)
    return tf.function(swapping, input_signature=signature, autograph=False)


def predict_swapping(step: Callable[..., Any], *example: Any, **options: Any) -> Prediction:
    """The memory that `step(*example)` would take on a GPU, with and without swapping.

    The first dimension of the first tensor is the batch. The step is traced, and never run.
    """
    chosen, function = read_options(options), tf.function(_python_of(step))
    shapes = [one.shape for one in tf.nest.flatten(example) if len(getattr(one, "shape", ()))]
    if not shapes or not shapes[0][0]:
        raise NumabenchError("swap: give the step's arguments too, with a batch of a known size")
    batch = int(shapes[0][0])

    def traced_at(size: int) -> Any:
        def resized(one: Any) -> Any:
            if tuple(getattr(one, "shape", ()))[:1] != (batch,):
                return one
            return tf.TensorSpec([size, *one.shape[1:]], one.dtype)

        return function.get_concrete_function(*tf.nest.map_structure(resized, example))

    for prime in _PRIMES:
        try:
            traced = traced_at(prime)
        except (ValueError, TypeError, tf.errors.InvalidArgumentError):
            break  # The step takes only its own batch size.
        if all(size % prime for variable in traced.variables for size in variable.shape):
            return predict(describe(traced), prime, batch, chosen)
    return predict(describe(traced_at(batch)), None, batch, chosen)


def swap_facts(ran: Graph, step: Any, example: Any, options: dict[str, Any]) -> dict[str, Any]:
    """The fields of a `store.records.SwapFacts`, given the graph that ran."""
    return {
        "swap_outs": len(swap_nodes(ran, OUT)),
        "swap_ins": len(swap_nodes(ran, IN)),
        "predicted": asdict(predict_swapping(step, *example, **options)),
    }


def splice(traced: Any, graph_def: Any) -> Any:
    """Put the rewritten graph of a function without arguments into the graph being traced."""
    outer, names = tf.compat.v1.get_default_graph(), [output.name for output in traced.outputs]
    feeds = {
        inner.name: outer.capture(given)
        for inner, given in zip(traced.inputs, traced.captured_inputs)
    }
    for variable in traced.variables:
        outer.watch_variable(variable)
    flat = iter(tf.graph_util.import_graph_def(graph_def, feeds, names, name="") or ())
    return tf.nest.map_structure(
        lambda part: next(flat) if tf.is_tensor(part) else part,
        traced.structured_outputs,
        expand_composites=True,
    )


def describe(traced: Any) -> Step:
    """A concrete function's graph and sizes. A dimension that is not known counts as 1."""
    tensors = {}
    for op in traced.graph.get_operations():
        for output in op.outputs:
            dtype, shape = output.dtype, output.shape
            if dtype == tf.resource and op.type == "Placeholder":
                for held in internals.held_by(output)[:1]:
                    dtype, shape = tf.as_dtype(held.dtype), tf.TensorShape(held.shape)
            if dtype.is_numeric or dtype.is_bool:
                count = math.prod(1 if n is None else n for n in shape) if shape.rank else 1
                tensors[output.name] = Tensor(count * dtype.size, type_attr(dtype.as_datatype_enum))
    results = tuple(output.name for output in traced.outputs)
    return Step(from_graph_def(traced.graph.as_graph_def()), tensors, results)


def _python_of(step: Any) -> Any:
    if internals.is_compiled_by_xla(step):
        raise NumabenchError(_XLA)
    if not callable(step) or isinstance(step, tf.types.experimental.ConcreteFunction):
        raise NumabenchError("swap: give the step as a Python function or a tf.function")
    return getattr(step, "python_function", step)
