"""Joining several requests into one batch, as a server does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from numabench.workloads.inputs.pool import Batch


def merge_requests(requests: Sequence[Batch], axes: Mapping[str, int | None]) -> Batch:
    """One batch of all their rows. An input that has no batch axis is the first request's."""
    return {
        name: requests[0][name] if axis is None else join_padded([r[name] for r in requests], axis)
        for name, axis in axes.items()
    }


def join_padded(arrays: Sequence[Any], axis: int) -> Any:
    """Concatenate along `axis`, after padding the end of every other axis to the longest.

    Numbers are padded with zeros, so a mask hides the padding. Text is padded with empty strings.
    """
    if len({array.shape for array in arrays}) == 1:
        return np.ascontiguousarray(np.concatenate(arrays, axis))
    shape = np.max([array.shape for array in arrays], axis=0)
    shape[axis] = sum(array.shape[axis] for array in arrays)
    dtype = np.result_type(*{array.dtype for array in arrays})
    joined = np.full(shape, b"", dtype) if dtype.kind == "O" else np.zeros(shape, dtype)
    start = 0
    for array in arrays:
        place = [slice(size) for size in array.shape]
        place[axis] = slice(start, start + array.shape[axis])
        joined[tuple(place)] = array
        start += array.shape[axis]
    return joined
