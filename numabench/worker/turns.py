"""Taking turns, as a trial sees it."""

from __future__ import annotations

import resource
import sys
import time
from collections.abc import Callable
from itertools import repeat
from typing import Any

from numabench.worker import readback
from numabench.worker.messages import (
    Channel,
    Fields,
    Inspected,
    Message,
    ReadBack,
    ReadBackDone,
    Ready,
    ReplayInput,
    RunSteps,
    StartProfile,
    StepsDone,
    StopProfile,
)

_SLOW_FETCH_SHARE = 0.05
"""The share of time spent fetching items above which they count as input, even if numbers."""


class Turns:
    """A trial's side of the turns. Run as many steps as `next` says, and append to `times_ns`."""

    def __init__(self, channel: Channel, effect: Callable[[], Fields | None]) -> None:
        self.times_ns: list[int] = []
        self.waited_ns = 0
        """The time that a loop in `numabench.steps` has spent fetching its items."""
        self.reply_to: Callable[[Message], Message] = lambda order: Inspected()
        self.loop_has_batches: Callable[[], bool] = lambda: False
        """Whether the items of a loop in `numabench.steps` are batches, and not counts or names."""
        self.replays_items = False
        """Whether that loop is to repeat a few items, in place of fetching more."""
        self._channel = channel
        self._effect = effect
        self._owes_reply = False
        self._spinning = False
        self._epoch = 0
        self._waited_for_tf_data_ns = 0
        self._fetching_ns = self._stepping_ns = 0
        """The sums of `waited_ns` and of `times_ns` over all turns."""
        self._untimed_trace_s = 0.0
        self._traced_on_leaving_s: float | None = None
        self._profiler: Any = None

    def leave_steps(self) -> None:
        """Stop counting waits and traces until `enter_steps`, as while an epoch is validated."""
        self._add_tf_data_wait()
        self._traced_on_leaving_s = readback.traced_s()

    def begin_epoch(self) -> None:
        self._epoch += 1
        self.enter_steps()

    def enter_steps(self) -> None:
        readback.take_input_wait_ns()
        if self._traced_on_leaving_s is not None:
            self._untimed_trace_s += readback.traced_s() - self._traced_on_leaving_s
        self._traced_on_leaving_s = None

    def _add_tf_data_wait(self) -> None:
        self._waited_for_tf_data_ns += readback.take_input_wait_ns()

    def announce(self, ready: Ready) -> None:
        ready.traced_s, ready.effect = readback.traced_s(), self._effect()
        self._add_tf_data_wait()
        ready.has_pipeline |= self._waited_for_tf_data_ns > 0
        ready.epoch = self._epoch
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
                    readback.take_input_wait_ns()  # What inspections waited belongs to no turn.
                    return order.count
            elif isinstance(order, ReadBack):
                children_kib = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss
                self._channel.send(ReadBackDone(self._effect(), children_kib))
            elif isinstance(order, (StartProfile, StopProfile)):
                self._channel.send(self._profile(order))
            elif isinstance(order, ReplayInput):
                self._channel.send(self._replay(order))
            else:
                self._channel.send(self.reply_to(order))

    def _profile(self, order: Message) -> Inspected:
        from numabench.workloads.tensorflow.profiles.step_profile import StepProfiler

        try:
            if isinstance(order, StopProfile):
                return Inspected(self._profiler.stop())
            self._profiler = StepProfiler()
            return Inspected()
        except Exception as error:  # The script may be running a profile of its own.
            return Inspected(error=repr(error))

    def _replay(self, order: ReplayInput) -> Inspected:
        is_replayed, holds_gil = False, None
        if "tensorflow" in sys.modules:
            from numabench.workloads.tensorflow.pipelines import python_stages, replay

            calls = python_stages.PythonCalls()
            try:
                is_replayed = replay.start(order.epoch_steps, calls)
            except Exception as error:  # Taking batches runs the user's pipeline.
                return Inspected(error=repr(error))
            if is_replayed and order.tests_gil:
                holds_gil = calls.are_paced_by_gil()
        loop_waits = self._fetching_ns > _SLOW_FETCH_SHARE * self._stepping_ns
        self.replays_items = loop_waits or self.loop_has_batches()
        if is_replayed or self.replays_items:
            return Inspected(holds_gil)
        return Inspected(error="its steps fetch their input where it cannot be replayed")

    def report(self, last: bool) -> None:
        if self._owes_reply or last:
            sys.stdout.flush()
            times_ns = self.times_ns if self._owes_reply else []
            traced_s = readback.traced_s() - self._untimed_trace_s
            self._add_tf_data_wait()
            # A loop over a dataset shows the same wait in both.
            waited_ns = max(self.waited_ns, self._waited_for_tf_data_ns)
            self._channel.send(StepsDone(times_ns, waited_ns, traced_s, last, self._epoch))
            self._fetching_ns += self.waited_ns
            self._stepping_ns += sum(times_ns)
        self._owes_reply = False
        self.times_ns.clear()
        self.waited_ns = self._waited_for_tf_data_ns = 0
