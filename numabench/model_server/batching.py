"""Running several requests in one step, so that each gets the answer that it would get alone."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .config import Config
from .padding import join_padded
from .protocol import Arrays

Step = Callable[[Arrays, int], Arrays]
"""One run of the model. It takes the inputs and their number of requests, and gives outputs."""
_TOLERANCE = 1e-3
"""The share of an output's largest value by which the rounding of a larger step may move it."""


class Batcher:
    """Merges requests into one step. It learns from an example how to split the outputs again."""

    def __init__(self, config: Config, step: Step, example: Arrays) -> None:
        self._config, self._step = config, step
        self._batched = [(i.name, i.batch_axis) for i in config.inputs if i.batch_axis is not None]
        self._row_axes: dict[str, int] = {}
        self._open_axes = [
            (one.name, axis)
            for one in config.inputs
            for axis, size in enumerate(one.shape)
            if size < 0 and one.batch_axis not in (None, axis)
        ]
        self._padded_axes: list[tuple[str, int]] | None = None
        """The axes of outputs that padding lengthens; `None` if padding may change an answer."""
        if config.batch_sizes[-1] > 1:
            self._learn_rows(example)
        has_mask = any("mask" in one.name.lower() for one in config.inputs)
        if self._row_axes and has_mask and self._length_of(example):
            self._learn_padding(example)

    def _learn_rows(self, example: Arrays) -> None:
        """Find each output's batch axis. If rows depend on each other, requests run alone."""
        halved = {n: (example[n] / 2).astype(example[n].dtype) for n, _ in self._batched}
        pair = [example, example | {n: one for n, one in halved.items() if "mask" not in n.lower()}]
        alone = self._step(example, 1)
        try:
            for size in self._config.batch_sizes[:0:-1]:  # This also warms up each size.
                merged = self._step(self._merge([*pair, *[example] * (size - 2)]), size)
            wanted = [alone, self._step(pair[1], 1)]
        except Exception:  # Each runtime has error types of its own.
            return
        for name, array in alone.items():
            if len(grown := np.flatnonzero(np.not_equal(merged[name].shape, array.shape))) == 1:
                self._row_axes[name] = int(grown[0])
        parts = (self._part(merged, example, row) for row in (0, self._rows_of(example)))
        if self._row_axes.keys() != alone.keys() or not all(map(_agree, parts, wanted)):
            self._row_axes = {}

    def _learn_padding(self, example: Arrays) -> None:
        """Find the axes that padding lengthens, and whether padding changes an answer."""
        # It pads by a little, and by more than a strided layer would overlook.
        length, alone = self._length_of(example) or 0, self._step(example, 1)
        lengths = (length + 1, 2 * length + 17)
        try:
            results = [self._step(self._padded(example, one), 1) for one in lengths]
        except Exception:
            return
        self._padded_axes = [
            (name, axis)
            for name in alone
            for axis, sizes in enumerate(zip(*(one[name].shape for one in (alone, *results))))
            if sizes == (length, *lengths)
        ]
        if not all(_agree(self._part(result, example, 0), alone) for result in results):
            self._padded_axes = None

    def _padded(self, request: Arrays, length: int) -> Arrays:
        padded = dict(request)
        for name, axis in self._open_axes:
            sizes = enumerate(padded[name].shape)
            padded[name] = np.pad(padded[name], [(0, (length - s) * (n == axis)) for n, s in sizes])
        return padded

    def _length_of(self, request: Arrays) -> int | None:
        """The size of a request's open axes, or `None` unless they all have the same size."""
        lengths = {int(request[name].shape[axis]) for name, axis in self._open_axes}
        return lengths.pop() if len(lengths) == 1 else None

    def kind_of(self, request: Arrays) -> Hashable:
        """A key that is equal for requests which can share a step."""
        if not self._row_axes:
            return id(request)
        constants = [request[i.name].tobytes() for i in self._config.inputs if i.batch_axis is None]
        if self._padded_axes is not None and self._length_of(request):
            return tuple(constants)
        return (*constants, *(request[name].shape for name, _ in self._batched))

    def run(self, requests: Sequence[Arrays]) -> list[Arrays]:
        if len(requests) == 1:
            return [self._step(requests[0], 1)]
        size = next(size for size in self._config.batch_sizes if size >= len(requests))
        merged = self._step(
            self._merge([*requests, *[requests[-1]] * (size - len(requests))]), size
        )
        starts = np.cumsum([0, *map(self._rows_of, requests)])
        return [self._part(merged, one, start) for one, start in zip(requests, starts)]

    def _merge(self, requests: Sequence[Arrays]) -> Arrays:
        joined = {
            name: join_padded([request[name] for request in requests], axis)
            for name, axis in self._batched
        }
        return requests[0] | joined

    def _rows_of(self, request: Arrays) -> int:
        return next((int(request[name].shape[axis]) for name, axis in self._batched), 1)

    def _part(self, merged: Arrays, request: Arrays, first_row: int) -> Arrays:
        """One request's rows of each output, without what padding has added."""
        places = {name: [slice(None)] * array.ndim for name, array in merged.items()}
        for name, axis in self._row_axes.items():
            places[name][axis] = slice(first_row, first_row + self._rows_of(request))
        for name, axis in self._padded_axes or ():
            places[name][axis] = slice(self._length_of(request))
        return {name: array[tuple(places[name])] for name, array in merged.items()}


def _agree(one: Arrays, other: Arrays) -> bool:
    def is_close(found: Any, wanted: Any) -> bool:
        allowed = _TOLERANCE * np.abs(wanted).max(initial=0) if wanted.dtype.kind == "f" else 0
        return found.shape == wanted.shape and np.allclose(found, wanted, 0, allowed)

    return all(is_close(one[name], other[name]) for name in other)
