"""Profiling a few more steps after a trial's last turn, to see what they wait for."""

from numabench.runner.trials.instance import LiveInstance
from numabench.store.records import StepProfile
from numabench.worker.messages import Inspected, Message, StartProfile, StopProfile

_PROFILE_S = 0.5
_FEWEST_STEPS, _MOST_STEPS = 3, 50


def profile_steps(instances: list[LiveInstance]) -> None:
    """Give each instance its profile, unless it runs no TensorFlow op or its loop ends first."""
    if not all(map(_runs_tensorflow, instances)):
        return
    _inspect_all(instances, StartProfile())
    step_s = max(instance.step_s for instance in instances)
    for instance in instances:
        instance.order(min(max(round(_PROFILE_S / step_s), _FEWEST_STEPS), _MOST_STEPS))
    times = [instance.collect()[0] for instance in instances]
    if any(instance.exhausted for instance in instances):
        return
    replies = _inspect_all(instances, StopProfile())
    for instance, steps, reply in zip(instances, times, replies, strict=True):
        if not reply.error:
            instance.profile = StepProfile(float(steps.sum()), **reply.result)


def _runs_tensorflow(instance: LiveInstance) -> bool:
    state = instance.effect and instance.effect.tensorflow
    return bool(state and state.ran_ops) and not instance.whole and not instance.exhausted


def _inspect_all(instances: list[LiveInstance], order: Message) -> list[Inspected]:
    for instance in instances:
        instance.process.send(order)
    return [instance.process.receive(Inspected) for instance in instances]
