"""The file in which an instance hands its results to the runner: a series of pickled records.

The runner reads only the files of its own trials, and deletes each once it is compared.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, NamedTuple

from numabench.workloads.answers.parts import Part

WEIGHTS = "weights"
"""The name of the part that stands for a model's weights after a training step."""
Role = Literal["sample", "contrast", "merged", "unmerged", "late"]
_PROTOCOL = 4  # The trial's interpreter may be newer than the runner's.


class About(NamedTuple):
    """The facts about a workload that hold for all the cases in its file."""

    pool: int = 0
    """The number of batches in the pool, or 0 for a step that brings its own inputs."""
    least: int = 1
    """How many batches a first trial of this workload computes, however slow it is."""
    named: bool = True
    """Whether the parts have the model's own names. A converted model keeps only their order."""
    precision: str = "float32"
    """The coarsest type that a model's own file computes in."""
    jitter: float | None = None
    """In training, how far the weights move if the last bit of each is changed first."""
    random: bool = False
    """Whether a model's own file has an op that draws random numbers."""


class Case(NamedTuple):
    """The result of one step.

    A `sample` is of a batch of the pool, and the `contrast` is of inputs unlike those. A `merged`
    case is of `size` requests in one step, and an `unmerged` one is of one of them alone.
    The `late` case repeats the first batch after the last turn.
    """

    role: Role
    parts: dict[str, Part]
    batch: int = 0
    size: int = 1
    request: int = 0


def append(path: Path, record: About | Case) -> int:
    """Append a record to the file, and return the number of bytes that it took."""
    with path.open("ab") as file:
        return file.write(pickle.dumps(record, _PROTOCOL))


def read(path: Path) -> Iterator[About | Case]:
    if path.exists():
        with path.open("rb") as file:
            while file.peek(1):
                yield pickle.load(file)
