"""A live trial: the instances of one variant, which start, take turns and end together."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter

from numabench.plan.records import Planned
from numabench.runner.gpus import telemetry, usage_checks
from numabench.runner.gpus.telemetry import GpuMeter
from numabench.runner.processes.failures import InspectionError, TrialError
from numabench.runner.trials import steady_state
from numabench.runner.trials.instance import LiveInstance
from numabench.runner.trials.kinds import StepCounts, TrialKind, back_to_back
from numabench.runner.trials.requests import ArrivingRequests, Traffic
from numabench.scenario.settings import Scope, Settings
from numabench.store.records import GraphFacts, Output, Span, Trial
from numabench.store.steps import Seconds
from numabench.worker.messages import Answer, Answered, CaptureGraph, Message

_OUTPUTS: TypeAdapter[dict[str, Output] | None] = TypeAdapter(dict[str, Output] | None)


class LiveTrial:
    def __init__(
        self,
        variant: Planned,
        instances: list[LiveInstance],
        alone: bool,
        meters: Sequence[GpuMeter] = (),
    ) -> None:
        self.variant = variant
        self.instances = instances
        self.steady_from = 0
        self.settled = True
        self.meters = meters
        self.traffic: Traffic | None = None
        self._alone = alone
        self._cpu_use = 0.0
        self._spans: list[Span] = []
        self._graph: GraphFacts | None = None
        self._answered = Answered()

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
        return min(sum(map(len, instance.counted)) for instance in self.instances)

    @property
    def steady_s(self) -> float:
        return min(instance.measured_s(self.steady_from) for instance in self.instances)

    @property
    def cpu_s(self) -> float:
        return sum(instance.sampler.cpu_s for instance in self.instances)

    def await_ready(self, limit_s: float) -> None:
        """The limit is for a first trial; a later one has shown that it can be afforded."""
        with telemetry.watching_memory(self.meters, self._pids):
            for instance in self.instances:
                instance.await_ready(limit_s if self._alone else math.inf)
        for instance in self.instances:
            usage_checks.confirm_use(self.variant.gpus, instance.effect, whole=instance.whole)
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
        return back_to_back(self.instances)

    def take_turn(self, counts: StepCounts) -> None:
        self.kind.take_turn(counts)
        for meter in self.meters:
            meter.after_turn()

    def find_steady_state(self) -> None:
        self.steady_from = max(steady_state.steady_from(one.medians) for one in self.instances)

    def read_back(self) -> None:
        """Read back what took effect. No turn is under way."""
        if not self.turns:
            steps = 1 + sum(map(len, self.instances[0].warmup))
            raise TrialError(
                f"its loop ended after {steps} steps, which warming up used; give it more steps"
            )
        self._cpu_use = self.cpu_s / max(instance.running_s for instance in self.instances)
        with self.awake("probe"):
            for instance in self.instances:
                instance.read_back()
        for meter in self.meters:
            meter.read_memory(self._pids())

    def read_answers(self) -> None:
        if self.variant.settings.model:
            process = self.instances[0].process
            with self.awake("answer"):
                process.send(Answer())
                self._answered = process.receive(Answered, self.step_s)

    def load_cards(self) -> None:
        """Keep the cards busy for long enough that the driver's averages are of this trial."""
        if self.exhausted:
            return
        with self.awake("telemetry"), telemetry.sampling(self.meters) as samples:
            for instance in self.instances:
                instance.order(math.ceil(telemetry.STRETCH_S / instance.step_s))
            stretches = [instance.collect()[0] for instance in self.instances]
        if all(map(len, stretches)):
            steps_per_s = sum(len(times) / float(times.sum()) for times in stretches)
            for meter, own in zip(self.meters, samples, strict=True):
                meter.load = telemetry.load_of(own, steps_per_s, whole=self.instances[0].whole)

    def inspect(self, order: Message, watch: Callable[[], None] | None = None) -> Any:
        with self.awake("graph"):
            reply = self.instances[0].inspect(order, watch)
        if reply.error:
            raise InspectionError(reply.error)
        return reply.result

    def capture_graph(self, files: list[Path], *, weights: bool = False) -> GraphFacts | None:
        paths, xla = [str(file.resolve()) for file in files], self.variant.settings.xla != "off"
        facts = self.inspect(CaptureGraph(paths, xla, weights))
        self._graph = facts and TypeAdapter(GraphFacts).validate_python(facts)
        return self._graph

    def record(self, store: Callable[[Seconds], int], began: float) -> Trial:
        """`began` is when its group did, on the monotonic clock."""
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
            trend=steady_state.trend(first.medians[start:]),
            retraced=any(one.traced_s[-1] > one.traced_s[start] for one in self.instances),
            cpu_use=self._cpu_use,
            items=ready.items,
            unit=ready.unit,
            unused=(*ready.unused, *step_settings),
            note=ready.note,
            whole=first.whole,
            answer=_OUTPUTS.validate_python(self._answered.early),
            late_answer=_OUTPUTS.validate_python(self._answered.late),
            cpu_after_step_s=self._answered.cpu_after_step_s,
            graph=self._graph,
            gpus=tuple(meter.record() for meter in self.meters),
            spans=tuple(
                Span(doing, round(start - began, 4), round(end - began, 4))
                for doing, start, end in spans
            ),
        )

    def close(self) -> None:
        for instance in self.instances:
            instance.process.close()
