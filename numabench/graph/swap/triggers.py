"""Choosing the nodes that start a copy or wait for one, which control edges then connect."""

from __future__ import annotations

from collections.abc import Iterable

from numabench.graph.names import get_op_name
from numabench.graph.swap.options import Options
from numabench.graph.swap.step import RESIDENT_OPS, VIEW_OPS, Step, data_inputs
from numabench.graph.walk import get_consumers

# Grappler folds or removes these, and would move a control edge to some other time.
_FLEETING = (*RESIDENT_OPS, *VIEW_OPS, "NoOp", "Rank", "Shape", "ShapeN", "Size")


def find_trigger(step: Step, tensor: str, after: int, use: int, options: Options) -> str | None:
    """A node between two levels, neither included, on whose end a swap-in starts."""
    chained = _by_chain(step, tensor, after, use, options) if options.trigger == "chain" else None
    return chained or _by_order(step, after, use, options)


def find_fence(step: Step, after: int, before: int) -> str | None:
    """The first node between two levels that can wait for a swap-out.

    Without one, the step would run ahead of the copies and hold every tensor all the same.
    """
    return _on_spine(step, range(after + 1, before))


def find_follower(step: Step, tensor: str, consumer: str) -> str | None:
    """The node that would otherwise run beside a consumer that frees more than it takes.

    Of a convolution's two gradients, that of the filter thus goes first.
    """
    beside = _on_spine(step, [step.levels[consumer]])
    made = step.tensors.get(f"{consumer}:0")
    frees = made is not None and made.size < step.tensors[tensor].size
    return beside if frees and beside != consumer else None


def _by_order(step: Step, after: int, use: int, options: Options) -> str | None:
    """Search from `lower` levels before the use, back to `upper` levels before it."""
    return _on_spine(step, range(use - options.lower, max(after, use - options.upper - 1), -1))


def _on_spine(step: Step, levels: Iterable[int]) -> str | None:
    names = (step.spine[level] for level in levels)
    return next((name for name in names if step.graph[name].op not in _FLEETING), None)


def _by_chain(step: Step, tensor: str, after: int, use: int, options: Options) -> str | None:
    """Follow the forward path for `lower` to `upper` ops, and take the gradient of one of them.

    The chain rule runs that path backwards, so those gradients come just before this tensor's.
    """
    graph, levels = step.graph, step.levels
    ahead = [get_op_name(tensor)]
    seen = set(ahead)
    middle = (after + use) // 2
    for hops in range(1, options.upper + 1):
        readers = dict.fromkeys(reader for name in ahead for reader in get_consumers(graph, name))
        ahead = [name for name in readers if levels[name] <= middle and name not in seen]
        seen.update(ahead)
        # The gradient of an op is known by reading, much later, what that op read.
        gradients = [
            reader
            for name in ahead
            for read in data_inputs(graph[name])
            for reader in step.consumers[read]
            if middle < levels[reader] < use and graph[reader].op not in _FLEETING
        ]
        if hops >= options.lower and gradients:
            return max(gradients, key=levels.__getitem__)
    return None
