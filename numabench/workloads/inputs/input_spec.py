"""What a model takes, and what its graph shows about the values that are valid."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any


@dataclass
class InputSpec:
    shape: tuple[int | None, ...] | None
    """It includes the batch dimension. `None` stands for an unknown size, or an unknown rank."""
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
