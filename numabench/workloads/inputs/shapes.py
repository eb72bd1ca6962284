"""The sizes that each made-up input has, from the model's signature and the `inputs` setting."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from numabench.errors import NumabenchError, unknown
from numabench.workloads.inputs.advice import option, question
from numabench.workloads.inputs.batch_axis import BATCH, Axes, batch_axes, without_axis
from numabench.workloads.inputs.input_spec import InputSpec

Sizes = list[range]
"""The sizes that each dimension may take."""
_RAGGED_LENGTHS = "1-16"


def resolve_shapes(
    inputs: Mapping[str, InputSpec],
    given: Mapping[str, Any],
    batch: int,
    valueless: Sequence[str] = (),
) -> dict[str, Sizes]:
    """Each input's whole shape. One error asks for unknown sizes and for the `valueless` inputs."""
    for name in sorted(given.keys() - inputs.keys()):
        raise NumabenchError(f"inputs: {unknown('input', name, inputs)}")
    axes, shapes = batch_axes(inputs, given), {}
    for name, spec in inputs.items():
        shapes[name] = shape = _whole_shape(name, spec, given.get(name) or {}, axes[name])
        if shape is not None and None not in shape:
            for extreme in (0, -1):
                sizes = [_size_range(size, batch)[extreme] for size in shape]
                check_shape(name, spec, sizes, axes[name], f"inputs.{name}.shape")
    _share_named_sizes(inputs, given, shapes)
    if valueless or any(shape is None or None in shape for shape in shapes.values()):
        raise NumabenchError(question(inputs, shapes, valueless))
    resolved = {name: [_size_range(size, batch) for size in shapes[name] or ()] for name in inputs}
    for name, spec in inputs.items():
        sizes = [size[0] for size in resolved[name]]
        check_shape(name, spec, sizes, axes[name], f"inputs.{name}.shape")
    refuse_batch_without_axis(axes, batch)
    return resolved


def _whole_shape(
    name: str, spec: InputSpec, stated: Mapping[str, Any], axis: int | None
) -> list[Any] | None:
    """An input's shape, with the word `batch` on that axis and `None` for an unknown size."""
    sizes = list(stated.get("shape") or ())
    if BATCH in sizes and stated.get("batch") is False:
        raise NumabenchError(
            f"the shape of input '{name}' has a batch, and 'batch: false' denies it; remove one"
        )
    if spec.layout != "dense" and (axis != 0 or stated.get("value") is not None):
        raise NumabenchError(
            f"input '{name}' is {spec.layout}, so its batch comes first and it has no constant; "
            "give it only a 'shape' without the batch, and a 'range'"
        )
    if spec.shape == ():
        return []
    if sizes:
        return sizes if axis is None or BATCH in sizes else [*sizes[:axis], BATCH, *sizes[axis:]]
    of_value = _shape_of(stated.get("value"))
    if spec.shape is None:
        if axis is None:
            is_stated = stated.get("value") is not None or stated.get("shape") is not None
            return of_value if is_stated else None
        return [BATCH, *of_value] if of_value or spec.dtype == "string" else None
    shape: list[Any] = [BATCH if n == axis else size for n, size in enumerate(spec.shape)]
    places = [n for n in range(len(shape)) if n != axis or len(of_value) == len(shape)]
    for place, size in zip(places, of_value if len(of_value) == len(places) else ()):
        shape[place] = shape[place] or size
    for place in range(1, spec.ragged_rank + 1):
        shape[place] = shape[place] or _RAGGED_LENGTHS
    return shape


def _shape_of(value: Any) -> list[int]:
    if not isinstance(value, (list, tuple)):
        return []
    return [len(value), *(_shape_of(value[0]) if value else ())]


def _share_named_sizes(
    inputs: Mapping[str, InputSpec], given: Mapping[str, Any], shapes: dict[str, Any]
) -> None:
    """Fill in each unknown size from an axis of the same name, and refuse two that differ.

    A shape that is stated whole may differ, since some exporters give two lengths one name.
    """
    labelled = [
        (label, name, axis)
        for name, spec in inputs.items()
        for axis, label in enumerate(spec.axis_names[: len(shapes[name] or ())])
        if label
    ]
    known: dict[str, tuple[str, Any]] = {}
    for label, name, axis in labelled:
        if (size := shapes[name][axis]) is None:
            continue
        other, wanted = known.setdefault(label, (name, size))
        stated = (given.get(one) or {} for one in (name, other))
        is_whole = (BATCH in (s.get("shape") or ()) or s.get("batch") is False for s in stated)
        if size != wanted and other != name and not any(is_whole):
            raise NumabenchError(
                f"inputs '{other}' and '{name}' share the size '{label}', which cannot be both "
                f"{wanted} and {size}; state it for only one of them, or, if they do differ, "
                f"give the whole shape: {option(name, 'shape', shapes[name])}"
            )
    for label, name, axis in labelled:
        if shapes[name][axis] is None and label in known:
            shapes[name][axis] = known[label][1]


def _size_range(size: int | str, batch: int) -> range:
    """The values that a size stands for: a number, the word `batch`, or such as `16-128`."""
    least, _, most = str(batch if size == BATCH else size).partition("-")
    return range(int(least), int(most or least) + 1)


def check_shape(
    name: str, spec: InputSpec, shape: Sequence[int], axis: int | None, setting: str
) -> None:
    if spec.shape is None or spec.fits(shape):
        return
    wanted, found = list(without_axis(spec.shape, axis)), list(without_axis(shape, axis))
    if axis is not None and len(shape) == len(spec.shape) and spec.shape[axis]:
        fixed = spec.shape[axis]
        if fixed != shape[axis]:
            raise NumabenchError(
                f"input '{name}' takes batches of {fixed} only, not {shape[axis]}; save the model "
                f"with an open batch, or set 'batch: {fixed}' without 'batching'"
                + f"; if that axis is no batch, add {option(name, 'batch', 'false')}"
                * (setting != "inputs")
            )
    where = {None: "", 0: "without the batch, "}.get(axis, f"without the batch on axis {axis}, ")
    is_whole = axis is not None and setting != "inputs" and spec.fits(found)
    raise NumabenchError(
        f"{where}input '{name}' has the shape {wanted}, not {found}; correct '{setting}'"
        + ", in which a whole shape has the word batch on that axis, or 'batch: false' beside it"
        * is_whole
    )


def refuse_batch_without_axis(axes: Axes, batch: int) -> None:
    """Refuse a batch above 1 if no input has one, since a step would count for too many items."""
    if batch > 1 and axes and all(axis is None for axis in axes.values()):
        raise NumabenchError(
            f"no input has a batch axis, so a step cannot take {batch} items; set 'batch: 1' "
            "without 'batching', or write the word batch in an input's shape"
        )
