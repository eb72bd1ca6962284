"""Serving requests that arrive on a schedule, whether or not earlier ones have finished.

The schedule is known in advance, so no thread has to send the requests, and a backlog takes no
memory. The requests' clock stands still between turns, so that all turns form one unbroken stream.
"""

from __future__ import annotations

import time
from bisect import bisect_left
from collections import deque
from collections.abc import Callable
from random import Random

from numabench.worker import readback
from numabench.worker.messages import RequestsServed, ServeRequests, StepsDone

Step = Callable[[], object]
_TIMINGS_OF_EACH_SIZE = 3


class Arrivals:
    """One instance's arrival times: every n-th request of a Poisson process that all share."""

    def __init__(self) -> None:
        self.seed: str | None = None
        self._random = Random()

    def next_gap_ns(self, order: ServeRequests) -> int:
        gaps = order.instances
        if order.seed != self.seed:
            self.seed, self._random, gaps = order.seed, Random(order.seed), order.instance + 1
        return round(1e9 * sum(self._random.expovariate(order.rate_per_s) for _ in range(gaps)))


class Server:
    def __init__(self, steps: dict[int, Step]) -> None:
        """`steps` has a step for each prepared number of requests, from the smallest up."""
        self._sizes, self._steps = list(steps), list(steps.values())
        self._arrivals = Arrivals()
        self._upcoming: deque[int] = deque()
        """The arrivals of as many requests as a step can take, on the requests' clock."""
        self._last_arrival_ns = self._clock_ns = self._served = 0

    def time_sizes(self) -> StepsDone:
        repeats = range(_TIMINGS_OF_EACH_SIZE)
        timings = [sorted(_timed(step) for _ in repeats) for step in self._steps]
        return StepsDone([times[_TIMINGS_OF_EACH_SIZE // 2] for times in timings])  # The medians.

    def serve(self, order: ServeRequests) -> RequestsServed:
        if order.seed != self._arrivals.seed:
            self._upcoming.clear()
            self._last_arrival_ns = self._clock_ns
        aside_ns = [_timed(self._steps[0]) for _ in range(order.aside)]
        reply = RequestsServed(aside_ns, [], [], [], [], 0, 0)
        clock, cpu_clock, upcoming = time.perf_counter_ns, time.thread_time_ns, self._upcoming
        turn_began_ns, wait_ns = self._clock_ns, round(1e9 * order.wait_s)
        reply.generator_cpu_ns, zero_ns = -cpu_clock(), clock() - self._clock_ns
        while self._served < order.total or not reply.sizes:
            self._schedule(order)
            due_ns = max(self._clock_ns, min(upcoming[0] + wait_ns, upcoming[-1]))
            while (now_ns := clock() - zero_ns) < due_ns:
                time.sleep((due_ns - now_ns) / 1e9)
            arrivals = []
            while upcoming and upcoming[0] <= now_ns:
                arrivals.append(upcoming.popleft())
            step = self._steps[bisect_left(self._sizes, len(arrivals))]

            reply.generator_cpu_ns += cpu_clock()
            began_ns = clock() - zero_ns
            step()
            self._clock_ns = clock() - zero_ns
            reply.generator_cpu_ns -= cpu_clock()

            self._served += len(arrivals)
            reply.times_ns.append(self._clock_ns - began_ns)
            reply.sizes.append(len(arrivals))
            reply.delays_ns.append(began_ns - due_ns)
            reply.latencies_ns += [self._clock_ns - arrival for arrival in arrivals]
        reply.generator_cpu_ns += cpu_clock()
        reply.clock_ns, reply.traced_s = self._clock_ns - turn_began_ns, readback.traced_s()
        return reply

    def _schedule(self, order: ServeRequests) -> None:
        while len(self._upcoming) < self._sizes[-1]:
            self._last_arrival_ns += self._arrivals.next_gap_ns(order)
            self._upcoming.append(self._last_arrival_ns)


def _timed(step: Step) -> int:
    began_ns = time.perf_counter_ns()
    step()
    return time.perf_counter_ns() - began_ns
