"""Finding the work that a step hands to another thread or process, and does not wait for.

An idle thread pool that spins, or a prefetcher that tops up its buffer, also computes after a step.
Those take no longer after the last step than after the first. A backlog grows with the steps.
"""

import time

from numabench.runner.trials.instance import LiveInstance

_LOOK_S = 0.05
"""The time between looks."""
_IDLE_CPU_S = 0.005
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
    began = time.monotonic()
    while (waited_s := time.monotonic() - began) < limit_s:
        before_s = [instance.sampler.total_cpu_s() for instance in instances]
        time.sleep(_LOOK_S)
        after_s = [instance.sampler.total_cpu_s() for instance in instances]
        if all(abs(now - then) < _IDLE_CPU_S for then, now in zip(before_s, after_s, strict=True)):
            return waited_s
    return None
