"""Which tensors to swap, and for which of their consumers."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase

from numabench.errors import NumabenchError, unknown
from numabench.graph.names import get_op_name
from numabench.graph.nodes import Graph
from numabench.graph.swap.options import Options
from numabench.graph.swap.step import SWAP, Step
from numabench.graph.swap.triggers import find_fence, find_follower, find_trigger

_V1_CONTROL_FLOW = ("Enter", "RefEnter", "Switch", "RefSwitch")


@dataclass(frozen=True)
class SwapIn:
    trigger: str
    consumers: tuple[str, ...]
    follower: str | None
    """A node that waits for the last consumer, so as to find the copy's memory free again."""


@dataclass(frozen=True)
class Swap:
    """The swapping of one tensor: a copy to the host, and the copies back."""

    tensor: str
    fence: str
    """The node that waits until the copy to the host is made."""
    ins: tuple[SwapIn, ...]


def choose_swaps(step: Step, options: Options) -> list[Swap]:
    """The swaps that the options allow, the most useful first.

    Every edge that they add leads to a later level, or within a level onto the spine from off it.
    So none can close a cycle.
    """
    _refuse_unswappable(step.graph)
    allowed = _matching(step.graph, options.include) if options.include else set(step.graph)
    allowed -= _matching(step.graph, options.exclude)
    returned = set(map(step.owner, step.results))
    swaps = [
        swap
        for name, tensor in step.tensors.items()
        if tensor.size >= max(1, options.min_kib * 1024) and get_op_name(name) in allowed
        if not step.is_resident(name) and step.owner(name) not in returned
        if (swap := _swap_of(step, name, options))
    ]

    def relief(swap: Swap) -> int:
        away = step.levels[swap.ins[-1].trigger] - step.levels[swap.fence]
        return step.tensors[swap.tensor].size * away

    return sorted(swaps, key=relief, reverse=True)[: options.tensors]


def _swap_of(step: Step, tensor: str, options: Options) -> Swap | None:
    levels, consumers = step.levels, step.consumers.get(tensor, [])
    made = levels[get_op_name(tensor)]
    uses = [made, *(levels[name] for name in consumers)]
    for index, (last, use) in enumerate(zip(uses, uses[1:])):
        if use - last < options.distance:
            continue
        # The copy out is given as long as a copy in.
        fence = find_fence(step, max(last, made + options.lower - 1), use)
        if fence and (trigger := find_trigger(step, tensor, levels[fence], use, options)):
            ins = _swap_ins(step, tensor, trigger, consumers[index:], options)
            return Swap(tensor, fence, tuple(ins))
    return None


def _swap_ins(
    step: Step, tensor: str, trigger: str, consumers: list[str], options: Options
) -> Iterator[SwapIn]:
    sharing = consumers[:1]
    for name in consumers[1:]:
        last, use = step.levels[sharing[-1]], step.levels[name]
        if use - last > options.share and (own := find_trigger(step, tensor, last, use, options)):
            yield SwapIn(trigger, tuple(sharing), find_follower(step, tensor, sharing[-1]))
            trigger, sharing = own, []
        sharing.append(name)
    yield SwapIn(trigger, tuple(sharing), find_follower(step, tensor, sharing[-1]))


def _matching(graph: Graph, patterns: tuple[str, ...]) -> set[str]:
    found: set[str] = set()
    for pattern in patterns:
        scope = f"*/{pattern.strip('/')}/*"
        names = {
            name
            for name, node in graph.items()
            if fnmatchcase(node.op, pattern) or fnmatchcase(f"/{name}/", scope)
        }
        if not names:
            words = (word for node in graph.values() for word in (node.op, *node.name.split("/")))
            raise NumabenchError(f"swap: {unknown('op type or scope', pattern, words)}")
        found |= names
    return found


def _refuse_unswappable(graph: Graph) -> None:
    for node in graph.values():
        if SWAP in node.attrs:
            raise NumabenchError(
                "swap: the step is swapped already; give the one that it came from"
            )
        if node.op in _V1_CONTROL_FLOW:
            raise NumabenchError(
                f"swap: '{node.name}' is control flow of TensorFlow 1, which no control edge may "
                "cross; call tf.compat.v1.enable_control_flow_v2()"
            )
