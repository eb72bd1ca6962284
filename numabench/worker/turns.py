"""Taking turns, as a trial sees it."""

from __future__ import annotations

import resource
import sys
import time
from collections.abc import Callable
from itertools import repeat
from typing import Any

from numabench.worker import readback
from numabench.worker.messages import Channel, Message


class Turns:
    """The caller runs as many steps as `next` says, appending each one's time to `times_ns`."""

    def __init__(self, channel: Channel, effect: Callable[[], Message | None]) -> None:
        self.times_ns: list[int] = []
        self.waited_ns = 0
        self.untimed_trace_s = 0.0
        self.inspect: Callable[[Message], Message] = lambda order: {"result": None}
        self._channel = channel
        self._effect = effect
        self._owes_reply = False
        self._spinning = False

    def ready(self, **facts: Any) -> None:
        now = {"at": time.monotonic(), "traced_s": readback.traced_s()}
        self._channel.send(event="ready", effect=self._effect(), **(now | facts))

    def serve(self, step: Callable[[], object]) -> None:
        clock, record = time.perf_counter_ns, self.times_ns.append
        while True:
            for _ in repeat(None, self.next()):
                began = clock()
                step()
                record(clock() - began)

    def next(self) -> int:
        """Report the turn that is over, and wait for more steps to run."""
        while True:
            self.report(last=False)
            if self._spinning and not self._channel.waiting():
                return 1
            order = self._channel.receive()
            if order["do"] == "probe":
                children_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
                self._channel.send(event="probe", effect=self._effect(), children_kib=children_kib)
                continue
            if order["do"] == "inspect":
                self._channel.send(event="inspect", **self.inspect(order))
                continue
            self._owes_reply, self._spinning = True, order["spin"]
            if order["steps"]:
                return int(order["steps"])

    def report(self, last: bool) -> None:
        """`last` says that the workload has no more steps to give."""
        if self._owes_reply or last:
            sys.stdout.flush()
            self._channel.send(
                event="turn",
                times_ns=self.times_ns if self._owes_reply else [],
                waited_ns=self.waited_ns,
                traced_s=readback.traced_s() - self.untimed_trace_s,
                last=last,
            )
        self._owes_reply = False
        self.times_ns.clear()
        self.waited_ns = 0
