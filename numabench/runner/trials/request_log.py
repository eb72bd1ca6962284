"""The requests that one instance has served, turn by turn."""

import numpy as np

from numabench.queueing.replay import Service, prepared_times
from numabench.scenario.values.requests import Batching
from numabench.secrets import SECRETS
from numabench.store.records import Requests
from numabench.store.steps import Seconds
from numabench.worker.messages import RequestsServed


def as_seconds(times_ns: list[int]) -> Seconds:
    return (np.maximum(np.array(times_ns, np.float64), 1) / 1e9).astype(np.float32)


class RequestLog:
    def __init__(self, batching: Batching, prepared_s: list[float], behind_server: bool) -> None:
        self._behind_server = behind_server
        self._batching = batching
        self._prepared_s = prepared_s
        self._sizes: list[Seconds] = []
        self.delays: list[Seconds] = []
        self.clock_s: list[float] = []
        self.latencies: list[Seconds] = []
        self._offered_per_s: list[float] = []
        self._generator_cpu_s = 0.0
        self._lanes, self._failed = 1, 0
        self._error: str | None = None

    def add_turn(self, reply: RequestsServed, offered_per_s: float) -> None:
        self._sizes.append(np.array(reply.sizes, np.float32))
        self.delays.append(as_seconds(reply.delays_ns))
        self.clock_s.append(max(reply.clock_ns, 1) / 1e9)
        self.latencies.append(as_seconds(reply.latencies_ns))
        self._offered_per_s.append(offered_per_s)
        self._generator_cpu_s += reply.generator_cpu_ns / 1e9
        self._lanes, self._failed = reply.lanes, self._failed + reply.failed
        self._error = self._error or (reply.error and SECRETS.hide(reply.error))

    def median_slowdown(self, reply: RequestsServed) -> float:
        """A turn's median step over the usual one of its size, so merging does not affect it."""
        usual_s = prepared_times(self._batching, self._prepared_s, reply.sizes)
        return float(np.median(as_seconds(reply.times_ns) / usual_s))

    def service(self, counted: list[Seconds]) -> Service:
        """How long steps take so far. Before the first turn, only back-to-back times are known."""
        if not counted:
            return Service.measured(self._batching, self._prepared_s, self._prepared_s[:1], [1])
        times, sizes = np.concatenate(counted), np.concatenate(self._sizes)
        if not self._behind_server:  # A late client does not keep a server busy.
            times = times + np.concatenate(self.delays)
        return Service.measured(self._batching, self._prepared_s, times, sizes, self._lanes)

    def stored_values(self) -> list[Seconds]:
        return [*self._sizes, *self.delays, *self.latencies]

    def record(self) -> Requests:
        served = [len(latencies) for latencies in self.latencies]
        return Requests(
            self._offered_per_s,
            served,
            self.clock_s,
            self._prepared_s,
            self._generator_cpu_s,
            self._lanes,
            self._failed,
            self._error,
        )
