"""What a model takes, and what its graph shows about the values that are valid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any


@dataclass
class InputSpec:
    shape: tuple[int | None, ...] | None
    """The sizes, with the batch. `None` stands for an unknown size, or an unknown rank."""
    dtype: str
    """NumPy's name for the type, or `string`."""
    layout: str = "dense"
    """`dense`, `ragged` or `sparse`."""
    ragged_rank: int = 0
    table_rows: dict[int | None, int] = field(default_factory=dict)
    """The smallest table that each column indexes. The key `None` stands for all columns."""
    choices: list[Any] = field(default_factory=list)
    """The values that the model knows, such as its vocabulary."""
    split_into_words: bool = False
    features: dict[str, InputSpec] = field(default_factory=dict)
    """The features that the model parses, if the input is a serialised `tf.train.Example`."""
    axis_names: tuple[str | None, ...] = ()
    """The file's name for each open axis, if it names any."""
    quantisation: tuple[float, int] | None = None
    """The scale and the zero point, if its integers stand for real numbers."""
    decides_work: bool = False
    """Whether its values may set a size, a number of iterations or a branch."""

    def axis_name(self, axis: int) -> str | None:
        return self.axis_names[axis] if axis < len(self.axis_names) else None

    def fits(self, shape: Sequence[Any]) -> bool:
        if self.shape is None:
            return True
        sizes_fit = all(wanted in (None, size) for wanted, size in zip(self.shape, shape))
        return len(shape) == len(self.shape) and sizes_fit

    @property
    def has_one_number_in_a_row(self) -> bool:
        return self.shape is not None and all(size == 1 for size in self.shape[1:])
