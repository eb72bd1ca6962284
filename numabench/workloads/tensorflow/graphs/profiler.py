"""Time by op, from TensorFlow's profiler."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Callable
from pathlib import Path

import tensorflow as tf

from numabench.workloads.tensorflow import internals

XLA_KERNEL = "XLA kernel"
# These only wait for the ops inside them, which have events of their own.
_CALLS = ("PartitionedCall", "StatefulPartitionedCall", "_XlaRun", "XlaLaunch", "While")


def time_ops(step: Callable[[], object], steps: int) -> list[tuple[str, str, float]]:
    """The name, type and milliseconds per step of each op, and of each kernel that XLA made."""
    with tempfile.TemporaryDirectory() as folder:
        with tf.profiler.experimental.Profile(folder):
            for _ in range(steps):
                step()
        space = internals.parse_profile(next(Path(folder).rglob("*.xplane.pb")).read_bytes())
    picoseconds: Counter[tuple[str, str]] = Counter()
    for plane in space.planes:
        hlo_op = [key for key, stat in plane.stat_metadata.items() if stat.name == "hlo_op"]
        for event in (event for line in plane.lines for event in line.events):
            about = plane.event_metadata[event.metadata_id]
            name, _, op = about.name.rpartition(":")
            if any(stat.metadata_id in hlo_op for stat in (*event.stats, *about.stats)):
                picoseconds[about.name, XLA_KERNEL] += event.duration_ps
            elif op == about.display_name and op not in _CALLS and not op.startswith("__"):
                picoseconds[name, op] += event.duration_ps
    return [(name, op, total / 1e9 / steps) for (name, op), total in picoseconds.items()]
