"""The user's own rows, dealt into batches in their order."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable, Mapping
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np

from numabench.errors import NumabenchError
from numabench.workloads.inputs.input_spec import InputSpec
from numabench.workloads.inputs.pool import Batch, Pool
from numabench.workloads.inputs.shapes import check_shape

MOST_BYTES = 256 * 2**20
MOST_BATCHES = 32_768


def read_npz(path: Path, inputs: Mapping[str, InputSpec]) -> Batch:
    try:
        with np.load(path) as file:
            arrays = dict(file)
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
        if "Object arrays" in str(error):
            raise NumabenchError(
                f"{path}: it holds Python objects, which are not loaded; save arrays of numbers or "
                "strings, and pad rows of different lengths with zeros"
            ) from error
        raise NumabenchError(
            f"{path}: not a readable .npz ({error}); write it with numpy.savez, or correct 'inputs'"
        ) from error
    if len(arrays) == len(inputs) == 1:
        arrays = dict(zip(inputs, arrays.values()))
    for name in inputs:
        if name not in arrays or not arrays[name].size:
            raise NumabenchError(
                f"{path}: no array for input '{name}' (it has {', '.join(arrays) or 'none'}); "
                "add one under that name, or correct 'inputs'"
            )
    rows = {name: len(arrays[name]) for name in inputs if arrays[name].ndim}
    if len(set(rows.values()) - {1}) > 1:
        counts = ", ".join(f"{name} has {count}" for name, count in sorted(rows.items()))
        raise NumabenchError(
            f"{path}: its arrays differ in their number of rows ({counts}); save the same rows of "
            "each, or one row for an input that never changes"
        )
    return {name: arrays[name] for name in inputs}


def refuse_lossy_cast(name: str, array: Any, dtype: str) -> None:
    """Floats may be rounded, but text never stands for numbers, and no integer may change."""
    if (array.dtype.kind in "OSU") != (dtype == "string"):
        raise NumabenchError(f"input '{name}' takes {dtype}, not {array.dtype}; correct 'inputs'")
    becomes_integers = dtype.startswith(("int", "uint")) and array.dtype != dtype
    if becomes_integers and not np.array_equal(array.astype(dtype), array):
        raise NumabenchError(
            f"input '{name}' takes {dtype}, which cannot hold these {array.dtype} values (from "
            f"{array.min()} to {array.max()}); correct 'inputs'"
        )


def real_pool(
    parts: Iterable[Batch], inputs: Mapping[str, InputSpec], batch: int, origin: str
) -> Pool:
    """Each part has some rows of every input. Dense rows share a batch if their shapes agree."""
    batches: list[Batch] = []
    first_alike: list[int] = []
    groups, size_bytes = _joined_by_shape(parts, inputs), 0
    rows_in_batch = 1 if all(spec.shape == () for spec in inputs.values()) else batch
    rows_used = 0
    for group in groups:
        first, rows = len(batches), max(map(len, group.values()))
        for start in range(0, rows, rows_in_batch):
            if batches and (size_bytes > MOST_BYTES or len(batches) >= MOST_BATCHES):
                break
            batches.append({n: _take(n, group[n], inputs[n], start, batch) for n in inputs})
            first_alike.append(first)
            size_bytes += sum(array.nbytes for array in batches[-1].values())
            rows_used += min(rows_in_batch, rows - start)
    total = sum(max(map(len, group.values())) for group in groups)
    used = f"{rows_used:,}" if rows_used == total else f"the first {rows_used:,}"
    note = f"called on {used} row{'s' if rows_used > 1 else ''} of {origin}"
    if len(groups) > 1 and (repeated := len(batches) * rows_in_batch - rows_used):
        note += f"; {repeated:,} are repeats, which fill the batches of each length"
    others = (one for one, first in zip(batches, first_alike) if first == 0)
    contrast = next((one for one in others if _differ(one, batches[0])), None)
    values = {name: [one[name] for one in batches] for name in inputs}
    return Pool(values, first_alike, contrast, note)


def _joined_by_shape(parts: Iterable[Batch], inputs: Mapping[str, InputSpec]) -> list[Batch]:
    alike: dict[Any, list[Batch]] = {}
    for part in parts:
        rows = {name: np.atleast_1d(part[name]) for name in inputs}
        shapes = tuple(rows[n].shape[1:] for n in inputs if inputs[n].layout == "dense")
        alike.setdefault(shapes, []).append(rows)
        for name, spec in inputs.items():
            if spec.shape is None and part[name].ndim == 0:
                spec.shape = ()  # The model left the rank open, and the user's value is a scalar.
    return [
        {name: _concatenated([part[name] for part in group]) for name in inputs}
        for group in alike.values()
    ]


def _concatenated(parts: list[Any]) -> Any:
    """Ragged and sparse rows differ in length, and are padded to the longest."""
    if len(parts) == 1:
        return parts[0]
    widest = np.max([part.shape[1:] for part in parts], axis=0).astype(int)
    dtype = np.result_type(*{part.dtype for part in parts})
    joined = np.full((sum(map(len, parts)), *widest), b"" if dtype.kind in "OS" else 0, dtype)
    for part, end in zip(parts, accumulate(map(len, parts))):
        joined[(slice(end - len(part), end), *map(slice, part.shape[1:]))] = part
    return joined


def _take(name: str, rows: Any, spec: InputSpec, start: int, batch: int) -> Any:
    if spec.shape == ():
        taken = rows[start % len(rows), ...]
    else:
        taken = rows.take(range(start, start + batch), axis=0, mode="wrap")
    check_shape(name, spec, taken.shape, "inputs")
    return taken


def _differ(one: Batch, other: Batch) -> bool:
    return any(not np.array_equal(one[name], other[name]) for name in one)
