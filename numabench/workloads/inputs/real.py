"""The user's own rows, dealt into batches in their order."""

from __future__ import annotations

import zipfile
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from numabench.errors import NumabenchError
from numabench.workloads.inputs.description import InputSpec
from numabench.workloads.inputs.pool import Batch, Pool
from numabench.workloads.inputs.shapes import check_shape

MOST_BYTES = 256 * 2**20
MOST_BATCHES = 32_768


def read_npz(path: Path, inputs: Mapping[str, InputSpec]) -> Batch:
    try:
        with np.load(path) as file:
            arrays = dict(file)
    except (OSError, ValueError, TypeError, EOFError, zipfile.BadZipFile) as error:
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
    return {name: arrays[name] for name in inputs}


def real_pool(
    parts: Iterable[Batch], inputs: Mapping[str, InputSpec], batch: int, origin: str
) -> Pool:
    """Each part has some rows of every input. Only rows of the same shape share a batch."""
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
    others = (one for one, first in zip(batches, first_alike) if first == 0)
    contrast = next((one for one in others if _differ(one, batches[0])), None)
    values = {name: [one[name] for one in batches] for name in inputs}
    return Pool(values, first_alike, contrast, note)


def _joined_by_shape(parts: Iterable[Batch], inputs: Mapping[str, InputSpec]) -> list[Batch]:
    alike: dict[Any, list[Batch]] = {}
    for part in parts:
        rows = {name: np.atleast_1d(part[name]) for name in inputs}
        alike.setdefault(tuple(array.shape[1:] for array in rows.values()), []).append(rows)
        for name, spec in inputs.items():
            if spec.shape is None and part[name].ndim == 0:
                spec.shape = ()  # The model left the rank open, and the user's value is a scalar.
    return [
        {name: np.concatenate([part[name] for part in group]) for name in inputs}
        if len(group) > 1
        else group[0]
        for group in alike.values()
    ]


def _take(name: str, rows: Any, spec: InputSpec, start: int, batch: int) -> Any:
    if spec.shape == ():
        taken = rows[start % len(rows), ...]
    else:
        taken = rows.take(range(start, start + batch), axis=0, mode="wrap")
    check_shape(name, spec, taken.shape, "inputs")
    return taken


def _differ(one: Batch, other: Batch) -> bool:
    return any(not np.array_equal(one[name], other[name]) for name in one)
