"""Joining arrays of different lengths into one batch."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np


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
