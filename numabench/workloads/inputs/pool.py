"""The batches that a trial cycles through. All are prepared before any step is timed."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from numabench.workloads.inputs.batch_axis import Axes, rows_between

Batch = dict[str, Any]


class Ragged(NamedTuple):
    values: Any
    nested_row_lengths: list[Any]


class Sparse(NamedTuple):
    indices: Any
    values: Any
    dense_shape: list[int]


class Examples(NamedTuple):
    """Records that are still to be serialised. Each feature has a list of values for each."""

    features: dict[str, list[Any]]
    shape: list[int]


@dataclass(frozen=True)
class Pool:
    values: dict[str, list[Any]]
    """Each input's value in each batch. A shorter list repeats, so large inputs need few values."""
    first_alike: list[int]
    """For each batch, the index of the first one that has the same dense shapes."""
    contrast: Batch | None = None
    """Valid inputs unlike the first batch, which show how far the output depends on its input."""
    note: str | None = None
    batch_axes: Axes = field(default_factory=dict)
    rows: int = 0
    """How many of the user's own rows the batches hold, not counting repeats."""
    has_more: bool = False
    """Whether the user's file has further rows."""

    def __len__(self) -> int:
        return len(self.first_alike)

    def batch(self, index: int) -> Batch:
        return {name: values[index % len(values)] for name, values in self.values.items()}

    def request_in(self, index: int, request: int, requests: int) -> Batch | None:
        """One of the requests that a batch merges, unless an input cannot be cut into rows."""
        alone = {}
        for name, value in self.batch(index).items():
            if not hasattr(value, "shape") or hasattr(value, "dense_shape"):
                return None
            axis = self.batch_axes[name]
            rows = 0 if axis is None else value.shape[axis] // requests
            alone[name] = rows_between(value, axis, request * rows, (request + 1) * rows)
        return alone

    @property
    def one_of_each_shape(self) -> list[int]:
        return sorted(set(self.first_alike))

    def share_of(self, rank: int, ranks: int) -> Pool:
        """One rank's batches. They are dealt in turn, so each step joins neighbouring ones."""
        dealt = [(first + rank) % len(self) for first in range(0, len(self), ranks)]
        firsts: dict[int, int] = {}
        first_alike = [
            firsts.setdefault(self.first_alike[old], new) for new, old in enumerate(dealt)
        ]
        values = {name: [many[i % len(many)] for i in dealt] for name, many in self.values.items()}
        return replace(self, values=values, first_alike=first_alike)

    def converted(self, convert: Callable[[str, Any], Any]) -> Pool:
        values = {name: [convert(name, one) for one in many] for name, many in self.values.items()}
        contrast = self.contrast and {name: convert(name, x) for name, x in self.contrast.items()}
        return replace(self, values=values, contrast=contrast)

    def renamed(self, names: dict[str, str]) -> Pool:
        values = {names[name]: many for name, many in self.values.items()}
        contrast = self.contrast and {names[name]: x for name, x in self.contrast.items()}
        axes = {names[name]: axis for name, axis in self.batch_axes.items()}
        return replace(self, values=values, contrast=contrast, batch_axes=axes)
