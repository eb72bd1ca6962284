"""Timing a trial's steps once more with their batches replayed from memory.

That shows what its input costs, both in waiting and in the CPU time that a pipeline takes away.
"""

import math

from numabench.runner.trials import backlog
from numabench.runner.trials.instance import LiveInstance, run_steps
from numabench.runner.trials.kinds import MOST_STEPS_IN_TURN
from numabench.runner.trials.steady_state import is_waiting
from numabench.store.records import Replay
from numabench.worker.messages import Inspected, ReplayInput

_SHORTEST_S, _LONGEST_S = 0.3, 3
_LEAD_IN_S = 0.1
_TAKING_STEPS = 2
"""A loop takes the batches to replay in its next step, or in the one after if an epoch ends."""
_LONGEST_FETCH_S = 0.005
"""A batch comes from memory sooner than this, even on a busy machine."""


def replay_input(instances: list[LiveInstance], measured_s: float, *, tests_gil: bool) -> None:
    """Give each instance its `Replay`, unless one cannot replay or its loop ends first.

    It runs for half as long as the steps that it is compared with, which took `measured_s`. A
    replay that runs beside a working pipeline, or still waits for one, is dropped: it would make
    the input look free.
    """
    replay_s = min(max(measured_s / 2, _SHORTEST_S), _LONGEST_S)
    computing_s = max(one.step_s * (1 - one.wait_share) for one in instances)
    for instance in instances:
        instance.process.send(ReplayInput(_steps_in(replay_s, computing_s), tests_gil))
    replies = [instance.process.receive(Inspected, instance.step_s) for instance in instances]
    if any(reply.error for reply in replies):
        return
    _take_turn(instances, _TAKING_STEPS)
    if backlog.usual_busy_s(instances) is None:  # A loader's workers first fill its buffer.
        return
    lead_in = _take_turn(instances, _steps_in(_LEAD_IN_S, computing_s))
    if not lead_in:
        return
    turn = _take_turn(instances, _steps_in(replay_s, max(step_s for step_s, _ in lead_in)))
    if turn and not any(_still_waits(*times) for times in turn):
        for instance, (step_s, _), reply in zip(instances, turn, replies, strict=True):
            instance.replay = Replay(step_s, holds_gil=reply.result)


def _still_waits(step_s: float, waited_s: float) -> bool:
    return waited_s > _LONGEST_FETCH_S and is_waiting(waited_s, step_s)


def _steps_in(seconds: float, step_s: float) -> int:
    return math.ceil(seconds / max(step_s, seconds / MOST_STEPS_IN_TURN))


def _take_turn(instances: list[LiveInstance], steps: int) -> list[tuple[float, float]]:
    """Each instance's mean step and its mean wait for input, or nothing if a loop has ended."""
    turns = run_steps(instances, steps)
    if any(instance.exhausted for instance in instances):
        return []
    return [(float(times.mean()), reply.waited_ns / 1e9 / len(times)) for times, reply in turns]
