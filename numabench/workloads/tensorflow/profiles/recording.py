"""Taking a profile, and reading its events."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import tensorflow as tf

from numabench.workloads.tensorflow import internals
from numabench.workloads.tensorflow.internals import SCRATCH


class Event(NamedTuple):
    name: str
    op: str
    """The type of the op, if the event is one. Its name then ends in a colon and that type."""
    start_s: float
    duration_s: float
    stats: dict[str, str]
    on_gpu: bool


class Recording:
    def __init__(self) -> None:
        self._folder = tempfile.TemporaryDirectory(dir=os.environ.get(SCRATCH))
        tf.profiler.experimental.start(self._folder.name)

    def stop(self) -> list[Event]:
        with self._folder as folder:
            tf.profiler.experimental.stop()
            content = next(Path(folder).rglob("*.xplane.pb")).read_bytes()
        return events_in(internals.parse_profile(content))


def events_in(space: Any) -> list[Event]:
    return [
        _event(plane, line, event)
        for plane in space.planes
        for line in plane.lines
        for event in line.events
    ]


def _event(plane: Any, line: Any, event: Any) -> Event:
    about, names = plane.event_metadata[event.metadata_id], plane.stat_metadata
    stats = {
        names[stat.metadata_id].name: names[stat.ref_value].name
        if stat.ref_value
        else stat.str_value
        for stat in (*about.stats, *event.stats)
    }
    is_op = about.display_name and about.name.endswith(f":{about.display_name}")
    return Event(
        about.name,
        about.display_name if is_op else "",
        line.timestamp_ns / 1e9 + event.offset_ps / 1e12,
        event.duration_ps / 1e12,
        stats,
        on_gpu=plane.name.startswith("/device:GPU"),
    )
