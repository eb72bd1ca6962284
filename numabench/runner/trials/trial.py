"""A live trial: the instances of one variant, which start, take turns and end together."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from numabench.errors import abridged, counted
from numabench.machine.kernel.private_network import PrivateNetwork
from numabench.plan.records import Planned
from numabench.runner.gpus import telemetry, usage_checks
from numabench.runner.gpus.telemetry import GpuMeter
from numabench.runner.processes.failures import (
    HangError,
    InspectionError,
    OutOfTimeError,
    TrialError,
)
from numabench.runner.processes.rank_failures import blame_rank
from numabench.runner.processes.trial_process import Reply
from numabench.runner.trials import backlog, steady_state
from numabench.runner.trials.input_replay import replay_input
from numabench.runner.trials.instance import LiveInstance, run_steps
from numabench.runner.trials.kinds import IndependentInstances, StepCounts, TrialKind, back_to_back
from numabench.runner.trials.requests import ArrivingRequests, Traffic
from numabench.runner.trials.step_profile import profile_steps
from numabench.scenario.placeholders import placeholders_in
from numabench.scenario.settings import Scope, Settings
from numabench.secrets import SECRETS
from numabench.store.records import GraphFacts, Span, Trial, Work
from numabench.store.steps import Seconds
from numabench.worker.files.used_files import UsedFiles
from numabench.worker.messages import (
    Answer,
    Answered,
    CaptureGraph,
    CountWork,
    Inspected,
    Message,
    Profile,
)
from numabench.workloads.capabilities import Can

_PROFILE_S, _MOST_PROFILED_STEPS = 0.15, 10


class LiveTrial:
    def __init__(
        self,
        variant: Planned,
        instances: list[LiveInstance],
        alone: bool,
        meters: Sequence[GpuMeter] = (),
        network: PrivateNetwork | None = None,
    ) -> None:
        self.variant = variant
        self.instances = instances
        self.drained_from = 0
        """The first turn after those that filled a cache, or were fed by a full buffer."""
        self.steady_from = 0
        self.settled = True
        self.meters = meters
        self.traffic: Traffic | None = None
        self.has_kept_up = False
        """Whether an earlier trial has shown that its input pipeline keeps up with its steps."""
        self._network = network
        self._ranks = [instance.process for instance in instances[: variant.ranks]]
        """The processes that take each step together. Independent instances have only the first."""
        for rank in self._ranks:
            rank.other_ranks = [other for other in self._ranks if other is not rank]
        self._alone = alone
        self._cpu_use = 0.0
        self._spans: list[Span] = []
        self._graph: GraphFacts | None = None
        self.work: Work | str | None = None
        self._op_ms: dict[str, float] | None = None
        self._busy_at_first_s: float | None = None
        self._backlog_s = 0.0

    @contextmanager
    def awake(self, doing: str, *, then_pause: bool = True) -> Iterator[None]:
        began = time.monotonic()
        self.resume()
        yield
        if then_pause:
            self.pause()
        self._spans.append(Span(doing, began, time.monotonic()))

    @property
    def exhausted(self) -> bool:
        return any(instance.exhausted for instance in self.instances)

    @property
    def step_s(self) -> float:
        return max(instance.step_s for instance in self.instances)

    @property
    def turns(self) -> int:
        return len(self.instances[0].counted)

    @property
    def steps(self) -> int:
        return min(instance.steps for instance in self.instances)

    @property
    def steady_s(self) -> float:
        return min(instance.measured_s(self.steady_from) for instance in self.instances)

    @property
    def cpu_s(self) -> float:
        return sum(instance.sampler.cpu_s for instance in self.instances)

    @property
    def has_replied(self) -> bool:
        return all(instance.process.has_replied for instance in self.instances)

    def await_ready(self, limit_s: float) -> None:
        with telemetry.watching_memory(self.meters, self._pids):
            for instance in self.instances:
                instance.await_ready(limit_s)
        for instance in self.instances:
            is_opaque = instance.whole or bool(self.variant.settings.server and not instance.effect)
            usage_checks.confirm_use(self.variant.gpus, instance.effect, whole=is_opaque)
        self.pause()

    def _pids(self) -> list[int]:
        return [process.pid for one in self.instances for process in one.process.processes()]

    def pause(self) -> None:
        for instance in self.instances:
            instance.process.pause()

    def resume(self) -> None:
        for instance in self.instances:
            instance.process.resume()

    @cached_property
    def kind(self) -> TrialKind:
        if self.traffic:
            return ArrivingRequests(self.instances, self.traffic)
        return back_to_back(self.instances, sync=self.variant.settings.sync)

    def take_turn(self, counts: StepCounts) -> None:
        self.kind.take_turn(counts)
        for meter in self.meters:
            meter.after_turn()

    @property
    def may_wait_for_input(self) -> bool:
        return not self.has_kept_up and any(one.ready.has_pipeline for one in self.instances)

    @property
    def is_filling_cache(self) -> bool:
        return any(instance.is_filling_cache for instance in self.instances)

    @property
    def has_own_step(self) -> bool:
        """Whether the user's code decides when a step is over, as a function or a script does."""
        first = self.instances[0]
        settings = self.variant.settings
        return first.ready.has_own_step or not (settings.model or settings.server or first.whole)

    def watch_after_first_step(self) -> None:
        with self.awake("watch"):
            self._busy_at_first_s = backlog.usual_busy_s(self.instances)
        for instance in self.instances:
            instance.after_rest(self._spans[-1].end_s - self._spans[-1].start_s)

    def watch_after_last_step(self) -> None:
        """Look for a backlog, unless a pipeline that is behind would go on to fill its buffer."""
        is_behind = any(instance.waits_for_input for instance in self.instances)
        if self._busy_at_first_s is not None and not is_behind and not self.exhausted:
            with self.awake("watch"):
                self._backlog_s = backlog.backlog_s(self.instances, self._busy_at_first_s)

    def may_be_living_off_buffer(self) -> bool:
        looks = (instance.may_be_living_off_buffer() for instance in self.instances)
        return self.may_wait_for_input and any(looks)

    def find_steady_state(self) -> None:
        if any(one.ready.has_pipeline for one in self.instances):
            self.drained_from = max(
                instance.drained_from() or instance.first_epoch_turns for instance in self.instances
            )
        warming = (
            steady_state.steady_from(one.medians[self.drained_from :]) for one in self.instances
        )
        self.steady_from = self.drained_from + max(warming)

    def read_back(self) -> None:
        """Read back what took effect. No turn is under way."""
        if not self.turns:
            steps = counted(1 + sum(map(len, self.instances[0].warmup)), "step")
            raise TrialError(
                f"its loop ended after {steps}, which warming up used; give it more steps"
            )
        self._cpu_use = self.cpu_s / max(instance.running_s for instance in self.instances)
        with self.awake("probe"):
            for instance in self.instances:
                instance.read_back()
        for meter in self.meters:
            meter.read_memory(self._pids())

    def used_files(self) -> UsedFiles:
        return UsedFiles(one.process.used_files_log() or b"" for one in self.instances)

    def read_answers(self) -> None:
        if self.variant.settings.can(Can.SHOW_ANSWER):
            with self.awake("answer"):
                for instance in self.instances:
                    instance.process.send(Answer())
                for instance in self.instances:
                    instance.process.receive(Answered, self.step_s)

    def _ask_ranks(
        self,
        orders: Sequence[Message],
        reply_type: type[Reply],
        watch: Callable[[], None] | None = None,
    ) -> Reply:
        """The first rank's reply. All get an order, since it may take steps to carry one out."""
        for rank, order in zip(self._ranks, orders, strict=True):
            rank.send(order)
        replies = [rank.receive(reply_type, self.step_s, watch) for rank in self._ranks]
        return replies[0]

    def profile_steps(self) -> None:
        """Profile a few steps, if the trial waits for its ranks or for its input."""
        waits_for_input = any(instance.waits_for_input for instance in self.instances)
        if self.variant.settings.sync or (self.may_wait_for_input and waits_for_input):
            with self.awake("profile"):
                profile_steps(self.instances)

    def replay_input(self, *, is_first: bool) -> None:
        """Time steps that are fed from memory. This comes last, since it ends the pipeline.

        If the trial dies of that, its turns still count.
        """
        waits = any(one.waits_for_input for one in self.instances)
        is_fed = waits or any(one.ready.has_pipeline and one.wait_share for one in self.instances)
        is_in_first_epoch = any(one.is_in_first_epoch for one in self.instances)
        if is_fed and not (is_in_first_epoch or self.exhausted or self.traffic):
            with suppress(TrialError, OutOfTimeError), self.awake("replay"):
                replay_input(self.instances, self.steady_s, tests_gil=is_first and waits)
            self.pause()

    def load_cards(self) -> None:
        """Keep the cards busy for long enough that the driver's averages are of this trial."""
        if self.exhausted:
            return
        with self.awake("telemetry"), telemetry.sampling(self.meters) as samples:
            steps = math.ceil(telemetry.STRETCH_S / self.step_s)
            stretches = [times for times, _ in run_steps(self.instances, steps)]
        if all(map(len, stretches)):
            steps_per_s = sum(len(times) / float(times.sum()) for times in stretches)
            for meter, own in zip(self.meters, samples, strict=True):
                meter.load = telemetry.load_of(own, steps_per_s, whole=self.instances[0].whole)

    def inspect(
        self, order: Message, watch: Callable[[], None] | None = None, doing: str = "graph"
    ) -> Any:
        # Only the first rank's graph is kept.
        of_others = replace(order, paths=[]) if isinstance(order, CaptureGraph) else order
        with self.awake(doing):
            orders = [order, *[of_others] * (len(self._ranks) - 1)]
            reply = self._ask_ranks(orders, Inspected, watch)
        if reply.error:
            raise InspectionError(reply.error)
        return reply.result

    def capture_graph(self, files: list[Path], *, weights: bool = False) -> GraphFacts | None:
        paths, xla = [str(file.resolve()) for file in files], self.variant.settings.xla != "off"
        facts = self.inspect(CaptureGraph(paths, xla, weights))
        self._graph = facts and TypeAdapter(GraphFacts).validate_python(facts)
        return self._graph

    def count_work(self) -> None:
        try:
            flop, read_bytes, types, looked_up_bytes = self.inspect(CountWork(), doing="count")
            self.work = Work(flop, read_bytes, tuple(types), looked_up_bytes)
        except InspectionError as error:
            self.work = str(error)

    def time_ops(self) -> None:
        """Profile its first instance, while any others that are no ranks stand idle."""
        steps = min(math.ceil(_PROFILE_S / self.step_s), _MOST_PROFILED_STEPS)
        total_ms: dict[str, float] = defaultdict(float)
        for _, op, ms in self.inspect(Profile(steps), doing="ops"):
            total_ms[op] += ms
        self._op_ms = dict(total_ms)

    def record(self, store: Callable[[Seconds], int], began: float) -> Trial:
        """The trial's record. `began` is when its group began, on the monotonic clock."""
        first, start = self.instances[0], self.steady_from
        warmup_times = [*first.warmup, *first.aside[:start], *first.counted[:start]]
        startups = [instance.startup() for instance in self.instances] if self._alone else []
        ready = first.ready
        step_settings = Settings.names_in(Scope.STEP) if ready.has_own_step else ()
        # A parent that an earlier group started has imported nothing for this one.
        spans = [span for span in (*first.start_spans(), *self._spans) if span.start_s >= began]
        return Trial(
            variant=self.variant.name,
            instances=[instance.series(store) for instance in self.instances],
            startup=max(startups, key=lambda startup: startup.total_s, default=None),
            warmup_s=float(sum(map(np.sum, warmup_times))),
            steady_from=start,
            settled=self.settled,
            retraced=any(one.traced_s[-1] > one.traced_s[start] for one in self.instances),
            cpu_use=self._cpu_use,
            items=ready.items,
            unit="steps" if self._counts_steps else ready.unit,
            unused=(*ready.unused, *step_settings),
            note="; ".join(filter(None, [ready.note, self._note_on_saving()])) or None,
            whole=first.whole,
            backlog_s=self._backlog_s,
            cpus_in_step=self._cpus_in_step(),
            first_epoch=first.first_epoch(),
            files_listed=first.process.used_files_log() is not None,
            graph=self._graph,
            work=self.work,
            op_ms=self._op_ms,
            gpus=tuple(meter.record() for meter in self.meters),
            spans=tuple(
                Span(doing, round(start - began, 4), round(end - began, 4))
                for doing, start, end in spans
            ),
        )

    @property
    def _counts_steps(self) -> bool:
        """Whether nothing tells how many items are in a step."""
        settings, ready = self.variant.settings, self.instances[0].ready
        takes_batch = "batch" not in ready.unused
        if settings.command:
            takes_batch = any("batch" in placeholders_in(word) for word in settings.command)
        return (
            not takes_batch
            and not settings.server
            and settings.batch == self.variant.base_batch == 1
        )

    def _note_on_saving(self) -> str | None:
        paths = {path for one in self.instances for path in one.process.journal.saved_to()}
        if not paths:
            return None
        names = abridged(sorted({SECRETS.hide(Path(path).name) for path in paths}), 3)
        return (
            f"kept from changing {names}: what a trial saved there was thrown away, and only what "
            "it saves under {trial_dir} is kept"
        )

    def _cpus_in_step(self) -> float:
        if isinstance(self.kind, IndependentInstances):  # They also take steps that are not timed.
            return self._cpu_use / len(self.instances)
        return self.cpu_s / sum(instance.stepping_s for instance in self.instances)

    def cause_of(self, error: TrialError) -> TrialError:
        """The error of whichever process caused this one. Ask before closing the trial."""
        if self.variant.settings.sync:
            return blame_rank(self._ranks, error)
        if (
            isinstance(error, HangError)
            and self.variant.settings.command
            and len(self.instances) > 1
        ):
            return TrialError(f"{error}\nIf its instances wait for each other, set 'sync: true'.")
        return error

    def close(self) -> None:
        for instance in self.instances:
            instance.process.close()
        if self._network:
            self._network.close()
