"""Taking the batches that stand in for a pipeline, to see how fast steps are without it."""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

_MOST_BATCHES = 8
"""How many are taken. Batches may differ in size, and a lone one would stay in the CPU's cache."""
_LONGEST_S = 1


def batches_to_replay(batches: Iterator[Any]) -> list[Any]:
    """The next few, without the last one, which may be the short one that ends an epoch."""
    taken, end = [], time.monotonic() + _LONGEST_S
    for batch in batches:
        taken.append(batch)
        if len(taken) > _MOST_BATCHES or (len(taken) > 1 and time.monotonic() > end):
            break
    return taken[:-1]
