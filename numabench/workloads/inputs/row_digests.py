"""Telling which rows of a pool are the same."""

from __future__ import annotations

import hashlib
from typing import Any

import numpy as np

from numabench.workloads.inputs.batch_axis import rows_between
from numabench.workloads.inputs.pool import Pool


def row_digests(pool: Pool, index: int, rows: int) -> list[str]:
    """A digest of each of the first `rows` in a batch. Padding does not change it."""
    arrays = {name: _as_array(value) for name, value in sorted(pool.batch(index).items())}
    digests = []
    for row in range(rows):
        digest = hashlib.blake2b(digest_size=8)
        for name, array in arrays.items():
            own = rows_between(array, pool.batch_axes[name], row, row + 1)
            is_text = own.dtype.hasobject
            digest.update(repr(own.tolist()).encode() if is_text else own.tobytes().rstrip(b"\0"))
            digest.update(b"|")
        digests.append(digest.hexdigest())
    return digests


def _as_array(value: Any) -> Any:
    """An array or a tensor as an array. Ragged and sparse tensors are padded."""
    if hasattr(value, "dense_shape"):
        dense = np.zeros(np.asarray(value.dense_shape), np.asarray(value.values).dtype)
        dense[tuple(np.asarray(value.indices).T)] = value.values
        return dense
    return np.asarray(value.to_tensor() if hasattr(value, "to_tensor") else value)
