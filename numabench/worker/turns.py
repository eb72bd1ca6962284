"""Taking turns, as a trial sees it."""

from __future__ import annotations

import resource
import sys
import time
from collections.abc import Callable
from itertools import repeat

from numabench.worker import readback
from numabench.worker.messages import (
    Channel,
    Fields,
    Inspected,
    Message,
    ReadBack,
    ReadBackDone,
    Ready,
    RunSteps,
    StepsDone,
)


class Turns:
    """The caller runs as many steps as `next` says, appending each one's time to `times_ns`."""

    def __init__(self, channel: Channel, effect: Callable[[], Fields | None]) -> None:
        self.times_ns: list[int] = []
        self.waited_ns = 0
        self.untimed_trace_s = 0.0
        self.reply_to: Callable[[Message], Message] = lambda order: Inspected()
        self._channel = channel
        self._effect = effect
        self._owes_reply = False
        self._spinning = False

    def announce(self, ready: Ready) -> None:
        ready.traced_s, ready.effect = readback.traced_s(), self._effect()
        self._channel.send(ready)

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
            if isinstance(order, RunSteps):
                self._owes_reply, self._spinning = True, order.keep_running
                if order.count:
                    return order.count
            elif isinstance(order, ReadBack):
                children_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
                self._channel.send(ReadBackDone(self._effect(), children_kib))
            else:
                self._channel.send(self.reply_to(order))

    def report(self, last: bool) -> None:
        if self._owes_reply or last:
            sys.stdout.flush()
            times_ns = self.times_ns if self._owes_reply else []
            traced_s = readback.traced_s() - self.untimed_trace_s
            self._channel.send(StepsDone(times_ns, self.waited_ns, traced_s, last))
        self._owes_reply = False
        self.times_ns.clear()
        self.waited_ns = 0
