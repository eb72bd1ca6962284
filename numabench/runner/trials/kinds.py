"""How a trial is driven, and the kinds of trial whose steps run back to back."""

import math
import time
from collections.abc import Callable
from typing import Protocol

from numabench.readback import confinement
from numabench.runner.trials.instance import LiveInstance
from numabench.store.steps import Seconds
from numabench.worker.messages import StepsDone

MOST_STEPS_IN_TURN = 5000
StepCounts = Callable[[float], tuple[int, int]]
"""A function from the time of a step to how many steps to set aside and how many to count."""


class TrialKind(Protocol):
    @property
    def pace_s(self) -> float:
        """The wall time that each further step or request adds to a turn."""

    def warm_up(self, least_s: float, least_steps: int) -> None:
        """Run until there is a fair idea of how long a step takes."""

    def take_turn(self, counts: StepCounts) -> None:
        """Run one turn, and add it to each instance."""


def back_to_back(instances: list[LiveInstance], *, sync: bool) -> TrialKind:
    """The kind for these instances, which must be ready, to show if a command is timed whole."""
    kind = InLockstep(instances) if sync or len(instances) == 1 else IndependentInstances(instances)
    return WholeCommand(kind) if instances[0].whole else kind


class _BackToBack:
    """What the kinds share whose instances run one step straight after another."""

    def __init__(self, instances: list[LiveInstance]) -> None:
        self._instances = instances

    @property
    def pace_s(self) -> float:
        return max(instance.step_s for instance in self._instances)

    def warm_up(self, least_s: float, least_steps: int) -> None:
        watches = [instance.sampler.watch_threads() for instance in self._instances]
        began = time.monotonic()
        with confinement.sampling(watches):
            self._step_for(least_s, least_steps)
            while any(instance.sampler.needs_more_steps() for instance in self._instances):
                # Threads are idle between two orders, so each order doubles the time so far.
                self._warm_up_by(math.ceil((time.monotonic() - began) / self.pace_s))

    def _step_for(self, least_s: float, least_steps: int) -> None:
        count, done, spent_s = 1, 0, 0.0
        while (spent_s < least_s or done < least_steps) and not self._ran_out:
            self._warm_up_by(count)
            step_s = self.pace_s
            done, spent_s = done + count, spent_s + count * step_s
            wanted = max(least_steps - done, math.ceil((least_s - spent_s) / step_s))
            count = max(1, min(4 * count, wanted, MOST_STEPS_IN_TURN))

    def _warm_up_by(self, steps: int) -> None:
        replies = self._run([min(steps, MOST_STEPS_IN_TURN)] * len(self._instances))
        for instance, (times, _) in zip(self._instances, replies, strict=True):
            instance.warmup += [times] if len(times) else []

    @property
    def _ran_out(self) -> bool:
        return any(instance.exhausted for instance in self._instances)

    def _run(
        self, counts: list[int], keep_running: bool = False
    ) -> list[tuple[Seconds, StepsDone]]:
        for instance, count in zip(self._instances, counts, strict=True):
            instance.order(count, keep_running=keep_running)
        return [instance.collect() for instance in self._instances]


class InLockstep(_BackToBack):
    """One process, or the ranks of one job.

    All ranks get the same number of steps and take no others, since a step that one of them took
    alone would wait for the rest for ever.
    """

    def take_turn(self, counts: StepCounts) -> None:
        aside, counted = counts(self.pace_s)
        replies = self._run([aside + counted] * len(self._instances))
        if all(len(times) > aside for times, _ in replies):
            for instance, (times, reply) in zip(self._instances, replies, strict=True):
                instance.add_turn(times[:aside], times[aside:], reply)


class IndependentInstances(_BackToBack):
    """Instances that keep stepping between orders, so no step counts unless all are running."""

    def take_turn(self, counts: StepCounts) -> None:
        asides, steps = zip(*(counts(one.step_s) for one in self._instances), strict=True)
        lead_ins = self._run(list(asides), keep_running=any(asides))
        replies = self._run(list(steps), keep_running=True)
        complete = not self._ran_out
        self._run([0] * len(self._instances))
        if complete:
            for instance, (aside, _), turn in zip(self._instances, lead_ins, replies, strict=True):
                instance.add_turn(aside, *turn)


class WholeCommand:
    """A command that is timed whole. Each step is a new process, so nothing is warmed up."""

    def __init__(self, runs: TrialKind) -> None:
        self._runs = runs
        self.take_turn = runs.take_turn

    @property
    def pace_s(self) -> float:
        return self._runs.pace_s

    def warm_up(self, least_s: float, least_steps: int) -> None:
        pass
