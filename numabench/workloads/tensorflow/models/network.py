"""A model in any format, as the step sees it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numabench.workloads.files.saved_model import Choice


@dataclass(frozen=True)
class Network:
    specs: dict[str, Any]
    """A `tf.TypeSpec` for each input, by name."""
    call: Callable[[dict[str, Any], bool], Any]
    """The model as a function of its inputs by name, and of whether this is training."""
    owner: Any = None
    """What holds the variables: a Keras model or a SavedModel's signature."""
    saved: Choice | None = None
