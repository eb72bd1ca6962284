"""What a workload computed, small enough to keep in a record and to compare with another's.

A tensor is folded into a few sums with seeded signs. That is linear and keeps distances, so the
distance between two sketches is that between their tensors, to within a few percent.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from numabench.workloads.spec import SEED

_SUMS = 251  # A prime, so that no tensor's rows line up with it.
_MOST_OUTPUTS = 32
_INPUT_VERSION = 2
"""Raise it whenever the first made-up batch of some model changes."""


def sketch(tensors: Iterable[Any]) -> Any:
    random = np.random.default_rng(SEED)
    sums = np.zeros(_SUMS)
    for tensor in tensors:
        flat = np.asarray(tensor).ravel()
        if flat.dtype.kind == "c":
            flat = flat.view(flat.real.dtype)
        if flat.dtype.itemsize < 4:
            flat = flat.astype(np.float32)
        rows, left = divmod(flat.size, _SUMS)
        signs = random.choice([-1.0, 1.0], rows + 1)
        with np.errstate(all="ignore"):
            sums += np.einsum("r,rs->s", signs[1:], flat[left:].reshape(rows, _SUMS), dtype=float)
            sums[:left] += signs[0] * flat[:left]
    return sums


def output(sums: Any, origin: Any, *, rounded: bool = True) -> dict[str, Any]:
    """The fields of a `store.records.Output`. `origin` is the sketch of a trivial answer."""
    finite = bool(np.isfinite(sums).all())
    sums, origin = (part if np.isfinite(part).all() else np.zeros(_SUMS) for part in (sums, origin))
    return {
        "sketch": np.trim_zeros(sums, "b").tolist(),
        "signal": float(np.linalg.norm(sums - origin)),
        "finite": finite,
        "rounded": rounded,
        "input_version": _INPUT_VERSION,
    }


def outputs_of(result: Any, contrast_result: Any = None) -> dict[str, Any]:
    """Each numeric part of a step's result, against that for other inputs or else its own mean."""
    parts = list(_numeric(result))[:_MOST_OUTPUTS]
    others = list(_numeric(contrast_result))
    outputs = {}
    for index, part in enumerate(parts):
        if len(others) > index and others[index].shape == part.shape:
            origin = others[index]
        else:
            origin = np.full_like(part, part.mean() if part.size > 1 else 0)
        name = f"output {index}" if len(parts) > 1 else "output"
        outputs[name] = output(sketch([part]), sketch([origin]))
    return outputs


def _numeric(result: Any) -> Iterator[Any]:
    waiting = [result]
    while waiting:
        part = waiting.pop()
        if isinstance(part, Mapping):
            waiting += [part[key] for key in sorted(part, key=str, reverse=True)]
        elif hasattr(part, "flat_values") or hasattr(part, "dense_shape"):  # Ragged or sparse.
            waiting.append(part.values)
        elif isinstance(part, (list, tuple)) and not (part and isinstance(part[0], (int, float))):
            waiting += reversed(part)
        else:
            try:
                array = np.asarray(part)
            except Exception:  # Such as another framework's tensor on a GPU.
                continue
            if array.dtype.kind in "biufc" or array.dtype.name == "bfloat16":
                yield array
