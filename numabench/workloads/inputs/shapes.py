"""The sizes that each made-up input has, from the model's signature and the `inputs` setting."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from numabench.errors import NumabenchError, unknown
from numabench.workloads.inputs.input_spec import InputSpec

Sizes = list[range]
"""The sizes that each dimension may take."""
RAGGED_LENGTHS = range(1, 17)


def resolve_shapes(
    inputs: Mapping[str, InputSpec], given: Mapping[str, Any], batch: int
) -> dict[str, Sizes]:
    for name in sorted(given.keys() - inputs.keys()):
        raise NumabenchError(f"inputs: {unknown('input', name, inputs)}")
    shapes, unresolved = {}, []
    for name, spec in inputs.items():
        sizes = _sizes(spec, (given.get(name) or {}).get("shape"), batch)
        if sizes is None:
            unresolved.append(name)
            continue
        for extreme in (0, -1):
            check_shape(name, spec, [size[extreme] for size in sizes], f"inputs.{name}.shape")
        shapes[name] = sizes
    if unresolved:
        options = " ".join(_example_option(name, inputs[name]) for name in unresolved)
        scalar = any(inputs[name].shape is None for name in unresolved)
        raise NumabenchError(
            f"unknown dimensions in the shape of {', '.join(unresolved)}; give each shape without "
            f"the batch{', or [] for a scalar' if scalar else ''}, in 'inputs' or as in {options}"
        )
    return shapes


def _sizes(spec: InputSpec, stated: Sequence[int | str] | None, batch: int) -> Sizes | None:
    if spec.shape == () or (spec.shape is None and stated is not None and not stated):
        return []
    if stated:
        return [_size_range(size) for size in (batch, *stated)]
    if spec.shape is None:
        return [_size_range(batch)] if spec.dtype == "string" else None
    sizes = [_size_range(batch)]
    for axis, size in enumerate(spec.shape[1:]):
        if size is None and axis >= spec.ragged_rank:
            return None
        sizes.append(RAGGED_LENGTHS if size is None else _size_range(size))
    return sizes


def _size_range(size: int | str) -> range:
    """A size is a number, or a range such as `16-128`."""
    least, _, most = str(size).partition("-")
    return range(int(least), int(most or least) + 1)


def _example_option(name: str, spec: InputSpec) -> str:
    sizes = spec.shape[1:] if spec.shape else [None]
    return f"--set 'base.inputs.{name}.shape=[{', '.join(str(size or 128) for size in sizes)}]'"


def check_shape(name: str, spec: InputSpec, shape: Sequence[int], setting: str) -> None:
    if spec.shape is None:
        return
    if spec.shape and shape and spec.shape[0] not in (None, shape[0]):
        raise NumabenchError(
            f"input '{name}' takes batches of {spec.shape[0]} only, not {shape[0]}; save the model "
            f"with an open batch, or set 'batch: {spec.shape[0]}' without 'batching'"
        )
    sizes_fit = all(wanted in (None, size) for wanted, size in zip(spec.shape, shape))
    if len(shape) != len(spec.shape) or not sizes_fit:
        raise NumabenchError(
            f"without the batch, input '{name}' has the shape {list(spec.shape[1:])}, not "
            f"{list(shape[1:])}; correct '{setting}'"
        )
