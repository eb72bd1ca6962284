"""Time by op."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable

from numabench.workloads.tensorflow.profiles.recording import Event, Recording

XLA_KERNEL = "XLA kernel"
# These only wait for the ops inside them, which have events of their own.
_CALLS = ("PartitionedCall", "StatefulPartitionedCall", "_XlaRun", "XlaLaunch", "While")


def time_ops(step: Callable[[], object], steps: int) -> list[tuple[str, str, float]]:
    """The name, type and milliseconds per step of each op, and of each kernel that XLA made."""
    recording = Recording()
    try:
        for _ in range(steps):
            step()
    finally:
        events = recording.stop()
    return [(*op, 1e3 * total_s / steps) for op, total_s in seconds_by_op(events).items()]


def seconds_by_op(events: Iterable[Event]) -> dict[tuple[str, str], float]:
    """The total time of each op. For a GPU's op, that is its kernels' and not their launch's."""
    on_host: dict[tuple[str, str], float] = defaultdict(float)
    on_gpu: dict[tuple[str, str], float] = defaultdict(float)
    for event in events:
        totals = on_gpu if event.on_gpu else on_host
        label = event.stats.get("tf_op", "") if event.on_gpu else event.op and event.name
        name, _, op = label.rpartition(":")
        if "hlo_op" in event.stats:
            totals[event.stats["hlo_op"] or event.name, XLA_KERNEL] += event.duration_s
        elif op and op not in _CALLS and not op.startswith("__"):
            totals[name, op] += event.duration_s
    return {**on_host, **on_gpu}
