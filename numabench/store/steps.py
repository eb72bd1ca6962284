"""The file that holds the time of every step."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from numabench.errors import NumabenchError
from numabench.store.records import Series

STEPS_FILE = "steps.f32"
STEP = np.dtype("<f4")
Seconds = NDArray[np.float32]


def read_steps(folder: Path, series: Series) -> Seconds:
    count, path = series.total_steps, folder / STEPS_FILE
    times = np.fromfile(path, STEP, count, offset=series.offset * STEP.itemsize)
    if len(times) < count:
        raise NumabenchError(f"{path}: the file is cut short; copy the run's folder again")
    return times


def turn_of_each_step(series: Series) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """The turn of each step (-1 in the warm-up), and whether the step was set aside."""
    lengths = [series.warmup_steps, *np.column_stack([series.aside, series.steps]).ravel()]
    stretch = np.repeat(np.arange(len(lengths)), lengths)
    return (stretch - 1) // 2, stretch % 2 == 1
