"""Whether real requests have shown that a limit on latency holds. See docs/method.md."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv

from numabench.queueing.capacity import OVERLOAD, LatencyLimits

CONFIDENCE = 0.9
_SETTLING_TIMES = 60
"""A test's least length in settling times. With less, simulated near misses passed too often."""
_BLOCKS = 30
"""How many blocks a test is cut into: enough for a variance, each far longer than a burst."""


@dataclass(frozen=True)
class LoadTestPlan:
    """A load test that is due, in which a winner takes requests as they really arrive."""

    variant: str
    wanted_per_s: float | None
    """The scenario's fixed rate. `None` asks for the highest one."""
    most_per_s: float
    """The highest rate that is worth trying."""
    headroom: float
    """How many times as slow the machine may get, with the limits still kept."""
    wall_s: float


def holds(latencies_s: ArrayLike, limits: LatencyLimits) -> bool:
    """Whether these latencies, in order of arrival, show that every limit holds."""
    return all(
        most_missing(latencies_s, limit_s) <= 1 - quantile for quantile, limit_s in limits.items()
    )


def cannot_hold(latencies_s: ArrayLike, planned: int, limits: LatencyLimits) -> bool:
    """Whether so many have missed that the test would fail even if no more of `planned` did."""
    latencies = np.asarray(latencies_s, float)
    rest = np.full(max(planned - len(latencies), 0), np.median(latencies))
    has_missed = latencies.max() > min(limits.values())
    return bool(has_missed and not holds(np.concatenate([latencies, rest]), limits))


def most_missing(latencies_s: ArrayLike, limit_s: float) -> float:
    """An upper bound on the share of requests that miss the limit in the long run.

    A queue's slow requests come in bursts. So the binomial bound counts a burst as one trial, and
    takes its size from the requests that got halfway to the limit, since misses may be too few.
    """
    latencies = np.asarray(latencies_s, float)
    halfway_s = min(limit_s, (float(np.median(latencies)) + limit_s) / 2)
    burst = max(_burst_size(latencies > halfway_s), _burst_size(latencies > limit_s))
    missed, trials = np.count_nonzero(latencies > limit_s) / burst, len(latencies) / burst
    return float(betaincinv(missed + 1, trials - missed, CONFIDENCE)) if missed < trials else 1


def _burst_size(is_slow: np.ndarray) -> float:
    """The mean size of a burst, from how much more blocks vary than independent requests do."""
    share, blocks = is_slow.mean(), np.array_split(is_slow, min(_BLOCKS, len(is_slow)))
    if share in (0, 1):
        return 1
    variance = np.var([block.mean() for block in blocks], ddof=1)
    return max(1, float(variance * len(is_slow) / len(blocks) / (share * (1 - share))))


def fewest_requests(limits: LatencyLimits, load: float = 0) -> float:
    """The fewest requests that can show that the limits hold, at this share of saturation.

    A queue that starts empty takes some 1 / (1 - load)² requests to reach its usual length.
    """
    if load >= OVERLOAD:
        return math.inf
    return max(math.log(1 - CONFIDENCE) / math.log(max(limits)), _SETTLING_TIMES / (1 - load) ** 2)
