"""Choosing the inputs on which an instance's answer is checked, and recording what it computes."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from numabench.workloads.answers import cases
from numabench.workloads.answers.cases import About, Case, Role
from numabench.workloads.answers.parts import parts_of

if TYPE_CHECKING:
    from numabench.workloads.inputs.pool import Batch, Pool

    Compute = Callable[[Batch], list[Any]]
    """Runs a model on a batch, and gives the result of each of its replicas."""

_MOST_BYTES = 16 * 2**20
"""The most bytes in a sample, which the runner holds in memory several times over."""
_MOST_SHAPES = 8
"""How many shapes are always checked. Real text has hundreds, which would take too long."""
_OWN_STEPS = 16
"""How many steps are sampled of a step with its own inputs, which it may cycle through."""


def spanning(count: int, first: Iterable[int] = ()) -> list[int]:
    """All numbers below `count`: `first`, both ends, and then points that halve the gaps."""
    halving = sorted(range(count), key=lambda index: -(index & -index))
    return list(dict.fromkeys([*first, 0, count - 1, *halving]))


class Recorder:
    """Records an instance's results. All take batches in one order, so their samples overlap."""

    def __init__(self, path: Path, allowed_s: float = 0) -> None:
        self._path = path
        self._allowed_s = allowed_s
        self._written = 0

    def write(self, record: About | Case) -> None:
        self._written += cases.append(self._path, record)

    def add(self, role: Role, results: list[Any], **place: int) -> None:
        for result in results:
            self.write(Case(role, parts_of(result), **place))

    def sample_pool(self, pool: Pool, compute: Compute, about: About) -> None:
        """Record a batch of each checked shape, the last one, and as many more as time allows.

        With no time allowed at all, the first batch alone is a spot check.
        """
        shapes = _checked_shapes(pool)
        least = len({*shapes, len(pool) - 1}) if self._allowed_s else 1
        self.write(about._replace(pool=len(pool), least=least))
        for index in self._affordable(spanning(len(pool), shapes), least):
            self.add("sample", compute(pool.batch(index)), batch=index)
            if index == 0 and pool.contrast and self._allowed_s:
                self.add("contrast", compute(pool.contrast))

    def sample_steps(self, step: Callable[[], Any]) -> None:
        """Record successive results of a step that brings its own inputs."""
        for index in self._affordable(range(_OWN_STEPS), 1):
            self.add("sample", [step()], batch=index)

    def sample_replies(self, about: About, least: int, reply_to: Callable[[int], Any]) -> None:
        """Record a server's replies to requests from all over its file."""
        least = min(least, about.pool) if self._allowed_s else 1
        self.write(about._replace(least=least))
        for index in self._affordable(spanning(about.pool), least):
            self.add("sample", [reply_to(index)], batch=index)

    def sample_merged(
        self, size: int, merged: tuple[Pool, Compute], unmerged: tuple[Pool, Compute]
    ) -> None:
        """Record a merged batch of each checked shape, and its outermost requests alone."""
        (pool, compute), (small_pool, compute_one) = merged, unmerged
        shapes = [_shapes(small_pool.batch(index)) for index in small_pool.one_of_each_shape]
        checked = _checked_shapes(pool)
        for index in checked:
            self.add("merged", compute(pool.batch(index)), batch=index, size=size)
        requests = [(index, n) for n in spanning(size) for index in checked]
        for position in self._affordable(range(len(requests)), 2 * len(checked)):
            index, request = requests[position]
            alone = pool.request_in(index, request, size)
            if alone and _shapes(alone) in shapes:
                self.add("unmerged", compute_one(alone), batch=index, size=size, request=request)

    def _affordable(self, indices: Iterable[int], least: int) -> Iterator[int]:
        """The first `least` indices, and then others until the time or the room runs out."""
        end, most_bytes = time.monotonic() + self._allowed_s, self._written + _MOST_BYTES
        return (
            index
            for position, index in enumerate(indices)
            if position < least or (time.monotonic() < end and self._written < most_bytes)
        )


def _shapes(batch: Batch) -> dict[str, tuple[Any, ...]]:
    return {name: tuple(getattr(value, "shape", ())) for name, value in batch.items()}


def _checked_shapes(pool: Pool) -> list[int]:
    """The first batch, and batches of other shapes that span them from smallest to largest."""
    if len(pool.one_of_each_shape) <= _MOST_SHAPES:
        return pool.one_of_each_shape

    def size_of(index: int) -> int:
        return sum(math.prod(filter(None, one)) for one in _shapes(pool.batch(index)).values())

    by_size = sorted(pool.one_of_each_shape, key=size_of)
    spread = (by_size[position] for position in spanning(len(by_size)))
    return list(dict.fromkeys([0, *spread]))[:_MOST_SHAPES]
