"""What is measured of one instance of a trial, turn by turn."""

import time
from collections.abc import Callable
from functools import cached_property

import numpy as np
from pydantic import TypeAdapter

from numabench.readback import procfs
from numabench.runner.processes.failures import TooSlowError
from numabench.runner.processes.sampling import Sampler
from numabench.runner.processes.trial_process import Reply, TrialProcess
from numabench.runner.trials import steady_state
from numabench.runner.trials.request_log import RequestLog, as_seconds
from numabench.store.records import Effect, FirstEpoch, Replay, Series, Span, Startup, StepProfile
from numabench.store.steps import Seconds
from numabench.worker.messages import (
    Exited,
    Message,
    ReadBack,
    ReadBackDone,
    Ready,
    RequestsServed,
    RunSteps,
    Started,
    StepsDone,
)

_EFFECT: TypeAdapter[Effect | None] = TypeAdapter(Effect | None)
_LARGEST_BUFFER = 1000
"""The most batches that a pipeline is taken to hold."""
_DRAINING = 10
_DRAINING_SHARE, _FIRST_EPOCH_SHARE = 1 / 8, 1 / 3
"""The most of a variant's budget that a trial spends on draining, and on a first epoch."""


class LiveInstance:
    def __init__(self, process: TrialProcess, is_command: bool) -> None:
        self.process = process
        self.ready = Ready(at=0, first_step_s=0)
        self.exhausted = False
        """Whether the script's loop has ended."""
        self.warmup: list[Seconds] = []
        self.aside: list[Seconds] = []
        self.counted: list[Seconds] = []
        self.seconds: list[float] = []
        self.medians: list[float] = []
        self.traced_s: list[float] = []
        self.requests: RequestLog | None = None
        self.sampler = Sampler(process, is_command)
        self._is_command = is_command
        self._waited_s: list[float] = []
        self._epochs: list[int] = []
        """The epoch that a script's loop was in at the end of each turn."""
        self.effect: Effect | None = None
        self.running_s = 0.0
        self.profile: StepProfile | None = None
        self.replay: Replay | None = None
        self._rested_s = 0.0
        self._asked, self._asked_at = 0, 0.0

    @property
    def whole(self) -> bool:
        return self.ready.whole

    @property
    def _started(self) -> Started:
        assert self.process.started
        return self.process.started

    @property
    def start_s(self) -> float:
        """The time from the fork to the end of the first step."""
        return self.ready.at - self._started.at

    @property
    def restart_s(self) -> float:
        """What starting a later trial will take. That one is forked with TensorFlow imported."""
        imported_here = self.ready.forkable and not self.process.parent.preloads
        return self.ready.first_step_s if imported_here else self.start_s

    def await_ready(self, limit_s: float) -> None:
        def watch() -> None:
            if self._is_command:
                self.sampler.read_all(passing=True)
            waited_s = time.monotonic() - self._started.at if self.process.started else 0
            # One that sits idle has hung, which is for the timeout to say.
            if waited_s > limit_s and procfs.read_cpu_s(self.process.processes()) > waited_s / 2:
                raise TooSlowError(f"it was still at work on its first step after {waited_s:.0f} s")

        self.ready = self.process.receive(Ready, watch=watch)
        self.process.timeouts = self.process.timeouts.tightened(self.start_s + self.step_s)
        self.effect = _EFFECT.validate_python(self.ready.effect)
        self.sampler.start()
        if self._is_command and not self.whole:  # It may end before it can be probed.
            self.sampler.read_all(passing=False)

    def after_rest(self, rested_s: float) -> None:
        """Note a time awake without stepping, which let buffers fill and is no step's cost."""
        self._rested_s += rested_s
        self.sampler.start()

    @property
    def step_s(self) -> float:
        """The latest estimate of a step's time, for sizing the next turn."""
        if self.seconds:
            recent = max(len(self.seconds) // 2, self.first_epoch_turns)
            return sum(self.seconds[recent:]) / sum(map(len, self.counted[recent:]))
        return float(self.warmup[-1].mean() if self.warmup else self.ready.first_step_s)

    def order(self, steps: int, *, keep_running: bool = False) -> None:
        self._asked = steps
        if not self.exhausted:
            self.ask(RunSteps(steps, keep_running))

    def ask(self, order: Message) -> None:
        self._asked_at = time.monotonic()
        self.process.send(order)

    def reply(self, reply_type: type[Reply], expected_s: float) -> Reply:
        """Wait for a reply, and count the time since `ask` as time in which the instance ran."""
        watch = self.sampler.read_memory if self.whole else None
        reply = self.process.receive(reply_type, expected_s, watch)
        self.running_s += time.monotonic() - self._asked_at
        return reply

    def collect(self) -> tuple[Seconds, StepsDone]:
        if self.exhausted:
            return np.empty(0, np.float32), StepsDone([])
        # The timeout is for one step; those before it in the turn are progress.
        expected_s = max(self._asked - 1, 0) * (self.step_s if self.warmup else 0)
        reply = self.reply(StepsDone, expected_s)
        if reply.last:
            self.exhausted = True
            self.process.receive(Exited)
        return as_seconds(reply.times_ns), reply

    def add_turn(self, aside: Seconds, counted: Seconds, reply: StepsDone) -> None:
        self.aside.append(aside)
        self.counted.append(counted)
        self.seconds.append(float(counted.sum(dtype=np.float64)))
        self.medians.append(float(np.median(counted)))
        self.traced_s.append(reply.traced_s)
        self._epochs.append(reply.epoch)
        share = len(counted) / len(reply.times_ns)
        self._waited_s.append(reply.waited_ns / 1e9 * share)
        if not self.exhausted:
            self.sampler.after_turn()

    def drained_from(self) -> int | None:
        """The first turn that its pipeline's buffer did not help, if the pipeline is behind."""
        steps, start = list(map(len, self.counted)), self.first_epoch_turns
        waits_s, steps_s = (np.divide(times, steps) for times in (self._waited_s, self.seconds))
        drained = steady_state.drained_from(waits_s[start:].tolist(), steps_s[start:].tolist())
        return None if drained is None else start + drained

    @cached_property
    def _fills_cache(self) -> bool:
        """Whether a script's first epoch is unlike the others, since it fills a `cache()`."""
        options = self.effect and self.effect.tensorflow and self.effect.tensorflow.data
        return bool(options and options.get("cache") is True and self.ready.epoch == 1)

    @property
    def first_epoch_turns(self) -> int:
        """The turns that held steps which filled a cache, if any others have followed."""
        turns = self._epochs.count(1) + 1
        return turns if self._fills_cache and turns < len(self._epochs) else 0

    @property
    def is_in_first_epoch(self) -> bool:
        """Whether all its turns so far have filled a `cache()`."""
        return self._fills_cache and not self.first_epoch_turns

    @property
    def is_filling_cache(self) -> bool:
        """Whether to wait on for the first epoch, which must not take most of the time."""
        timeouts = self.process.timeouts
        has_time = self.running_s < min(_FIRST_EPOCH_SHARE * timeouts.share_s, timeouts.timeout_s)
        return self.is_in_first_epoch and has_time

    def first_epoch(self) -> FirstEpoch | None:
        """The epoch that filled a cache, unless the script has no other to set it apart from."""
        turns = self._epochs.count(1)
        if not self._fills_cache or not turns or (self.exhausted and not self.first_epoch_turns):
            return None
        step_s = sum(self.seconds[:turns]) / sum(map(len, self.counted[:turns]))
        return FirstEpoch(step_s, finished=bool(self.first_epoch_turns))

    def may_be_living_off_buffer(self) -> bool:
        """Whether its steps may still be fed by batches that were buffered while it started.

        A pipeline that is a tenth too slow takes ten times that head start to use it up.
        """
        if self.drained_from() is not None:
            return False
        head_start_s = self.ready.first_step_s + self._rested_s
        draining_s = min(_DRAINING * head_start_s, _DRAINING_SHARE * self.process.timeouts.share_s)
        enough_s = max(self.start_s, draining_s)
        has_begun_to_wait = steady_state.is_waiting(self._waited_s[-1], self.seconds[-1])
        has_outlasted = self.running_s > enough_s or self.steps > _LARGEST_BUFFER
        return not has_outlasted or (has_begun_to_wait and self.running_s < 2 * enough_s)

    @property
    def wait_share(self) -> float:
        turns = slice(self.first_epoch_turns, None)
        return min(1, sum(self._waited_s[turns]) / (sum(self.seconds[turns]) or 1))

    @property
    def waits_for_input(self) -> bool:
        return steady_state.is_waiting(self.wait_share, 1)

    @property
    def steps(self) -> int:
        return sum(map(len, self.counted[self.first_epoch_turns :]))

    @property
    def stepping_s(self) -> float:
        """The time of all its steps after the first, whether or not they count."""
        return float(sum(times.sum() for times in (*self.warmup, *self.aside, *self.counted)))

    def add_served(self, reply: RequestsServed, offered_per_s: float) -> None:
        assert self.requests
        self.requests.add_turn(reply, offered_per_s)
        steps = StepsDone(reply.times_ns, traced_s=reply.traced_s)
        self.add_turn(as_seconds(reply.aside_ns), as_seconds(reply.times_ns), steps)
        self.medians[-1] = self.requests.median_slowdown(reply)

    def measured_s(self, first_turn: int) -> float:
        """The measured time from a turn on. With requests, it includes waiting for them."""
        return sum((self.requests.clock_s if self.requests else self.seconds)[first_turn:])

    def read_back(self) -> None:
        if self.exhausted:
            return
        self.process.send(ReadBack())
        reply = self.process.receive(ReadBackDone)
        self.effect = _EFFECT.validate_python(reply.effect)
        if self.whole:
            self.sampler.peak_mib = max(self.sampler.peak_mib, reply.children_kib / 1024)

    def read_from_outside(self) -> None:
        if not self.exhausted:
            self.sampler.read_all(passing=self.whole)
            self.sampler.read_cpu()

    def startup(self) -> Startup:
        started, ready = self._started, self.ready
        launch_s = started.parent_ready_at - self.process.parent.launched_at
        import_s = 0 if self._is_command else launch_s - started.parent_queued_s
        first_s, trace_s = ready.first_step_s, ready.traced_s
        return Startup(
            import_s=import_s,
            build_s=max(0, self.start_s - max(first_s, trace_s)),
            trace_s=trace_s,
            compile_s=0 if self.whole else max(0, first_s - trace_s - self.step_s),
            total_s=import_s + self.start_s,
        )

    def start_spans(self) -> list[Span]:
        """The spans of its start on the monotonic clock, laid out from their known lengths."""
        started, startup = self._started, self.startup()
        imported = Span("import", self.process.parent.launched_at, started.parent_ready_at)
        traced_at = min(started.at + startup.build_s + startup.trace_s, self.ready.at)
        edges = [started.at, started.at + startup.build_s, traced_at, self.ready.at]
        edges += [self.ready.answered_at] if self.ready.answered_at else []
        return [imported, *map(Span, ("build", "trace", "compile", "answer"), edges, edges[1:])]

    def series(self, store: Callable[[Seconds], int]) -> Series:
        turns = [part for pair in zip(self.aside, self.counted, strict=True) for part in pair]
        of_requests = self.requests.stored_values() if self.requests else []
        return Series(
            offset=store(np.concatenate([*self.warmup, *turns, *of_requests])),
            warmup_steps=sum(map(len, self.warmup)),
            aside=[len(times) for times in self.aside],
            steps=[len(times) for times in self.counted],
            seconds=self.seconds,
            waited_s=self._waited_s,
            rss_mib=self.sampler.rss_mib,
            peak_rss_mib=self.sampler.peak_mib,
            steady_rss_mib=self.sampler.footprint.resident_mib,
            shared_mib=self.sampler.footprint.shared_mib,
            placement=self.sampler.placement,
            effect=self.effect,
            requests=self.requests.record() if self.requests else None,
            profile=self.profile,
            replay=self.replay,
        )


def run_steps(instances: list[LiveInstance], steps: int) -> list[tuple[Seconds, StepsDone]]:
    """Have the instances take this many steps side by side, which no turn counts."""
    for instance in instances:
        instance.order(steps)
    return [instance.collect() for instance in instances]
