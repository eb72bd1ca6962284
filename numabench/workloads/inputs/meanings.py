"""What an input's values stand for, as far as its name, its type and the model's graph show."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from numabench.workloads.inputs.input_spec import InputSpec


def words_of(name: str) -> set[str]:
    """The words of a name in any case style, as `input` and `mask` for `inputMask:0`."""
    return {word.lower() for word in re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)}


def is_named_mask(name: str, spec: InputSpec) -> bool:
    """Whether the name is a mask's, as `attention_mask` is, and the input indexes no table."""
    is_looked_up = spec.dtype == "string" or bool(spec.table_rows)
    return not is_looked_up and not words_of(name).isdisjoint({"mask", "masks"})


def is_mask(name: str, spec: InputSpec) -> bool:
    return spec.dtype == "bool" or is_named_mask(name, spec)


def is_named_length(name: str) -> bool:
    return not words_of(name).isdisjoint({"len", "lens", "length", "lengths", "seqlen", "seqlens"})


def is_quantised(spec: InputSpec) -> bool:
    """Whether its integers are measurements, such as pixels, which fill the range of their type."""
    return spec.dtype in ("int8", "uint8") or spec.quantisation is not None


def is_unexplained_integer(name: str, spec: InputSpec) -> bool:
    is_explained = spec.table_rows or spec.choices or is_quantised(spec) or is_mask(name, spec)
    return spec.dtype.startswith(("int", "uint")) and spec.layout == "dense" and not is_explained


def has_values(given: Mapping[str, Any], name: str) -> bool:
    """Whether the `inputs` setting states a `value` or a `range` for this input."""
    return any((given.get(name) or {}).get(key) is not None for key in ("value", "range"))


def values_to_ask_for(inputs: Mapping[str, InputSpec], given: Mapping[str, Any]) -> list[str]:
    """The inputs for which a made-up value could change how much work a step does."""
    return [n for n, spec in inputs.items() if not has_values(given, n) and _is_a_control(n, spec)]


def _is_a_control(name: str, spec: InputSpec) -> bool:
    if is_unexplained_integer(name, spec):
        is_length = is_named_length(name) and spec.has_one_number_in_a_row
        return spec.decides_work or is_length or spec.shape == ()
    # An image may also decide how many boxes a detector sorts, but a few fixed numbers are options.
    is_option = spec.shape is not None and len(spec.shape) < 2 and None not in spec.shape
    is_switched_off = spec.dtype == "bool" and spec.shape == ()
    is_explained = spec.table_rows or spec.choices or is_named_mask(name, spec) or is_switched_off
    return spec.decides_work and is_option and spec.dtype != "string" and not is_explained
