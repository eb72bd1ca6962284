"""A live trial: the instances of one variant, which start, take turns and end together."""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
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
from numabench.store.records import GraphFacts, Output, Span, Trial
from numabench.store.run import Seconds
from numabench.worker.messages import Message

MOST_STEPS_IN_TURN = 5000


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
        self._alone = alone
        self._running_s = 0.0
        self._spans: list[Span] = []
        self._graph: GraphFacts | None = None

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
    def steady_s(self) -> float:
        return min(sum(instance.seconds[self.steady_from :]) for instance in self.instances)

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

    def warm_up(self, least_s: float, least_steps: int) -> None:
        """Run ever longer stretches, until there is a fair idea of how long a step takes."""
        count, done, spent_s = 1, 0, 0.0
        while (spent_s < least_s or done < least_steps) and not self.exhausted:
            replies = self._ask([count] * len(self.instances))
            for instance, (times, _) in zip(self.instances, replies, strict=True):
                instance.warmup += [times] if len(times) else []
            done, spent_s = done + count, spent_s + count * self.step_s
            wanted = max(least_steps - done, math.ceil((least_s - spent_s) / self.step_s))
            count = max(1, min(4 * count, wanted, MOST_STEPS_IN_TURN))

    def turn(self, counts: Callable[[float], tuple[int, int]]) -> None:
        """`counts` gives, for a step time, how many steps to set aside and how many to count."""
        asides, steps = zip(*(counts(instance.step_s) for instance in self.instances), strict=True)
        if len(self.instances) == 1:
            [(times, reply)] = self._ask([asides[0] + steps[0]])
            turns = [(times[: asides[0]], times[asides[0] :], reply)]
        else:
            # Each keeps stepping between orders, so no step counts unless all are running.
            lead_ins = self._ask(list(asides), spin=any(asides))
            replies = self._ask(list(steps), spin=True)
            turns = [(lead[0], *reply) for lead, reply in zip(lead_ins, replies, strict=True)]
            ran_out = self.exhausted
            self._ask([0] * len(self.instances))
            if ran_out:
                return
        if len(turns[0][1]):
            for instance, turn in zip(self.instances, turns, strict=True):
                instance.add_turn(*turn)
        for meter in self.meters:
            meter.after_turn()

    def _ask(self, counts: list[int], *, spin: bool = False) -> list[tuple[Seconds, Message]]:
        began = time.monotonic()
        for instance, count in zip(self.instances, counts, strict=True):
            instance.order(count, spin=spin)
        replies = [instance.collect() for instance in self.instances]
        self._running_s += time.monotonic() - began
        return replies

    def find_steady_state(self) -> None:
        self.steady_from = max(steady_state.steady_from(one.medians) for one in self.instances)

    def probe(self) -> None:
        """Read back what took effect. No turn is under way."""
        if not self.turns:
            steps = 1 + sum(map(len, self.instances[0].warmup))
            raise TrialError(
                f"its loop ended after {steps} steps, which warming up used; give it more steps"
            )
        with self.awake("probe"):
            for instance in self.instances:
                instance.probe()
        for meter in self.meters:
            meter.read_memory(self._pids())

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

    def inspect(self, what: str, watch: Callable[[], None] | None = None, **options: object) -> Any:
        with self.awake(what):
            reply = self.instances[0].inspect(what, watch, **options)
        if "error" in reply:
            raise InspectionError(reply["error"])
        return reply["result"]

    def capture_graph(self, files: list[Path], *, weights: bool = False) -> GraphFacts | None:
        paths, xla = [str(file.resolve()) for file in files], self.variant.settings.xla != "off"
        facts = self.inspect("graph", paths=paths, xla=xla, weights=weights)
        self._graph = facts and TypeAdapter(GraphFacts).validate_python(facts)
        return self._graph

    def record(self, store: Callable[[Seconds], int], began: float) -> Trial:
        """`began` is when its group did, on the monotonic clock."""
        first, start = self.instances[0], self.steady_from
        warmup_times = [*first.warmup, *first.aside[:start], *first.counted[:start]]
        startups = [instance.startup() for instance in self.instances] if self._alone else []
        facts = {key: first.ready[key] for key in ("items", "unit", "note") if key in first.ready}
        answer = first.ready.get("answer")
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
            cpu_use=self.cpu_s / self._running_s,
            unused=tuple(first.ready.get("unused", ())),
            whole=first.whole,
            answer=answer and {name: Output(**fields) for name, fields in answer.items()},
            graph=self._graph,
            gpus=tuple(meter.record() for meter in self.meters),
            spans=tuple(
                Span(doing, round(start - began, 4), round(end - began, 4))
                for doing, start, end in spans
            ),
            **facts,
        )

    def close(self) -> None:
        for instance in self.instances:
            instance.process.close()
