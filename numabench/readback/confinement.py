"""Finding the CPUs that an instance's threads are bound to while they work.

oneTBB narrows a thread's affinity as it joins an arena and restores it as it leaves, so nothing
of that shows between steps. The CPU that a thread last ran on would show it, but so would a
scheduler that merely chose to keep some threads together.
"""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from statistics import median_low

import psutil

from numabench.machine.ids import Ids
from numabench.readback import procfs
from numabench.readback.background import repeating
from numabench.store.records import Confinement

_FEWEST_SAMPLES = 8
_SAMPLES_IF_SUSPECT = 24
"""On a busy machine, a thread may be caught between two tasks in each of the fewest samples."""
_SHORTEST_PAUSE_S = 0.002
"""The least time between samples, which fits twice the fewest into the shortest warm-up."""
_BUSY_S = 0.025
"""The runnable time below which a workload is idle for half of even the shortest warm-up."""
_PAUSE_SHARE = 0.1
"""A pause is this share of the time so far, so that a long warm-up is disturbed less often."""


class ThreadWatch:
    """Samples of the running threads of one instance. Make it before the steps begin."""

    def __init__(self, processes: list[psutil.Process]) -> None:
        self._processes = processes
        masks = procfs.read_affinities(processes).values()
        self._cpus: Ids = frozenset().union(*masks)
        self._may_be_crowded = len(masks) > 1 and len(self._cpus) > 1
        self._runnable_at_start_s = procfs.read_runnable_s(processes)
        self._samples, self._watched_s = 0, 0.0
        self._narrowed: list[tuple[dict[int, Ids], float]] = []
        """The running threads' masks in each sample in which any was narrow, and its weight."""

    def sample(self, stands_for_s: float) -> None:
        if len(self._cpus) < 2:
            return
        self._samples += 1
        self._watched_s += stands_for_s
        masks = procfs.read_affinities(self._processes)
        if all(mask == self._cpus for mask in masks.values()):
            return  # This is the usual case, and states cost far more to read than masks.
        running = {thread: mask for thread, mask in masks.items() if procfs.is_running(thread)}
        if any(mask < self._cpus for mask in running.values()):
            self._narrowed.append((running, stands_for_s))

    def needs_more_steps(self) -> bool:
        """Whether several threads have been at work, and too few samples were taken of them."""
        if not self._may_be_crowded:
            return False
        if frozenset() < frozenset().union(*self._masks_in_tasks().values()) < self._cpus:
            return self._samples < _SAMPLES_IF_SUSPECT
        is_busy = procfs.read_runnable_s(self._processes) - self._runnable_at_start_s > _BUSY_S
        return is_busy and self._samples < _FEWEST_SAMPLES

    def _masks_in_tasks(self) -> dict[int, Ids]:
        """The narrow mask of each thread that was seen to run with one."""
        samples = (masks.items() for masks, _ in self._narrowed)
        return {thread: mask for masks in samples for thread, mask in masks if mask < self._cpus}

    def confinement(self) -> Confinement | None:
        """The CPUs that the running threads were confined to for most of the time, if any."""
        # A thread that is caught between two tasks counts with the mask that it has in them.
        in_tasks = self._masks_in_tasks()
        confined_s: dict[Ids, float] = defaultdict(float)
        counts: dict[Ids, list[int]] = defaultdict(list)
        for masks, seconds in self._narrowed:
            cpus: Ids = frozenset().union(*(in_tasks.get(one, masks[one]) for one in masks))
            confined_s[cpus] += seconds
            counts[cpus].append(len(masks))
        for cpus in counts if self._samples >= _FEWEST_SAMPLES else ():
            if cpus < self._cpus and confined_s[cpus] > self._watched_s / 2:
                return Confinement(cpus, median_low(counts[cpus]))
        return None


@contextmanager
def sampling(watches: list[ThreadWatch]) -> Iterator[None]:
    """Sample in the background. That takes CPU time, so it is only for steps that do not count."""
    began, pause_s = time.monotonic(), _SHORTEST_PAUSE_S

    def sample() -> None:
        nonlocal pause_s
        for watch in watches:
            watch.sample(pause_s)
        pause_s = max(_SHORTEST_PAUSE_S, _PAUSE_SHARE * (time.monotonic() - began))

    with repeating(sample, lambda: pause_s):
        yield
