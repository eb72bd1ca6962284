"""Taking a step's result apart into named arrays.

NumPy is used only for results that are arrays already, so a step that does without it keeps its
smaller memory.
"""

from __future__ import annotations

import dataclasses
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from typing import Any, NamedTuple

TEXT, UNREAD = "text", "unread"
_PYTHON_TYPES = {bool: ("bool", "B"), int: ("int64", "q"), float: ("float64", "d")}


class Part(NamedTuple):
    """One array of a result, in a form that any version of NumPy can read."""

    dtype: str
    """The name of a NumPy type, `bfloat16` (held as float32), `TEXT` or `UNREAD`."""
    shape: tuple[int, ...]
    data: bytes
    """The values. Text is held as a 64-bit hash of each string, so nothing can quote it."""
    dense: bool = True
    """Whether it stands by itself, unlike the values or indices of a ragged or sparse tensor."""


def parts_of(result: Any, name: str = "output") -> dict[str, Part]:
    """A result's arrays, each named by its place, as in `output 'boxes' 2`. Keys are sorted."""
    return dict(_walk(result, name, ()))


def _walk(value: Any, name: str, within: tuple[int, ...]) -> Iterator[tuple[str, Part]]:
    if value is None or id(value) in within:
        return
    if pieces := _composite_pieces(value):
        for key, piece in pieces.items():
            for inner, part in _walk(piece, f"{name} {key}", within):
                yield inner, part._replace(dense=False)
    elif plain := _plain_part(value):
        yield name, plain
    elif (children := _children(value)) is not None:
        for key, child in children:
            yield from _walk(child, f"{name} {key}".rstrip(), (*within, id(value)))
    else:
        yield name, _array_part(value)


def _composite_pieces(value: Any) -> dict[str, Any]:
    if hasattr(value, "nested_row_splits") and not isinstance(value, Mapping):
        return {"values": value.flat_values, "row splits": list(value.nested_row_splits)}
    if hasattr(value, "dense_shape") and not isinstance(value, Mapping):
        return {"values": value.values, "indices": value.indices, "shape": value.dense_shape}
    return {}


def _children(value: Any) -> list[tuple[str, Any]] | None:
    if isinstance(value, Mapping):
        # Numbers go in their own order, as they do in the outputs of a converted model.
        keys = sorted(value, key=None if all(isinstance(key, int) for key in value) else str)
        return [(repr(key), value[key]) for key in keys]
    if isinstance(value, Set):
        return [("", sorted(value, key=repr))]
    if isinstance(value, (list, tuple)):
        return [(str(n) if len(value) > 1 else "", child) for n, child in enumerate(value)]
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(repr(one.name), getattr(value, one.name)) for one in dataclasses.fields(value)]
    return None


def _plain_part(value: Any) -> Part | None:
    """A Python number or string, or evenly nested lists of one type of them, as one array."""
    shape: list[int] = []
    outer: set[int] = set()
    values: Sequence[Any] = [value]
    while values and all(type(one) in (list, tuple) for one in values):
        if len({len(one) for one in values}) > 1 or id(values[0]) in outer:
            return None
        outer.add(id(values[0]))  # A list may hold itself.
        shape.append(len(values[0]))
        values = [inner for one in values for inner in one]
    if values and all(isinstance(one, (str, bytes)) for one in values):
        return _text_part(values, shape)
    types = {type(one) for one in values} or {float}
    if shape and len(types) == 1 and values and _is_numpy_number(values[0]):
        return _array_part(value)
    if len(types) > 1 or not types <= _PYTHON_TYPES.keys():
        return None
    dtype, code = _PYTHON_TYPES[types.pop()]
    try:
        return Part(dtype, tuple(shape), array(code, values).tobytes())
    except OverflowError:  # An integer of over 64 bits.
        return _text_part(map(hex, values), shape)


def _is_numpy_number(value: Any) -> bool:
    return any(
        cls.__name__ in ("number", "bool", "bool_") and cls.__module__ == "numpy"
        for cls in type(value).__mro__
    )


def _text_part(strings: Iterable[str | bytes], shape: Sequence[int]) -> Part:
    import hashlib  # It loads OpenSSL, whose memory would count in every trial.

    encoded = (one.encode(errors="replace") if isinstance(one, str) else one for one in strings)
    hashes = b"".join(hashlib.blake2b(one, digest_size=8).digest() for one in encoded)
    return Part(TEXT, tuple(shape), hashes)


def _array_part(value: Any) -> Part:
    unread = Part(UNREAD, (0,), b"")
    is_bfloat16 = "bfloat16" in str(getattr(value, "dtype", ""))
    try:
        import numpy as np

        if hasattr(value, "detach"):  # PyTorch converts only what is on the host, and no bfloat16.
            value = value.detach().cpu()
            value = value.float() if is_bfloat16 else value
        values = np.asarray(value, np.float32 if is_bfloat16 else None)
    except Exception:  # A step may return any object at all.
        return unread
    if values.dtype.kind in "biufc":
        native = values.astype(values.dtype.name, copy=False)
        return Part(
            "bfloat16" if is_bfloat16 else values.dtype.name, values.shape, native.tobytes()
        )
    plain = _plain_part(values.ravel().tolist())
    return plain._replace(shape=values.shape) if plain else unread
