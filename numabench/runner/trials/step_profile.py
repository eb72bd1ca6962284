"""Profiling a few more steps after a trial's last turn, to see what they wait for."""

import numpy as np

from numabench.runner.trials.instance import LiveInstance, run_steps
from numabench.store.records import StepProfile
from numabench.worker.messages import Inspected, Message, StartProfile, StopProfile

_PROFILE_S = 0.5
_FEWEST_STEPS, _MOST_STEPS = 3, 50
"""The bounds on the steps of one turn."""
_MOST_TURNS = 8


def profile_steps(instances: list[LiveInstance]) -> None:
    """Give each instance its profile, unless it runs no TensorFlow op or its loop ends first."""
    if not all(map(_runs_tensorflow, instances)):
        return
    _inspect_all(instances, StartProfile())
    stepped_s = _step_until_input_is_awaited(instances)
    if any(instance.exhausted for instance in instances):
        return
    replies = _inspect_all(instances, StopProfile())
    for instance, seconds, reply in zip(instances, stepped_s, replies, strict=False):
        if not reply.error:
            instance.profile = StepProfile(seconds, **reply.result)


def _step_until_input_is_awaited(instances: list[LiveInstance]) -> list[float]:
    """Each instance's time in its steps, or nothing if they never waited as its turns did.

    A pipeline fills its buffer while the profiler starts. Steps that live off that buffer would
    show no stage to be slow.
    """
    step_s = max(instance.step_s for instance in instances)
    steps = min(max(round(_PROFILE_S / step_s), _FEWEST_STEPS), _MOST_STEPS)
    usual_waits_s = [steps * one.step_s * one.wait_share * one.waits_for_input for one in instances]
    stepped_s, waited_s = np.zeros((2, len(instances)))
    for _ in range(_MOST_TURNS):
        turns = run_steps(instances, steps)
        stepped_s += [times.sum() for times, _ in turns]
        waited_s += [reply.waited_ns / 1e9 for _, reply in turns]
        if waited_s.sum() >= sum(usual_waits_s) / 2 or any(one.exhausted for one in instances):
            return list(map(float, stepped_s))
    return []


def _runs_tensorflow(instance: LiveInstance) -> bool:
    state = instance.effect and instance.effect.tensorflow
    return bool(state and state.ran_ops) and not instance.whole and not instance.exhausted


def _inspect_all(instances: list[LiveInstance], order: Message) -> list[Inspected]:
    for instance in instances:
        instance.process.send(order)
    return [instance.process.receive(Inspected) for instance in instances]
