"""The value of `swap`."""

from collections.abc import Iterator
from typing import Any

from numabench.errors import NumabenchError, unknown
from numabench.graph.swap.options import LEAST, MOST_GIB, PATTERNS, TRIGGERS, read_options
from numabench.scenario.values.kinds import (
    POSITIVE,
    TEXT,
    ValueKind,
    as_switch,
    choice,
    count,
    list_of,
)

_OPTIONS = {
    **{name: count(least=least, most=2**31 - 1) for name, least in LEAST.items()},
    **{name: list_of(TEXT) for name in PATTERNS},
    "trigger": choice(*TRIGGERS),
    "card_gib": ValueKind(POSITIVE.read, POSITIVE.schema | {"maximum": MOST_GIB}),
}


def _read_swap(value: Any) -> bool | dict[str, Any]:
    if not isinstance(value, dict):
        return as_switch(value)
    for name in value.keys() - _OPTIONS.keys():
        raise ValueError(unknown("option", name, _OPTIONS))
    options = {
        name: None if item is None else _OPTIONS[name].read(item)
        for name, item in sorted(value.items())
    }
    return options or True


def swap_faults(swap: bool | dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Options may be set one at a time, so only a whole variant shows whether they agree."""
    try:
        read_options(swap if isinstance(swap, dict) else {})
    except NumabenchError as error:
        yield "swap", str(error)


SWAP = ValueKind(
    _read_swap,
    {
        "type": ["boolean", "object"],
        "properties": {name: kind.schema for name, kind in _OPTIONS.items()},
        "additionalProperties": False,
    },
)
