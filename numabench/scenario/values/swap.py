"""The value of `swap`."""

from collections.abc import Iterator
from typing import Any

from numabench.errors import NumabenchError
from numabench.graph.swap.options import LEAST, MOST_GIB, PATTERNS, TRIGGERS, read_options
from numabench.scenario.values.kinds import (
    POSITIVE,
    TEXT,
    ValueKind,
    choice,
    count,
    list_of,
    switch_or_options,
)

_OPTIONS = {
    **{name: count(least=least, most=2**31 - 1) for name, least in LEAST.items()},
    **{name: list_of(TEXT) for name in PATTERNS},
    "trigger": choice(*TRIGGERS),
    "card_gib": ValueKind(POSITIVE.read, POSITIVE.schema | {"maximum": MOST_GIB}),
}


def swap_faults(swap: bool | dict[str, Any]) -> Iterator[tuple[str, str]]:
    """The faults in a variant's swap options as a whole, which may have been set one by one."""
    try:
        read_options(swap if isinstance(swap, dict) else {})
    except NumabenchError as error:
        yield "swap", str(error)


SWAP = switch_or_options(_OPTIONS)
