"""The latencies that one instance's steps would give under other arrivals."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import cycle

import numpy as np
from numpy.typing import ArrayLike, NDArray

from numabench.scenario.values.requests import Batching

Times = NDArray[np.float64]
_STEPS_FOR_A_MEDIAN = 10
_SHORTEST_SHARE = 0.1


@dataclass(frozen=True)
class Service:
    """How long steps take. Stalls and slow stretches are kept, in the order in which they came."""

    batching: Batching
    typical_s: list[float]
    """The median time for one request, for two, and so on up to the size of a batch."""
    deviations_s: Times
    """How much longer than its typical time each measured step took."""
    lanes: int = 1
    """How many requests a server works on side by side."""

    @classmethod
    def measured(
        cls,
        batching: Batching,
        prepared_s: Sequence[float],
        times_s: ArrayLike,
        sizes: ArrayLike,
        lanes: int = 1,
    ) -> "Service":
        """The service of measured steps. `prepared_s` stands in for sizes that were rare."""
        times, prepared = np.asarray(times_s, float), batching.prepared_sizes
        padded_to = np.searchsorted(prepared, np.asarray(sizes))
        slowdown = np.median(times / prepared_times(batching, prepared_s, sizes))
        medians = slowdown * np.array(prepared_s)
        for index in np.flatnonzero(np.bincount(padded_to) >= _STEPS_FOR_A_MEDIAN):
            medians[index] = np.median(times[padded_to == index])
        typical = [float(medians[bisect_left(prepared, n + 1)]) for n in range(batching.size)]
        deviations = np.maximum(times - medians[padded_to], (_SHORTEST_SHARE - 1) * medians.min())
        return cls(batching, typical, deviations, lanes)

    @property
    def saturation_per_s(self) -> float:
        """The requests a second that full batches serve back to back."""
        mean_s = self.typical_s[-1] + float(self.deviations_s.mean())
        return self.lanes * self.batching.size / mean_s

    def latencies(self, arrivals: Times) -> Times:
        if self.batching.size > 1:
            return self._ends_in_batches(arrivals.tolist()) - arrivals
        # Lindley's recursion: a request ends after all the work since the queue was last empty.
        times = self.typical_s[0] + np.resize(self.deviations_s, len(arrivals))
        # Several lanes keep a request waiting about as long as one that is as fast as them all.
        work = np.cumsum(times) / self.lanes
        began = work - times / self.lanes
        return began + np.maximum.accumulate(arrivals - began) + times - arrivals

    def _ends_in_batches(self, arrivals: list[float]) -> Times:
        size, wait_s, count = self.batching.size, self.batching.wait_s, len(arrivals)
        deviations = cycle(self.deviations_s.tolist())
        ends, sizes, first, free = [], [], 0, 0.0
        while first < count:
            limit = min(first + size, count)
            start = max(free, min(arrivals[first] + wait_s, arrivals[limit - 1]))
            merged = bisect_right(arrivals, start, first, limit) - first
            free = start + self.typical_s[merged - 1] + next(deviations)
            ends.append(free)
            sizes.append(merged)
            first += merged
        return np.repeat(ends, sizes)


def prepared_times(batching: Batching, prepared_s: Sequence[float], sizes: ArrayLike) -> Times:
    """The back-to-back time of a step of each size, for comparing steps of different sizes."""
    return np.take(prepared_s, np.searchsorted(batching.prepared_sizes, np.asarray(sizes)))


def arrivals_at_one_a_second(count: int, instances: int, seed: int) -> Times:
    """One instance's arrival times, when a Poisson process is dealt to the instances in turn."""
    return np.cumsum(np.random.default_rng(seed).gamma(instances, 1 / instances, count))
