"""The error that asks for what a model's file leaves open, with options that would answer it."""

from __future__ import annotations

import re
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from numabench.errors import abridged
from numabench.workloads.inputs.batch_axis import BATCH, state_axis
from numabench.workloads.inputs.input_spec import InputSpec
from numabench.workloads.inputs.meanings import is_named_length, words_of

Shapes = Mapping[str, "Sequence[int | str | None] | None"]
"""Whole shapes, with the word `batch` on that axis and `None` for what is unknown."""

_LENGTH, _COUNT, _SAMPLE_RATE = 128, 8, 16_000
_SAMPLES = 512
"""The example length for audio, which a model cuts into windows longer than `_LENGTH`."""
_PAST = re.compile(r"past[\w ]*", re.IGNORECASE)
_PAST_AND_NEW = re.compile(r"past.*\+|\+.*past|total", re.IGNORECASE)
_MOST_NAMES = 6


def option(name: str, key: str, value: Any) -> str:
    text = f"[{', '.join(map(str, value))}]" if isinstance(value, (list, tuple)) else value
    return f"--set {shlex.quote(f'base.inputs.{name}.{key}={text}')}"


def question(inputs: Mapping[str, InputSpec], shapes: Shapes, valueless: Sequence[str]) -> str:
    """The message for unknown sizes, and for the `valueless` inputs that cannot be made up."""
    unsized = [name for name, shape in shapes.items() if shape is None or None in shape]
    examples, needed = _example_shapes(inputs, shapes)
    faults, options = [], []
    if unsized:
        scalar = ", or [] for a scalar" if any(shapes[name] is None for name in unsized) else ""
        faults.append(
            f"unknown dimensions in the shape of {abridged(unsized, _MOST_NAMES)} (a shape is "
            f"without the batch, or has the word batch on that axis{scalar})"
        )
        for name in needed:
            shape = examples[name]
            options.append(option(name, "shape", shape[1:] if shape[0] == BATCH else shape))
    if valueless:
        faults.append(
            f"the values of {abridged(valueless, _MOST_NAMES)} may decide how much work a step "
            "does, so none are made up"
        )
        length = _length_of_sequence(examples)
        options += [_value_option(name, inputs[name], length) for name in valueless]
    return (
        f"{', and '.join(faults)}; give real inputs in a .jsonl or .npz file as 'inputs', or your "
        f"own numbers in place of these examples: {' '.join(options)}"
    )


def _example_shapes(
    inputs: Mapping[str, InputSpec], shapes: Shapes
) -> tuple[dict[str, list[Any]], list[str]]:
    """Every shape with its gaps filled, and the inputs that must be stated to fill them all."""
    sizes = _decoder_sizes(inputs, shapes)
    usual = _SAMPLES if _takes_audio(inputs) else _LENGTH
    examples, needed = {}, []
    settled: set[str | None] = set()
    for name, spec in inputs.items():
        shape = shapes[name]
        example: list[Any] = [BATCH, None] if shape is None else list(shape)
        gaps = {axis: spec.axis_name(axis) for axis, size in enumerate(example) if size is None}
        if any(not label or label not in settled for label in gaps.values()):
            needed.append(name)
        settled.update(gaps.values())
        for axis, label in gaps.items():
            is_batch = axis == state_axis(spec) and BATCH not in example
            example[axis] = BATCH if is_batch else sizes.get(label, usual)
        examples[name] = example
    return examples, needed


def _takes_audio(inputs: Mapping[str, InputSpec]) -> bool:
    labels = (label for spec in inputs.values() for label in spec.axis_names[1:] if label)
    return any(map(_is_sample_rate, inputs)) or any("samples" in words_of(one) for one in labels)


def _is_sample_rate(name: str) -> bool:
    words = words_of(name)
    return "sr" in words or ("rate" in words and not words.isdisjoint({"sample", "sampling"}))


def _decoder_sizes(inputs: Mapping[str, InputSpec], shapes: Shapes) -> dict[str | None, int]:
    """The sizes by name for one step of a decoder, whose mask spans its past and its new tokens."""
    known = {
        label: size
        for name, spec in inputs.items()
        for label, size in zip(spec.axis_names, shapes[name] or ())
        if label and size != BATCH
    }
    past = next(filter(_PAST.fullmatch, known), None)
    if past is None:
        return {}
    totals = [label for label in known if _PAST_AND_NEW.search(label)]
    others = (label for label in known if label not in (past, *totals) and "encoder" not in label)
    new = next(others, "")
    new_size = _longest(known.get(new), 1)
    total = _longest(next((known[label] for label in totals), None), max(_LENGTH, new_size))
    past_size = _longest(known[past], max(total - new_size, 0))
    return {past: past_size, new: new_size, **dict.fromkeys(totals, past_size + new_size)}


def _longest(size: int | str | None, default: int) -> int:
    return default if size is None else int(str(size).rpartition("-")[2])


def _length_of_sequence(examples: Mapping[str, list[Any]]) -> int:
    rows = ([size for size in shape if size != BATCH] for shape in examples.values())
    batched = (row for row, shape in zip(rows, examples.values()) if row and len(shape) > 1)
    return next((_longest(row[0], _LENGTH) for row in batched if row != [1]), _LENGTH)


def _value_option(name: str, spec: InputSpec, length: int) -> str:
    if spec.dtype == "bool":
        return option(name, "value", "true")
    if "int" not in spec.dtype:
        count = spec.shape[0] if spec.shape else None
        return option(name, "value", [1.0] * count if count and 1 < count <= _COUNT else 1.0)
    if not spec.has_one_number_in_a_row:
        return option(name, "range", [1, _COUNT])
    if _is_sample_rate(name):
        return option(name, "value", _SAMPLE_RATE)
    return option(name, "value", length if is_named_length(name) else _COUNT)
