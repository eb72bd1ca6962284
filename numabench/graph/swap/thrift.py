"""The whole rewrite: the chosen swaps, less those that would move bytes for nothing."""

from __future__ import annotations

from itertools import accumulate

from numabench.graph.names import get_op_name
from numabench.graph.swap.choose import Swap, choose_swaps
from numabench.graph.swap.liveness import predict_usage
from numabench.graph.swap.options import Options
from numabench.graph.swap.rewrite import rewrite
from numabench.graph.swap.step import Step


def swap_step(step: Step, options: Options) -> Step:
    return rewrite(step, _needed(step, choose_swaps(step, options)))


def _needed(step: Step, swaps: list[Swap]) -> list[Swap]:
    """The swaps that are worth their copies.

    One that waits from the forward pass to the backward pass always is. One that waits within a
    pass is only if it lowers the peak. The passes meet where the most of these tensors are held.
    """
    turn = _busiest_level(step, swaps)
    usage = predict_usage(rewrite(step, swaps))
    held, peak, needed = list(usage.device), usage.peak, []
    for swap in reversed(swaps):
        first, last = _wait_of(swap)
        span = slice(usage.time[swap.fence], usage.time[last] + 1)
        kept = [others + step.tensors[swap.tensor].size for others in held[span]]
        if step.levels[first] <= turn < step.levels[last] or max(kept) > peak:
            needed.append(swap)
        else:
            held[span] = kept
    return needed[::-1]


def _busiest_level(step: Step, swaps: list[Swap]) -> int:
    changes = [0] * (len(step.spine) + 1)
    for swap in swaps:
        first, last = _wait_of(swap)
        changes[step.levels[first]] += step.tensors[swap.tensor].size
        changes[step.levels[last]] -= step.tensors[swap.tensor].size
    waiting = list(accumulate(changes))
    return waiting.index(max(waiting))


def _wait_of(swap: Swap) -> tuple[str, str]:
    """The node that makes the tensor, and the one for which it last comes back."""
    return get_op_name(swap.tensor), swap.ins[-1].consumers[0]
