"""Where a training step waits: for the other ranks, and for a stage of its input pipeline."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterable

from numabench.spans import covered_s
from numabench.workloads.spec import Fields
from numabench.workloads.tensorflow.profiles.recording import Event, Recording

Stage = tuple[str, ...]
"""A stage of a pipeline, named by all the stages from the consumer down to it."""
_LEAST_SHARE = 0.2


class StepProfiler:
    def __init__(self) -> None:
        self._recording = Recording()

    def stop(self) -> Fields:
        """The fields of a `store.records.StepProfile` that only the profile can give."""
        events = self._recording.stop()
        return {"exchange_s": exchange_s(events), "slowest_stage": slowest_stage(events)}


def exchange_s(events: Iterable[Event]) -> float:
    """The time during which at least one collective op was under way, or waiting for a rank."""
    collectives = (event for event in events if event.op.startswith("Collective"))
    return covered_s((event.start_s, event.start_s + event.duration_s) for event in collectives)


def slowest_stage(events: Iterable[Event]) -> str | None:
    """Follow the consumer's wait down the pipeline, to the stage that adds the most to it.

    A stage's time includes that of its inputs, or its wait for them if they have threads of their
    own. What its inputs do not explain is its own work. The result is `None` if the wait is mostly
    the cost of handing batches over.
    """
    total_s = _seconds_by_stage(events)
    own_s: dict[Stage, float] = {}
    stage: Stage = ()
    waited_s = math.inf
    while True:
        inputs = {other: total_s[other] for other in total_s if other[:-1] == stage}
        if stage and not _only_hands_over(stage):
            own_s[stage] = waited_s - min(waited_s, sum(inputs.values()))
        if not inputs:
            break
        stage = max(inputs, key=inputs.__getitem__)
        waited_s = min(waited_s, inputs[stage])
    slowest = max(own_s, key=own_s.__getitem__, default=None)
    if slowest is None or own_s[slowest] < _LEAST_SHARE * total_s[slowest[:1]]:
        return None
    return slowest[-1]


def _only_hands_over(stage: Stage) -> bool:
    """Whether a stage only passes batches on. A user's generator lies under a `FlatMap`."""
    return stage[-1] == "Prefetch" or (stage[-1] == "Generator" and "FlatMap" not in stage[-2:])


def _seconds_by_stage(events: Iterable[Event]) -> dict[Stage, float]:
    """Each stage's time, from events such as `Iterator::Root::Prefetch::Interleave[2]::Map`."""
    total_s: dict[Stage, float] = defaultdict(float)
    for event in events:
        if event.name.startswith("Iterator::Root::"):
            total_s[tuple(re.sub(r"\[\d+]", "", event.name).split("::")[2:])] += event.duration_s
    return total_s
