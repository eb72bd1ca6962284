"""Posting requests on a schedule, whether or not earlier ones have been answered."""

from __future__ import annotations

import heapq
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import cycle
from statistics import fmean
from typing import NamedTuple

from numabench.worker.messages import RequestsServed, ServeRequests, StepsDone
from numabench.worker.serving.client import Post, Response
from numabench.worker.serving.requests import Arrivals

_MOST_CONNECTIONS = 256
_PROBE_S, _PROBE_REQUESTS = 0.15, 3
"""How long each number of connections is tried, and the fewest requests on each connection."""
_GAIN = 1.15
"""The least gain from doubling the connections. With less, the server counts as saturated."""
_SHORTEST_STEP_NS = 1000


class _Done(NamedTuple):
    due_ns: int
    sent_ns: int
    answered_ns: int
    error: str | None


class Load:
    """The load on a server. It answers the same orders as `worker.serving.requests.Server`."""

    def __init__(
        self, send: Callable[[Post], Response], posts: Sequence[Post], timeout_s: float
    ) -> None:
        self._send, self._posts = send, cycle(posts)
        self._timeout_ns = round(1e9 * timeout_s)
        self._threads = ThreadPoolExecutor(_MOST_CONNECTIONS)
        self._arrivals = Arrivals()
        self._posted: deque[Future[_Done]] = deque()
        """The requests that have been posted, and not yet reported."""
        self._running_ahead: Future[None] | None = None
        self._is_wanted_back = threading.Event()
        self._reported = self._due_ns = self._reported_until_ns = 0
        self._upcoming_ns: int | None = None
        self._lanes_free_ns = [0]
        """When each of the requests that the server works on side by side was answered."""

    def step(self) -> Response:
        return self._send(next(self._posts))

    def time_sizes(self) -> StepsDone:
        """Time one request alone, and find out how many the server works on side by side."""
        rates = [self._closed_loop(1)]
        while 2 ** len(rates) <= _MOST_CONNECTIONS:
            rates.append(self._closed_loop(2 ** len(rates)))
            if rates[-1] < _GAIN * rates[-2]:
                break
        self._lanes_free_ns = [0] * max(1, round(max(rates) / rates[0]))
        return StepsDone([round(1e9 / rates[0])])

    def _closed_loop(self, connections: int) -> float:
        """The good replies in a second, if each connection waits for one before it posts again."""

        def keep_posting(_: int) -> float:
            errors: list[str | None] = []
            while len(errors) < _PROBE_REQUESTS or time.perf_counter() < began + _PROBE_S:
                errors.append(self.step().error)
            return max(errors.count(None), 1) / (time.perf_counter() - began)

        began = time.perf_counter()
        return connections * fmean(self._threads.map(keep_posting, range(connections)))

    def serve(self, order: ServeRequests) -> RequestsServed:
        cpu_ns = time.process_time_ns()
        self._stop_running_ahead()
        if order.seed != self._arrivals.seed:  # A new stream begins with an empty queue.
            self.drain()
        aside_ns = [self._timed_step() for _ in range(order.aside)]
        if not self._posted and (not order.runs_on or not self._due_ns):
            self._due_ns = self._reported_until_ns = time.perf_counter_ns()
            self._upcoming_ns = None
        count = max(1, order.total - self._reported)
        self._post(order, count - len(self._posted))
        if order.runs_on:  # The stream has no gap while this turn ends and the next is ordered.
            self._running_ahead = self._threads.submit(self._post, order, 2 * count)
        reply = self._report([self._posted.popleft().result() for _ in range(count)])
        reply.aside_ns, reply.generator_cpu_ns = aside_ns, time.process_time_ns() - cpu_ns
        return reply

    def _timed_step(self) -> int:
        began_ns = time.perf_counter_ns()
        self.step()
        return time.perf_counter_ns() - began_ns

    def _stop_running_ahead(self) -> None:
        self._is_wanted_back.set()
        if self._running_ahead:
            self._running_ahead.result()
        self._is_wanted_back.clear()

    def drain(self) -> None:
        """Forget the requests that were posted ahead, and wait for those that the server has."""
        self._stop_running_ahead()
        under_way = [request for request in self._posted if not request.cancel()]
        for request in under_way:
            request.result()
        self._posted.clear()
        self._due_ns = 0

    def _post(self, order: ServeRequests, count: int) -> None:
        for _ in range(count):
            due_ns = self._upcoming_ns or self._due_ns + self._arrivals.next_gap_ns(order)
            self._upcoming_ns = due_ns
            if self._is_wanted_back.wait(max(0, due_ns - time.perf_counter_ns()) / 1e9):
                return
            self._due_ns, self._upcoming_ns = due_ns, None
            self._posted.append(self._threads.submit(self._request, due_ns, next(self._posts)))

    def _request(self, due_ns: int, post: Post) -> _Done:
        sent_ns = time.perf_counter_ns()
        is_too_late = sent_ns - due_ns > self._timeout_ns
        error = "no reply (every connection was in use)" if is_too_late else self._send(post).error
        return _Done(due_ns, sent_ns, time.perf_counter_ns(), error)

    def _report(self, requests: list[_Done]) -> RequestsServed:
        """The report of some finished requests. One that failed counts as having timed out."""
        self._reported += len(requests)
        errors = [one.error for one in requests if one.error]
        since_ns = self._reported_until_ns
        self._reported_until_ns = max(since_ns, *(one.answered_ns for one in requests))
        return RequestsServed(
            aside_ns=[],
            times_ns=list(self._steps_ns(requests)),
            sizes=[1] * len(requests),
            delays_ns=[one.sent_ns - one.due_ns for one in requests],
            latencies_ns=[
                max(one.answered_ns - one.due_ns, self._timeout_ns if one.error else 0)
                for one in requests
            ],
            clock_ns=self._reported_until_ns - since_ns,
            generator_cpu_ns=0,
            lanes=len(self._lanes_free_ns),
            failed=len(errors),
            error=next(iter(errors), None),
        )

    def _steps_ns(self, requests: list[_Done]) -> Iterator[int]:
        """Each request's time in the server, less its wait for a lane to come free."""
        for one in requests:
            free_ns = heapq.heappushpop(self._lanes_free_ns, one.answered_ns)
            yield max(one.answered_ns - max(one.sent_ns, free_ns), _SHORTEST_STEP_NS)
