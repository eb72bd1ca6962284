"""Requests and replies of the Open Inference Protocol, as JSON and with binary tensors."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .config import Input

Arrays = dict[str, Any]
DATATYPES = {
    "bool": "BOOL",
    **{f"int{bits}": f"INT{bits}" for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": f"UINT{bits}" for bits in (8, 16, 32, 64)},
    **{f"float{bits}": f"FP{bits}" for bits in (16, 32, 64)},
}
_DTYPES = {datatype: dtype for dtype, datatype in DATATYPES.items()}


class BadRequestError(Exception):
    """A request that cannot be served. The message tells the client what is wrong with it."""


class Request(NamedTuple):
    arrays: Arrays
    outputs: dict[str, bool]
    """The outputs that it asks for, and whether it wants each as binary data."""
    id: str | None


def read_request(
    body: bytes, json_length: int | None, inputs: Sequence[Input], outputs: Sequence[str]
) -> Request:
    try:
        fields = json.loads(body[:json_length])
    except (ValueError, RecursionError) as error:
        raise BadRequestError(f"the body is not valid JSON: {error}") from None
    try:
        arrays = read_tensors(fields["inputs"], body[json_length or len(body) :])
        binary = bool(_parameters(fields).get("binary_data_output"))
        wanted = {
            one["name"]: bool(_parameters(one).get("binary_data", binary))
            for one in fields.get("outputs") or [{"name": name} for name in outputs]
        }
    except KeyError as error:
        raise BadRequestError(f"the request lacks the field {error}") from None
    except (TypeError, AttributeError):
        raise BadRequestError(
            'expected {"inputs": [{"name": ..., "shape": [...], "datatype": ..., "data": [...]}]}'
        ) from None
    _refuse_unknown("input", arrays, [one.name for one in inputs])
    _refuse_unknown("output", wanted, outputs)
    _check_inputs(arrays, inputs)
    return Request(arrays, wanted, fields.get("id"))


def _parameters(fields: Mapping[str, Any]) -> Mapping[str, Any]:
    return fields.get("parameters") or {}


def read_tensors(tensors: Sequence[Mapping[str, Any]], binary: bytes) -> Arrays:
    """A request's arrays. `binary` holds, in order, the data of those that have no values."""
    arrays, offset = {}, 0
    for tensor in tensors:
        name, shape, size = (
            tensor["name"],
            tensor["shape"],
            _parameters(tensor).get("binary_data_size"),
        )
        if tensor["datatype"] not in _DTYPES:
            raise BadRequestError(f"'{name}': the datatype must be one of {', '.join(_DTYPES)}")
        dtype = _DTYPES[tensor["datatype"]]
        try:
            if size is None:
                values = _exactly(tensor["data"], dtype)
            else:
                values, offset = np.frombuffer(binary[offset : offset + size], dtype), offset + size
        except (ValueError, OverflowError) as error:
            raise BadRequestError(f"'{name}': its data are not {dtype} values: {error}") from None
        if any(type(n) is not int or n < 0 for n in shape) or values.size != math.prod(shape):
            raise BadRequestError(f"'{name}' has {values.size} values, which do not fill {shape}")
        arrays[name] = values.reshape(shape)
    return arrays


def _exactly(data: Any, dtype: str) -> Any:
    """The data in this type, or `ValueError` where NumPy would parse text or round fractions."""
    given = np.array(data)
    if given.dtype.kind not in "biuf":
        raise ValueError("some are not numbers")
    values = given.astype(dtype)
    if values.dtype.kind != "f" and not np.array_equal(values, given):
        raise ValueError("some are fractions, or out of range")
    return values


def _refuse_unknown(kind: str, given: Mapping[str, Any], known: Sequence[str]) -> None:
    for name in given.keys() - set(known):
        raise BadRequestError(f"unknown {kind} '{name}'; the model has {', '.join(known)}")


def _check_inputs(arrays: Arrays, inputs: Sequence[Input]) -> None:
    for one in inputs:
        if one.name not in arrays:
            raise BadRequestError(f"the input '{one.name}' is missing")
        array = arrays[one.name]
        if array.dtype.name != one.dtype:
            raise BadRequestError(f"'{one.name}' must have the datatype {DATATYPES[one.dtype]}")
        sizes_fit = all(wanted in (-1, size) for wanted, size in zip(one.shape, array.shape))
        if array.ndim != len(one.shape) or not sizes_fit:
            raise BadRequestError(
                f"'{one.name}' has the shape {list(array.shape)}, and the model takes {one.shape}"
            )
    rows = {arrays[one.name].shape[one.batch_axis] for one in inputs if one.batch_axis is not None}
    if len(rows) > 1:
        raise BadRequestError(f"the inputs differ in their batch size: {sorted(rows)}")


def write_message(
    fields: Mapping[str, Any], key: str, arrays: Arrays, binary: Mapping[str, bool]
) -> tuple[bytes, int | None]:
    """A body with these arrays under `key`, and the length of its JSON if binary data follow."""
    tensors, data = [], []
    for name, as_binary in binary.items():
        array = as_known_type(arrays[name])
        tensor = {"name": name, "datatype": DATATYPES[array.dtype.name], "shape": array.shape}
        if as_binary:
            data.append(array.tobytes())
            tensors.append(tensor | {"parameters": {"binary_data_size": array.nbytes}})
        else:
            tensors.append(tensor | {"data": array.ravel().tolist()})
    text = json.dumps({**fields, key: tensors}).encode()
    return b"".join([text, *data]), len(text) if data else None


def as_known_type(value: Any) -> Any:
    """The value as an array, in float32 if the protocol lacks its type, as it lacks bfloat16."""
    array = np.asarray(value)
    return array if array.dtype.name in DATATYPES else array.astype(np.float32)
