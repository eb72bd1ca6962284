"""Finding the work that a step hands to another thread or process, and does not wait for.

An idle thread pool that spins, or a prefetcher that tops up its buffer, also computes after a step.
Those take no longer after the last step than after the first. A backlog grows with the steps.
"""

import math
import time

from numabench.readback.procfs import Activity
from numabench.runner.trials.instance import LiveInstance

_LOOK_S = 0.05
"""The time between looks."""
_IDLE_CPU_S = 0.01
"""An instance rests if it uses less CPU time than this between two looks, as a slow poll does."""
_LONGEST_USUAL_S = 2
"""How long a process may stay busy before it is taken never to rest, as if a thread polled."""
_LEAST_BACKLOG_S = 0.5
"""The shortest backlog that counts. OpenMP's threads spin for 0.2 s by default."""
_BACKLOG_SHARE = 0.05
"""The least backlog, as a share of the trial's time. Less changes its figure by less."""


def usual_busy_s(instances: list[LiveInstance]) -> float | None:
    """How long the trial computes after its first step, or `None` if it never rests."""
    return _seconds_until_idle(instances, _LONGEST_USUAL_S)


def backlog_s(instances: list[LiveInstance], usual_s: float) -> float:
    """How long the trial was watched after its last step without coming to rest, or else 0."""
    ran_s = max(instance.running_s for instance in instances)
    limit_s = max(_LEAST_BACKLOG_S, 2 * usual_s, _BACKLOG_SHARE * ran_s)
    return limit_s if _seconds_until_idle(instances, limit_s) is None else 0


def _seconds_until_idle(instances: list[LiveInstance], limit_s: float) -> float | None:
    """The time is counted in looks, so a stall of the whole machine is not taken for work."""
    for look in range(math.ceil(limit_s / _LOOK_S)):
        before = [instance.sampler.activity() for instance in instances]
        time.sleep(_LOOK_S)
        if all(map(_has_rested, before, (instance.sampler.activity() for instance in instances))):
            return look * _LOOK_S
    return None


def _has_rested(before: Activity, after: Activity) -> bool:
    """A thread that never slept has work, even if other programs kept it from the CPUs."""
    return abs(after.cpu_s - before.cpu_s) < _IDLE_CPU_S and not before.running & after.running
