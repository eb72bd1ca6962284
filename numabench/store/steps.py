"""The file that holds the time of every step, and the latency of every request."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from numabench.errors import NumabenchError
from numabench.store.records import Series

STEPS_FILE = "steps.f32"
STEP = np.dtype("<f4")
Seconds = NDArray[np.float32]


class RequestTimes(NamedTuple):
    sizes: NDArray[np.int64]
    delays: Seconds
    """How late each step began. Like `sizes`, it has an entry for each step."""
    latencies: Seconds


def read_steps(folder: Path, series: Series) -> Seconds:
    return _read(folder, series.offset, series.total_steps)


def read_request_values(folder: Path, series: Series) -> Seconds:
    """What follows an instance's steps in the file, if it served requests."""
    return _read(folder, series.offset + series.total_steps, series.request_values)


def read_requests(folder: Path, series: Series, first_turn: int = 0) -> RequestTimes:
    assert series.requests
    values = read_request_values(folder, series)
    sizes, delays, latencies = np.split(values, [sum(series.steps), 2 * sum(series.steps)])
    steps, requests = sum(series.steps[:first_turn]), sum(series.requests.served[:first_turn])
    return RequestTimes(sizes[steps:].astype(np.int64), delays[steps:], latencies[requests:])


def _read(folder: Path, offset: int, count: int) -> Seconds:
    path = folder / STEPS_FILE
    values = np.fromfile(path, STEP, count, offset=offset * STEP.itemsize)
    if len(values) < count:
        raise NumabenchError(f"{path}: the file is cut short; copy the run's folder again")
    return values


def steady_steps(times: Seconds, series: Series, first_turn: int) -> Seconds:
    """An instance's steps from `first_turn` on, without those that were set aside."""
    turn, aside = turn_of_each_step(series)
    return times[(turn >= first_turn) & ~aside]


def turn_of_each_step(series: Series) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The turn of each step (-1 in the warm-up), and whether the step was set aside."""
    lengths = [series.warmup_steps, *np.column_stack([series.aside, series.steps]).ravel()]
    stretch = np.repeat(np.arange(len(lengths)), lengths)
    return (stretch - 1) // 2, stretch % 2 == 1
