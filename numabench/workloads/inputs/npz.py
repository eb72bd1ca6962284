"""The rows of an `.npz` file. Only as many are read as a pool can hold, however large it is."""

from __future__ import annotations

import contextlib
import math
import os
import tokenize
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from numabench.errors import NumabenchError, unknown
from numabench.workloads.inputs.input_spec import InputSpec
from numabench.workloads.inputs.rows import (
    MOST_BYTES,
    Rows,
    axes_of_arrays,
    count_rows,
    row_axis,
    rows_of,
)

_MOST_AT_ONCE = 2 * 2**30
"""The most that is read of an array which cannot be cut short, or of one row."""
_DAMAGE = (OSError, ValueError, EOFError, SyntaxError, RuntimeError, tokenize.TokenError)
"""What NumPy raises for a damaged header, and `zipfile` for an entry that it cannot open."""


class _Header(NamedTuple):
    shape: tuple[int, ...]
    is_fortran: bool
    dtype: Any

    @property
    def size_bytes(self) -> int:
        return math.prod(self.shape) * int(self.dtype.itemsize)


def read_npz(path: Path, inputs: Mapping[str, InputSpec], batch: int, first_row: int = 0) -> Rows:
    """Read the rows from `first_row` on. Without `inputs`, only check that the file is readable."""
    with _opened(path) as archive:
        return _read_rows(archive, inputs, batch, first_row)._replace(origin=path.name)


def read_beside_inputs(path: Path, name: str) -> Any:
    """Read the whole of an array that has a value for each row of the inputs, such as labels."""
    with _opened(path) as archive:
        members = _members(archive)
        if name not in members:
            raise NumabenchError(unknown("array", name, members))
        headers = {one: _header_of(archive, one, member) for one, member in members.items()}
        own = headers.pop(name).shape
        if not own or not any(own[0] in header.shape for header in headers.values()):
            others = ", ".join(f"{one} {list(header.shape)}" for one, header in headers.items())
            raise NumabenchError(
                f"'{name}' has the shape {list(own)}, which does not go with {others or 'inputs'}; "
                "save one value for each row"
            )
        with archive.open(members[name]) as file:
            return np.load(file)


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            yield archive
    except NumabenchError as error:
        raise NumabenchError(f"{path}: {error}") from None
    except (*_DAMAGE, zipfile.BadZipFile, zlib.error) as error:
        raise NumabenchError(
            f"{path}: not a readable .npz ({error}); write it with numpy.savez, or correct 'inputs'"
        ) from None


def _members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    return {one.filename[:-4]: one for one in archive.infolist() if one.filename[-4:] == ".npy"}


def _header_of(archive: zipfile.ZipFile, name: str, member: zipfile.ZipInfo) -> _Header:
    with archive.open(member) as file:
        return _read_header(file, name, member.file_size)


def _members_for(
    archive: zipfile.ZipFile, inputs: Mapping[str, InputSpec]
) -> dict[str, zipfile.ZipInfo]:
    """The arrays by name. A model's only input also takes the only array that has its rank."""
    members = _members(archive)
    if len(inputs) != 1 or inputs.keys() <= members.keys():
        return members
    [(name, spec)], fitting = inputs.items(), list(members)
    if len(members) > 1:
        ranks = {one: len(_header_of(archive, one, members[one]).shape) for one in members}
        fitting = [one for one, rank in ranks.items() if spec.shape and rank == len(spec.shape)]
    return {name: members[fitting[0]]} if len(fitting) == 1 else members


def _read_rows(
    archive: zipfile.ZipFile, inputs: Mapping[str, InputSpec], batch: int, first_row: int
) -> Rows:
    members = _members_for(archive, inputs)
    headers = {}
    for name in inputs:
        if name not in members:
            raise NumabenchError(
                f"no array for input '{name}' (it has {', '.join(members) or 'none'}); add one "
                "under that name, or correct 'inputs'"
            )
        headers[name] = _header_of(archive, name, members[name])

    axes = axes_of_arrays(inputs, {name: header.shape for name, header in headers.items()})
    counts = {name: count_rows(headers[name].shape, inputs[name], axes[name]) for name in inputs}
    _refuse_unpaired_rows(counts)
    total = max(counts.values(), default=1)
    row_bytes = sum(headers[name].size_bytes // total for name in inputs if counts[name] > 1)
    most_rows = batch * (MOST_BYTES // (batch * max(row_bytes, 1)) + 1)
    kept = range(first_row, min(total, first_row + most_rows))
    arrays = {}
    for name, header in headers.items():
        axis = row_axis(header.shape, inputs[name], axes[name]) if counts[name] > 1 else None
        with archive.open(members[name]) as file:
            _read_header(file, name, members[name].file_size)
            arrays[name] = _read_array(file, name, header, axis, kept)
    return rows_of([arrays], inputs, "")._replace(is_cut_short=kept.stop < total)


def _read_header(file: IO[bytes], name: str, stored_bytes: int) -> _Header:
    npy: Any = np.lib.format
    is_short = npy.read_magic(file) == (1, 0)
    header = _Header(*(npy.read_array_header_1_0 if is_short else npy.read_array_header_2_0)(file))
    if header.dtype.hasobject:
        raise NumabenchError(
            "it holds Python objects, which are not loaded; save arrays of numbers or strings, "
            "and put rows of different lengths in a .jsonl file, with one object a line"
        )
    if header.size_bytes > stored_bytes:
        raise ValueError(f"'{name}' has less data than its shape {list(header.shape)} needs")
    return header


def _refuse_unpaired_rows(counts: Mapping[str, int]) -> None:
    for name in (name for name, count in counts.items() if not count):
        raise NumabenchError(f"the array for input '{name}' has no rows; save at least one")
    if len(set(counts.values()) - {1}) > 1:
        listed = ", ".join(f"{name} has {count}" for name, count in sorted(counts.items()))
        raise NumabenchError(
            f"its arrays differ in their number of rows ({listed}); save the same rows of each, "
            "or one row for an input that never changes"
        )


def _read_array(file: IO[bytes], name: str, header: _Header, axis: int | None, rows: range) -> Any:
    """Those `rows` along `axis`, or the whole array if there is no such axis."""
    needed_bytes = header.size_bytes
    if axis == 0 and not header.is_fortran:
        needed_bytes //= header.shape[0]
        file.seek(rows.start * needed_bytes, os.SEEK_CUR)
        header = header._replace(shape=(len(rows), *header.shape[1:]))
    if needed_bytes > _MOST_AT_ONCE:
        raise NumabenchError(
            f"{needed_bytes / 2**30:,.1f} GiB of '{name}' would have to be read at once, and the "
            f"limit is {_MOST_AT_ONCE // 2**30} GiB; save fewer or smaller rows"
        )
    values = np.frombuffer(file.read(header.size_bytes), header.dtype)
    array = values.reshape(header.shape, order="F" if header.is_fortran else "C")
    return array if axis is None or array.shape[axis] == len(rows) else array.take(rows, axis)
