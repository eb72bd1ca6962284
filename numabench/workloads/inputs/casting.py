"""Giving the user's values the type that an input takes, without changing what they mean."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from numabench.errors import NumabenchError
from numabench.workloads.inputs.input_spec import InputSpec

_MOST_OVERSHOOT = 0.5
"""How far a value may lie outside a quantised range, as a share. Further, its unit is wrong."""


def refuse_lossy_cast(name: str, array: Any, dtype: str) -> None:
    """Refuse values that the type would change. Only floats may be rounded."""
    if (array.dtype.kind in "OSU") != (dtype == "string"):
        raise NumabenchError(f"input '{name}' takes {dtype}, not {array.dtype}; correct 'inputs'")
    if dtype.startswith(("int", "uint")) and not _holds(dtype, array):
        raise NumabenchError(
            f"input '{name}' takes {dtype}, which cannot hold these {array.dtype} values (from "
            f"{array.min()} to {array.max()}); correct 'inputs'"
        )


def as_input_type(name: str, arrays: Sequence[Any], spec: InputSpec) -> list[Any]:
    """All the arrays of one input in its own type. Floats are quantised with the file's scale."""
    if spec.quantisation and any(array.dtype.kind == "f" and array.size for array in arrays):
        arrays = _quantised(name, arrays, spec.dtype, *spec.quantisation)
    for array in arrays:
        refuse_lossy_cast(name, array, spec.dtype)
    return [array.astype(spec.dtype, copy=False) for array in arrays]


def _holds(dtype: str, array: Any) -> bool:
    with np.errstate(invalid="ignore"):
        return bool(array.dtype == dtype or np.array_equal(array.astype(dtype), array))


def _quantised(
    name: str, arrays: Sequence[Any], dtype: str, scale: float, zero_point: int
) -> Sequence[Any]:
    limits = np.iinfo(dtype)
    low, high = ((end - zero_point) * scale for end in (limits.min, limits.max))
    ends = np.array([(array.min(), array.max()) for array in arrays if array.size], float)
    least, most, margin = ends.min(), ends.max(), _MOST_OVERSHOOT * (high - low)
    if low - margin <= least and most <= high + margin:
        return [np.clip(np.rint(x / scale + zero_point), limits.min, limits.max) for x in arrays]
    if all(_holds(dtype, array) for array in arrays):  # They are quantised already.
        return arrays
    raise NumabenchError(
        f"input '{name}' is quantised for values from {low:.3g} to {high:.3g}, and these go from "
        f"{least:.3g} to {most:.3g}; scale them as the model expects, or save them as {dtype}"
    )
