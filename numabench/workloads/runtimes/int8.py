"""The recipes by which a model is quantised, and the choice of one for a model and a CPU."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

INT8 = "int8"
AUTO = "auto"
_EXACT_INT8_FLAGS = {"avx512_vnni", "avx_vnni", "amx_int8", "asimd"}
"""The CPU flags for exact int8 sums. Other x86 CPUs add products in 16 bits, which can saturate."""


class Int8Recipe(NamedTuple):
    is_static: bool
    """Whether the ranges of activations are calibrated beforehand, and not found in each step."""
    per_channel: bool = True
    reduced_range: bool = False
    """Whether weights have 7 bits, so that their products cannot saturate."""
    for_transformers: bool = False


INT8_RECIPES = {
    "dynamic": Int8Recipe(is_static=False),
    "dynamic-reduced-range": Int8Recipe(is_static=False, reduced_range=True),
    "dynamic-per-tensor": Int8Recipe(is_static=False, per_channel=False),
    "static": Int8Recipe(is_static=True),
    "static-reduced-range": Int8Recipe(is_static=True, reduced_range=True),
    "static-per-tensor": Int8Recipe(is_static=True, per_channel=False),
    "transformer": Int8Recipe(is_static=True, for_transformers=True),
}


class Kernel(NamedTuple):
    """A matrix product or a convolution, as a runtime executes it."""

    is_convolution: bool
    is_int8: bool


def cpu_flags() -> set[str]:
    return set(Path("/proc/cpuinfo").read_text().split())


def default_recipe(offered: Collection[str], kernels: Sequence[Kernel], flags: set[str]) -> str:
    """Choose among the recipes that a runtime offers, for a float model with these kernels.

    Convolutions gain only from static ranges. The activations of other models have outliers,
    which static ranges would clip.
    """
    is_convolutional = 2 * sum(kernel.is_convolution for kernel in kernels) >= len(kernels)
    wanted = ["static"] if is_convolutional else ["dynamic", "transformer"]
    name = next(name for name in wanted if name in offered)
    may_saturate = _EXACT_INT8_FLAGS.isdisjoint(flags)
    reduced = f"{name}-reduced-range"
    return reduced if may_saturate and reduced in offered else name
