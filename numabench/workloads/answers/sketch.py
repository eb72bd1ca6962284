"""Folding any number of values into a few sums that keep their distance from other values."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import numpy as np

_SEED = 0
_FACTOR_RMS = (13 / 12) ** 0.5
_CHUNK_ROWS = 2048


def sketch(tensors: Iterable[Any], width: int) -> Any:
    """Fold tensors into `width` sums, whose distance from others estimates that of the values.

    Each value has a seeded factor of its own, of either sign and between 0.5 and 1.5 in size. So
    no value drops out, and no pattern of errors cancels, as a constant one does under shared signs.
    """
    random = np.random.default_rng(_SEED)
    sums = np.zeros(width)
    for tensor in tensors:
        flat = np.asarray(tensor).ravel()
        flat = flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat
        for start in range(0, flat.size, _CHUNK_ROWS * width):
            values = flat[start : start + _CHUNK_ROWS * width].astype(float)
            factors = 2 * random.random(values.size) - 1
            factors += np.copysign(0.5, factors)
            whole = values.size - values.size % width
            with np.errstate(all="ignore"):
                values *= factors
                sums += values[:whole].reshape(-1, width).sum(axis=0)
                sums[: values.size - whole] += values[whole:]
    return sums / _FACTOR_RMS
