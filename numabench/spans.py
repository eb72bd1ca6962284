"""The length of spans of time that may overlap."""

import math
from collections.abc import Iterable


def covered_s(spans: Iterable[tuple[float, float]]) -> float:
    """The total time that is covered by at least one of these spans."""
    total, reached = 0.0, -math.inf
    for start, end in sorted(spans):
        total += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total
