"""The work that one step must do, whatever runs it: its arithmetic, and the bytes that it reads."""

from __future__ import annotations

import json
import os
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from numabench.errors import NumabenchError

if TYPE_CHECKING:
    from numabench.workloads.inputs.pool import Batch, Pool

_FILE = "work.json"


class UncountedError(NumabenchError):
    """A step's work cannot be counted. The message is the reason, as a clause of a sentence."""


class Work(NamedTuple):
    """The fields of a `store.records.Work`."""

    flop: float
    """The arithmetic: two for each multiply-add of its matrix products and convolutions."""
    read_bytes: float
    """The weights of those ops, each counted once, and the step's inputs."""
    types: list[str]
    """The types that those ops compute in."""
    looked_up_bytes: float = 0
    """The rows that it takes from embedding tables. They may repeat, so they are not counted."""


def unpadded_share(image: Sequence[int], kernel: Sequence[int], result: Sequence[int]) -> float:
    """The share of a convolution's products that meet its image, and not the padding around it.

    The arguments are the spatial sizes. The stride is taken to be the least that fits them.
    """
    share = 1.0
    for size, width, places in zip(image, kernel, result):
        stride = next(s for s in count(1) if (size - width) // s < places)
        before = max(0, (places - 1) * stride + width - size) // 2
        starts = (place * stride - before for place in range(places))
        inside = sum(max(0, min(start + width, size) - max(start, 0)) for start in starts)
        share *= inside / (places * width or 1)
    return share


def only_batch(pool: Pool) -> Batch:
    """A batch that stands for all those of a pool."""
    if len(pool.one_of_each_shape) > 1:
        raise UncountedError("its batches differ in shape, and so in the work that they take")
    return pool.batch(0)


def save_work(folder: Path, count_work: Callable[[], Work]) -> None:
    """Keep a model's count beside its converted form, in which the ops are no longer to be seen."""
    try:
        content: Work | str = count_work()
    except Exception as error:  # A model that cannot be counted can still be timed.
        content = " ".join(str(error).split())
    partial = folder / f".{os.urandom(16).hex()}"
    partial.write_text(json.dumps(content))
    partial.replace(folder / _FILE)


def load_work(folder: Path) -> Work:
    content = json.loads((folder / _FILE).read_text())
    if isinstance(content, str):
        raise UncountedError(content)
    return Work(*content)
