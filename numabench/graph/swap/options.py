"""What may be asked of the rewrite."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from numabench.errors import NumabenchError, unknown

TRIGGERS = ("order", "chain")
PATTERNS = ("include", "exclude")
MOST_GIB = 2**20
LEAST = {"tensors": 1, "min_kib": 0, "distance": 2, "share": 0, "lower": 1, "upper": 1}
"""The options that are whole numbers, with the least that each may be."""


@dataclass(frozen=True)
class Options:
    """The options of swapping. Distances are in levels of the topological order."""

    tensors: int | None = None
    """How many to swap at most; those that free the most memory for the longest go first."""
    min_kib: int = 64
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    """Op types or scopes, with `*` and `?`, of the nodes that make the tensors."""
    distance: int = 8
    """How long a tensor must lie unused to be swapped."""
    share: int = 4
    """A consumer this soon after another shares its swap-in."""
    trigger: str = "order"
    lower: int = 1
    upper: int = 32
    """With `lower`, how many levels before a use its trigger is searched for."""
    card_gib: float = 16
    """The card for which the largest batch is predicted."""


NAMES = tuple(field.name for field in fields(Options))


def read_options(given: Mapping[str, Any]) -> Options:
    """Check the options that a user gave, in which `None` stands for the default."""
    try:
        for name in given.keys() - set(NAMES):
            raise ValueError(unknown("option", name, NAMES))
        options = Options(**{k: _checked(k, v) for k, v in given.items() if v is not None})
        if options.lower > options.upper:
            raise ValueError(f"'lower' is {options.lower}; raise 'upper' to at least that")
    except ValueError as error:
        raise NumabenchError(f"swap: {error}") from None
    return options


def _checked(name: str, value: Any) -> Any:
    if name in PATTERNS:
        words = tuple(value) if isinstance(value, (list, tuple, set)) else (value,)
        if not all(isinstance(word, str) and word for word in words):
            raise ValueError(f"'{name}' is {value!r}; list op types or scopes, such as ['Relu']")
        return words
    if name == "trigger":
        if value not in TRIGGERS:
            raise ValueError(unknown("trigger", str(value), TRIGGERS))
    elif name in LEAST:
        if type(value) is not int or value < LEAST[name]:
            raise ValueError(f"'{name}' is {value!r}; write a whole number from {LEAST[name]} up")
    elif type(value) not in (int, float) or not 0 < value <= MOST_GIB:
        raise ValueError(f"'{name}' is {value!r}; write the card's memory in GiB, such as 16")
    return value
