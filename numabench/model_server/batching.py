"""Running several requests in one step, so that each gets the answer that it would get alone."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from .config import Config
from .padding import join_padded
from .protocol import Arrays

Step = Callable[[Arrays, int], Arrays]
"""It takes the inputs of so many requests, and gives the outputs by name."""
_TRIAL_PADDING = 3
_TOLERANCE = 1e-3
"""The share of an output's largest value by which the rounding of a larger step may move it."""


class Batcher:
    """It learns from an example which axes of the outputs follow the batch and the padding."""

    def __init__(self, config: Config, step: Step, example: Arrays) -> None:
        self._config, self._step = config, step
        self._batched = [(i.name, i.batch_axis) for i in config.inputs if i.batch_axis is not None]
        self._row_axes: dict[str, int] = {}
        self._padded_axes: dict[tuple[str, int], tuple[str, int]] | None = None
        """The input axis that each output axis is as long as; `None` if padding changes answers."""
        if config.batch_sizes[-1] > 1:
            alone = step(example, 1)
            self._learn_rows(example, alone)
            self._learn_padding(example, alone)

    def _learn_rows(self, example: Arrays, alone: Arrays) -> None:
        floats = (name for name, _ in self._batched if example[name].dtype.kind == "f")
        unlike = example | {name: example[name] / 2 for name in floats}
        for size in self._config.batch_sizes[:0:-1]:  # This also warms up each size.
            merged = self._step(self._merge([example, *[unlike] * (size - 1)]), size)
        for name, array in alone.items():
            grown = np.flatnonzero(np.not_equal(merged[name].shape, array.shape))
            if len(grown) == 1:
                self._row_axes[name] = int(grown[0])
        is_cut_in_rows = self._row_axes.keys() == alone.keys()
        if not is_cut_in_rows or not _agree(self._part(merged, example, 0), alone):
            self._row_axes = {}  # Its rows depend on each other, so each request runs alone.

    def _learn_padding(self, example: Arrays, alone: Arrays) -> None:
        open_axes = [
            (one.name, axis)
            for one in self._config.inputs
            for axis, size in enumerate(one.shape)
            if size < 0 and one.batch_axis not in (None, axis)
        ]
        padded = dict(example)
        for name, axis in open_axes:
            widths = [(0, _TRIAL_PADDING * (n == axis)) for n in range(padded[name].ndim)]
            padded[name] = np.pad(padded[name], widths)
        try:
            longer = self._step(padded, 1)
        except Exception:  # Each runtime has error types of its own.
            return
        self._padded_axes = {
            (output, position): (name, axis)
            for output, array in alone.items()
            for position, sizes in enumerate(zip(array.shape, longer[output].shape))
            for name, axis in open_axes
            if sizes == (example[name].shape[axis], padded[name].shape[axis])
        }
        if not _agree(self._part(longer, example, 0), alone):
            self._padded_axes = None

    def kind_of(self, request: Arrays) -> Hashable:
        """Requests of one kind can share a step."""
        if not self._row_axes:
            return id(request)
        constants = (request[i.name].tobytes() for i in self._config.inputs if i.batch_axis is None)
        shapes = (request[name].shape for name, _ in self._batched if self._padded_axes is None)
        return (*constants, *shapes)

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
        for (output, position), (name, axis) in (self._padded_axes or {}).items():
            places[output][position] = slice(request[name].shape[axis])
        return {name: array[tuple(places[name])] for name, array in merged.items()}


def _agree(one: Arrays, other: Arrays) -> bool:
    def is_close(found: Any, wanted: Any) -> bool:
        allowed = _TOLERANCE * np.abs(wanted).max(initial=0) if wanted.dtype.kind == "f" else 0
        return found.shape == wanted.shape and np.allclose(found, wanted, 0, allowed)

    return all(is_close(one[name], other[name]) for name in other)
