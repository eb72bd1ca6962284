"""How much memory a step is predicted to hold, from when its tensors are made and last used.

Where the runtime has a choice, this takes the dearer: no op works in place, a swap-in takes its
memory as soon as it is triggered, and a swap-out frees none until its fence has to run.
"""

from __future__ import annotations

from dataclasses import dataclass
from itertools import accumulate

from numabench.graph.names import get_op_name
from numabench.graph.swap.step import IN, OUT, SWAP, Step, data_inputs

_CONVOLUTIONS = ("Conv", "DepthwiseConv")


@dataclass(frozen=True)
class Usage:
    """A step's predicted use of memory, in bytes."""

    time: dict[str, int]
    """Each node's place in the order of running."""
    device: list[int]
    """The bytes on the device while each node runs."""
    host_peak: int
    moved: int
    """The bytes that are copied, in both directions together."""

    @property
    def peak(self) -> int:
        return max(self.device)


def predict_usage(step: Step) -> Usage:
    graph = step.graph
    order = sorted(graph, key=lambda name: (step.levels[name], SWAP not in graph[name].attrs))
    time = {name: index for index, name in enumerate(order)}
    device, host = ([0] * (len(order) + 1) for _ in range(2))
    moved = 0
    for tensor, (first, last) in _lifetimes(step, time).items():
        size, kind = step.tensors[tensor].size, graph.node(tensor).attrs.get(SWAP)
        changes = host if kind == OUT else device
        changes[first] += size
        changes[last + 1] -= size
        moved += size if kind in (OUT, IN) else 0
    for name in order:
        workspace = _workspace(step, name)
        device[time[name]] += workspace
        device[time[name] + 1] -= workspace
    return Usage(time, list(accumulate(device)), max(accumulate(host)), moved)


def _lifetimes(step: Step, time: dict[str, int]) -> dict[str, tuple[int, int]]:
    """The first and last moment of each tensor that has memory of its own."""
    end = len(time) - 1
    done = dict(time)
    for name, node in step.graph.items():
        for source in (text[1:] for text in node.inputs if text.startswith("^")):
            if step.graph[source].attrs.get(SWAP) == OUT:
                done[source] = time[name] - 1
    spans = {
        tensor: (0, end) if step.is_resident(tensor) else (time[get_op_name(tensor)],) * 2
        for tensor in step.tensors
        if step.owner(tensor) == tensor
    }
    uses = [(tensor, max(map(done.__getitem__, names))) for tensor, names in step.consumers.items()]
    for tensor, moment in (*uses, *((result, end) for result in step.results)):
        if (owner := step.owner(tensor)) in spans:
            spans[owner] = spans[owner][0], max(spans[owner][1], moment)
    return spans


def _workspace(step: Step, name: str) -> int:
    """A node's scratch bytes: a convolution may copy its tensors into the layout cuDNN wants."""
    node = step.graph[name]
    if not node.op.startswith(_CONVOLUTIONS):
        return 0
    operands = (*data_inputs(node), f"{name}:0")
    return sum(step.tensors[tensor].size for tensor in operands if tensor in step.tensors)
