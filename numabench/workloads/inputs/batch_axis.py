"""Which axis of each input is the batch."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any, Optional

from numabench.workloads.inputs.input_spec import InputSpec

BATCH = "batch"
"""The word that stands for the batch in a shape."""
Axes = dict[str, Optional[int]]
"""The batch axis of each input, or `None` for an input that has no batch."""

_BATCH_NAME = re.compile(r"(\w+[_-])?batch([_ -]?(size|dim|axis))?|bs?|bsz", re.IGNORECASE)
_LENGTH_NAME = re.compile(r"seq(?!s\b|uences)|time|frames|length|^t$", re.IGNORECASE)
_MAY_BE_BATCH = re.compile(r"batch|^n$|^unk_|dynamic|dim_?\d+$|^s\d+$", re.IGNORECASE)
"""The names that an axis may have if it is the batch, including those that exporters make up."""


def batch_axes(inputs: Mapping[str, InputSpec], given: Mapping[str, Any] | None = None) -> Axes:
    """What the `inputs` setting states, and otherwise what the model's signature shows."""
    axes = _from_signature(inputs)
    return {
        name: _stated_axis(spec, (given or {}).get(name) or {}, axes[name])
        for name, spec in inputs.items()
    }


def state_axis(spec: InputSpec) -> int | None:
    """The open, unnamed axis of a shape like a recurrent state's: `[layers, batch, width]`."""
    is_open = [size is None for size in spec.shape or ()]
    name = spec.axis_name(1)
    return 1 if is_open == [False, True, False] and (not name or _may_be_batch(name)) else None


def axis_left_out(spec: InputSpec, sizes: Sequence[Any]) -> int | None:
    """The axis that one row of these sizes lacks, for an input whose signature shows no batch."""
    shape = spec.shape or ()
    for axis in (state_axis(spec), 0 if shape and shape[0] else None):
        if axis is not None and InputSpec(without_axis(shape, axis), spec.dtype).fits(sizes):
            return axis
    return None


def without_axis(shape: Sequence[Any], axis: int | None) -> tuple[Any, ...]:
    return tuple(size for position, size in enumerate(shape) if position != axis)


def rows_between(array: Any, axis: int | None, start: int, stop: int) -> Any:
    """Some rows of a batch, with any padding. An array that has no batch axis stays whole."""
    return array if axis is None else array[(*[slice(None)] * axis, slice(start, stop))]


def _stated_axis(spec: InputSpec, stated: Mapping[str, Any], default: int | None) -> int | None:
    shape, value = stated.get("shape"), stated.get("value")
    if stated.get("batch") is False or spec.shape == ():
        return None
    if shape and BATCH in shape:
        return list(shape).index(BATCH)
    if stated.get("batch") is True:
        return default or state_axis(spec) or 0
    if spec.shape is None:
        return None if not shape and (shape is not None or value is not None) else 0
    if shape and default is None:
        return axis_left_out(spec, shape)
    is_whole_list = isinstance(value, (list, tuple)) and spec.shape == (None,)
    return None if is_whole_list and _named_axis(spec) is None else default


def _from_signature(inputs: Mapping[str, InputSpec]) -> Axes:
    axes = {name: _named_axis(spec) for name, spec in inputs.items()}
    names_its_batch = any(axis is not None for axis in axes.values())
    opens = [spec for spec in inputs.values() if spec.shape and spec.shape[0] is None]
    inner_names = {name for spec in opens for name in spec.axis_names[1:] if name}
    for name, spec in inputs.items():
        if axes[name] is None and (spec.shape is None or spec in opens):
            first = spec.axis_name(0) or ""
            is_other = names_its_batch and first and not _may_be_batch(first)
            if not (is_other or _LENGTH_NAME.search(first) or first in inner_names):
                axes[name] = 0

    fixed = {
        name: spec.shape
        for name, spec in inputs.items()
        if axes[name] is None and spec.shape and spec.shape[0] is not None
    }
    batch_names = {inputs[name].axis_name(axis) for name, axis in axes.items() if axis is not None}
    if fixed and not batch_names:
        size = _fixed_batch(list(fixed.values()))
        return axes | {name: 0 for name, shape in fixed.items() if shape[0] == size}
    for name in fixed:
        shared = (n for n, one in enumerate(inputs[name].axis_names) if one and one in batch_names)
        axes[name] = next(shared, None)
    return axes


def _named_axis(spec: InputSpec) -> int | None:
    """The axis that is named as the batch. `N` counts only after a length, as in `[T, N, C]`."""
    names = [name or "" for name in spec.axis_names]
    if len(names) > 1 and _LENGTH_NAME.search(names[0]) and names[1].lower() == "n":
        return 1
    return next((axis for axis, name in enumerate(names) if _BATCH_NAME.fullmatch(name)), None)


def _may_be_batch(name: str) -> bool:
    return bool(_MAY_BE_BATCH.search(name))


def _fixed_batch(shapes: list[tuple[int | None, ...]]) -> int | None:
    """The batch of inputs with fixed shapes: the first size that most have in their first two."""
    shapes = [shape for shape in shapes if len(shape) > 1] or shapes
    firsts = sorted({shape[0] or 0 for shape in shapes})
    return max(firsts, key=lambda size: sum(size in shape[:2] for shape in shapes))
