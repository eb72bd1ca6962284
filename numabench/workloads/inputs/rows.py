"""The user's own inputs as rows, whichever file they came from."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from numabench.workloads.inputs.batch_axis import Axes, batch_axes, state_axis
from numabench.workloads.inputs.input_spec import InputSpec
from numabench.workloads.inputs.pool import Batch

MOST_BYTES = 256 * 2**20
"""The most of a file that a pool takes, unless a single batch is larger."""


class Rows(NamedTuple):
    parts: list[Batch]
    """Runs of rows. Each has every input, with rows along its first axis or one fixed row."""
    axes: Axes
    origin: str
    is_cut_short: bool = False
    """Whether the file has further rows, which were not read."""
    are_requests: bool = False
    """Whether rows of different lengths share a batch, and are padded to its longest."""


def rows_of(parts: Sequence[Batch], inputs: Mapping[str, InputSpec], origin: str) -> Rows:
    """The rows in `parts`, whose arrays are as the model takes them, of any batch size."""
    axes = axes_of_arrays(inputs, {name: parts[0][name].shape for name in inputs})
    turned = [
        {name: _rows_first(part[name], inputs[name], axes[name]) for name in inputs}
        for part in parts
    ]
    return Rows(turned, axes, origin)


def axes_of_arrays(inputs: Mapping[str, InputSpec], shapes: Mapping[str, Sequence[int]]) -> Axes:
    """The batch axes. Where the signature shows none, the shapes of real arrays may show one."""
    axes = batch_axes(inputs)
    counts = {
        count_rows(shapes[name], inputs[name], axis)
        for name, axis in axes.items()
        if axis is not None
    }
    for name, spec in inputs.items():
        shape = shapes[name]
        if spec.shape is None and not shape:
            axes[name] = None
        elif axes[name] is None and spec.shape and len(shape) == len(spec.shape):
            if spec.shape[0] not in (None, shape[0]):
                axes[name] = 0
            elif (axis := state_axis(spec)) and shape[axis] in counts | {1}:
                axes[name] = axis
    return axes


def row_axis(shape: Sequence[int], spec: InputSpec, batch_axis: int | None) -> int | None:
    """The axis of a real array along which its rows lie, or `None` if it is a single row."""
    if batch_axis is not None:
        return batch_axis if batch_axis < len(shape) else None
    return 0 if len(shape) > len(spec.shape or ()) else None


def count_rows(shape: Sequence[int], spec: InputSpec, batch_axis: int | None) -> int:
    axis = row_axis(shape, spec, batch_axis)
    return 1 if axis is None else shape[axis]


def _rows_first(array: Any, spec: InputSpec, batch_axis: int | None) -> Any:
    axis = row_axis(array.shape, spec, batch_axis)
    return array[None] if axis is None else np.moveaxis(array, axis, 0)
