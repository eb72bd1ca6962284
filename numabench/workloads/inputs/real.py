"""The user's own rows, dealt into batches in their order."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from numabench.errors import NumabenchError
from numabench.workloads.inputs.batch_axis import Axes
from numabench.workloads.inputs.casting import as_input_type
from numabench.workloads.inputs.input_spec import InputSpec
from numabench.workloads.inputs.jsonl import read_jsonl
from numabench.workloads.inputs.meanings import is_named_mask, words_of
from numabench.workloads.inputs.merging import merge_requests
from numabench.workloads.inputs.npz import read_npz
from numabench.workloads.inputs.pool import Batch, Pool
from numabench.workloads.inputs.rows import MOST_BYTES, Rows
from numabench.workloads.inputs.shapes import check_shape, refuse_batch_without_axis

_MOST_BATCHES = 32_768
_MOSTLY = 0.5


def read_arrays(
    path: Path, inputs: Mapping[str, InputSpec], batch: int, first_row: int = 0
) -> Rows | None:
    """The rows of an `.npz` or `.jsonl` file, or `None` for records that only TensorFlow reads."""
    if path.suffix.lower() == ".npz":
        return read_npz(path, inputs, batch, first_row)
    return read_jsonl(path, inputs, first_row) if path.suffix.lower() == ".jsonl" else None


def read_rows(path: Path, inputs: Mapping[str, InputSpec], batch: int, first_row: int = 0) -> Rows:
    """The rows of a file of real inputs, in the types that the model takes."""
    rows = read_arrays(path, inputs, batch, first_row)
    if rows is None:
        raise NumabenchError("only TensorFlow reads records; save the inputs as .jsonl or .npz")
    for name, spec in inputs.items():
        arrays = as_input_type(name, [part[name] for part in rows.parts], spec)
        for part, array in zip(rows.parts, arrays):
            part[name] = array
    return rows


def real_pool(rows: Rows, inputs: Mapping[str, InputSpec], batch: int, requests: int = 1) -> Pool:
    """A pool of the user's rows in batches of `batch`, each of which merges so many `requests`.

    Requests are padded to the longest in their batch. Other rows share a batch only if their
    dense shapes agree.
    """
    refuse_batch_without_axis(rows.axes, batch)
    _refuse_changing_ranks(rows)
    pads = rows.are_requests or requests > 1 or batch == 1
    groups = [rows.parts] if pads else _grouped_by_shape(rows.parts, inputs)
    batches: list[Batch] = []
    first_alike: list[int] = []
    firsts: dict[Any, int] = {}
    size_bytes = rows_used = 0
    for merged, new_rows in (one for group in groups for one in _dealt(group, rows.axes, batch)):
        if size_bytes > MOST_BYTES or len(batches) >= _MOST_BATCHES:
            break
        for name, spec in inputs.items():
            check_shape(name, spec, merged[name].shape, rows.axes[name], "inputs")
        first_alike.append(firsts.setdefault(_dense_shapes(merged, inputs, 0), len(batches)))
        batches.append(merged)
        size_bytes += sum(array.nbytes for array in merged.values())
        rows_used += new_rows

    is_all = rows_used == sum(map(_count, rows.parts)) and not rows.is_cut_short
    used = f"{rows_used:,}" if is_all else f"the first {rows_used:,}"
    note = f"called on {used} row{'s' if rows_used > 1 else ''} of {rows.origin}"
    if len(groups) > 1 and (repeated := len(batches) * batch - rows_used):
        note += f"; {repeated:,} are repeats, which fill the batches of each length"
    if pads and batch > 1 and len(_grouped_by_shape(rows.parts, inputs)) > 1:
        note += ", padded to the longest in each batch"
    note += _remark_on_padding(rows, inputs)
    others = (one for one, first in zip(batches, first_alike) if first == 0)
    contrast = next((one for one in others if _differ(one, batches[0])), None)
    values = {name: [one[name] for one in batches] for name in inputs}
    return Pool(values, first_alike, contrast, note, rows.axes, rows_used, has_more=not is_all)


def _refuse_changing_ranks(rows: Rows) -> None:
    for name in rows.axes:
        if len({part[name].ndim for part in rows.parts}) > 1:
            raise NumabenchError(
                f"the rows of '{name}' in {rows.origin} differ in their number of dimensions; "
                "give them all the same"
            )


def _count(part: Batch) -> int:
    return max(map(len, part.values()), default=1)


def _dense_shapes(arrays: Batch, inputs: Mapping[str, InputSpec], start: int) -> tuple[Any, ...]:
    return tuple(arrays[name].shape[start:] for name in inputs if inputs[name].layout == "dense")


def _grouped_by_shape(parts: list[Batch], inputs: Mapping[str, InputSpec]) -> list[list[Batch]]:
    alike: dict[Any, list[Batch]] = {}
    for part in parts:
        alike.setdefault(_dense_shapes(part, inputs, 1), []).append(part)
    return list(alike.values())


def _dealt(parts: list[Batch], axes: Axes, batch: int) -> Iterator[tuple[Batch, int]]:
    """Each batch, with how many of its rows are new. The first rows fill up the last batch."""
    following, total = cycle(parts), sum(map(_count, parts))
    part, row = next(following), 0
    for start in range(0, total, batch):
        pieces, missing = [], batch
        while missing:
            # A lone part starts over within one piece, which is quicker for a large batch.
            count = missing if len(parts) == 1 else min(missing, _count(part) - row)
            pieces.append(_piece_of(part, np.arange(row, row + count) % _count(part), axes))
            missing, row = missing - count, row + count
            if row >= _count(part):
                part, row = next(following), 0
        yield merge_requests(pieces, axes), min(batch, total - start)


def _piece_of(part: Batch, rows: Any, axes: Axes) -> Batch:
    """These rows of each input on its batch axis, or the first of them if it has no batch."""
    piece = {}
    for name, axis in axes.items():
        if axis is None:
            piece[name] = part[name][rows[0] % len(part[name]), ...].copy()
        else:
            taken = part[name][rows % len(part[name])]
            piece[name] = np.moveaxis(taken, 0, min(axis, taken.ndim - 1))
    return piece


def _remark_on_padding(rows: Rows, inputs: Mapping[str, InputSpec]) -> str:
    """The rest of the pool's note, if a mask shows that the file's rows are mostly padding."""
    for name in (name for name, spec in inputs.items() if is_named_mask(name, spec)):
        masks = [part[name] != 0 for part in rows.parts if part[name].ndim == 2]
        if not masks or not all(mask.any(axis=1).all() for mask in masks):
            continue
        # Other masks may mark the padding with ones, so only their final zeros count.
        if "attention" in words_of(name):
            hidden = sum(int((~mask).sum()) for mask in masks)
        else:
            hidden = sum(int(mask[:, ::-1].argmax(axis=1).sum()) for mask in masks)
        if (share := hidden / sum(mask.size for mask in masks)) > _MOSTLY:
            return (
                f"; {name} shows that {share:.0%} of them is padding, which is timed too. Unless "
                "your requests are padded like that, give them unpadded in a .jsonl file"
            )
    return ""


def _differ(one: Batch, other: Batch) -> bool:
    return any(not np.array_equal(one[name], other[name]) for name in one)
