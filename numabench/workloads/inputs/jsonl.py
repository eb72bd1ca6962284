"""The rows of a `.jsonl` file: one object a line, with a value for each input and no batch axis."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from numabench.errors import NumabenchError, abridged
from numabench.workloads.inputs.batch_axis import Axes, axis_left_out, batch_axes, without_axis
from numabench.workloads.inputs.input_spec import InputSpec
from numabench.workloads.inputs.lines import ONE_A_LINE, Lines
from numabench.workloads.inputs.pool import Batch
from numabench.workloads.inputs.rows import Rows


class _SharedSize(NamedTuple):
    """Two axes that the model's file gives one name, each as an input and an axis of its rows."""

    label: str
    one: tuple[str, int]
    other: tuple[str, int]

    def sizes_in(self, part: Batch) -> list[int]:
        return [part[name].shape[axis] for name, axis in (self.one, self.other)]


def read_jsonl(path: Path, inputs: Mapping[str, InputSpec], first_row: int = 0) -> Rows:
    """Read a file's rows. Without any `inputs`, this checks only that each line is an object."""
    parts: list[Batch] = []
    axes, lines = batch_axes(inputs), Lines(path, first_row)
    shared: list[_SharedSize] = []
    for line in lines:
        try:
            if not isinstance(line.value, dict):
                raise NumabenchError(f"this line is not an object; {ONE_A_LINE}")
            arrays = _arrays_of(line.value, inputs)
            if not parts:
                axes = _axes_shown_by(arrays, inputs, axes)
                shared = _shared_sizes(inputs, axes)
            parts.append({n: _as_row(n, arrays[n], inputs[n], axes[n]) for n in inputs})
            _refuse_new_disagreement(parts[0], parts[-1], shared)
        except NumabenchError as error:
            raise NumabenchError(f"{path}:{line.number}: {error}") from None
    return Rows(parts, axes, path.name, is_cut_short=lines.is_cut_short, are_requests=True)


def _arrays_of(request: Mapping[str, Any], inputs: Mapping[str, InputSpec]) -> Batch:
    for name in (name for name in inputs if name not in request):
        has_text = any(isinstance(value, str) for value in request.values())
        hint = ", and tokenise text first" if has_text and inputs[name].dtype != "string" else ""
        raise NumabenchError(
            f"no value for input '{name}' (the line has {abridged(list(request), 12) or 'none'}); "
            f"give each line {abridged(list(inputs), 12)}{hint}"
        )
    return {name: _array_of(name, request[name], spec) for name, spec in inputs.items()}


def _array_of(name: str, value: Any, spec: InputSpec) -> Any:
    takes_text = spec.dtype == "string"
    try:
        array = np.array(value, object if takes_text else None)
    except ValueError:
        raise NumabenchError(
            f"the lists within '{name}' differ in length; pad them, since lengths may differ only "
            "from line to line"
        ) from None
    if takes_text and all(isinstance(text, str) for text in array.flat):
        encoded = [text.encode(errors="replace") for text in array.flat]
        return np.array(encoded, object).reshape(array.shape)
    if takes_text or array.dtype.kind not in "biuf":
        fix = "tokenise text first" if array.dtype.kind == "U" else "correct its value"
        raise NumabenchError(
            f"input '{name}' takes only {'text' if takes_text else 'numbers'}; {fix}"
        )
    return array


def _axes_shown_by(arrays: Batch, inputs: Mapping[str, InputSpec], axes: Axes) -> Axes:
    """The batch axes, with any axis that a line's value lacks taken for the batch."""
    return {
        name: axis_left_out(inputs[name], arrays[name].shape) if axis is None else axis
        for name, axis in axes.items()
    }


def _shared_sizes(inputs: Mapping[str, InputSpec], axes: Axes) -> list[_SharedSize]:
    firsts: dict[str, tuple[str, int]] = {}
    return [
        _SharedSize(label, first, (name, axis))
        for name, spec in inputs.items()
        for axis, label in enumerate(without_axis(spec.axis_names, axes[name]), 1)
        if label and (first := firsts.setdefault(label, (name, axis)))[0] != name
    ]


def _refuse_new_disagreement(first: Batch, part: Batch, shared: list[_SharedSize]) -> None:
    """Refuse a line whose shared sizes differ, unless those of the first line do too."""
    for size in shared:
        one, other = size.sizes_in(part)
        if one != other and len(set(size.sizes_in(first))) == 1:
            raise NumabenchError(
                f"'{size.one[0]}' and '{size.other[0]}' share the size '{size.label}', which "
                f"cannot be both {one} and {other}; correct this line"
            )


def _as_row(name: str, array: Any, spec: InputSpec, axis: int | None) -> Any:
    if spec.shape is None:
        return array[None]
    row = InputSpec(without_axis(spec.shape, axis), spec.dtype)
    wanted = list(row.shape or ())
    if not array.size:  # An empty list cannot show the sizes of the axes within it.
        array = array.reshape([*array.shape, *(size or 0 for size in wanted[array.ndim :])])
    elif not array.ndim and set(wanted) == {1}:
        array = array.reshape(wanted)
    if not row.fits(array.shape):
        has_batch = axis is not None and array.ndim == len(spec.shape)
        raise NumabenchError(
            f"input '{name}' takes the shape {wanted} in a line, not {list(array.shape)}; "
            + ("leave out the batch axis" if has_batch else "correct its value")
        )
    return array[None]
