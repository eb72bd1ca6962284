"""`batch: max`: finding the largest batch that completes steps, each try in a fresh process."""

import math
import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import psutil

from numabench.machine.conditions.free_resources import FreeResources, read_free_resources
from numabench.machine.topology import Topology
from numabench.plan.records import Largest, Planned
from numabench.readback.background import repeating
from numabench.readback.procfs import MIB, descendants, each
from numabench.runner.launcher import Launcher
from numabench.runner.processes.failures import GpuMemoryError, TrialError
from numabench.runner.processes.trial_process import Timeouts
from numabench.runner.trials.trial import LiveTrial
from numabench.scenario.settings import MOST_BATCH
from numabench.scratch import temporary_folder

_HOST_SHARE = 0.8
_STEPS = 3
_GROWTH = 4
_GUARD_EVERY_S = 0.005
_LIST_EVERY_S = 0.05
_FIRST_WAIT_S, _LEAST_WAIT_S, _SLOWER = 900, 120, 10 * _GROWTH


def search(completes: Callable[[int], bool], most: int = MOST_BATCH) -> int:
    """The largest batch up to `most` that completes, given that 1 does."""
    good, bad = 1, most + 1
    while bad - good > 1:
        batch = min(_GROWTH * good, most) if bad > most else (good + bad) // 2
        good, bad = (batch, bad) if completes(batch) else (good, batch)
    return good


def find_largest(
    variant: Planned, directory: Path, topology: Topology, log_progress: Callable[[str], None]
) -> Planned:
    """The variant with its batch filled in. Raises `TrialError` if not even one item completes."""
    with temporary_folder() as folder:
        launcher = Launcher(directory, Path(folder), topology)
        tries = _Tries(variant, launcher, log_progress)
        with closing(launcher.parents):
            tries.run(1)
            batch = search(tries.completes)
    return replace(_with_batch(variant, batch), largest=Largest(tries.limit, tries.peak_mib))


def _with_batch(variant: Planned, batch: int) -> Planned:
    return replace(variant, settings=variant.settings.model_copy(update={"batch": batch}))


@dataclass(frozen=True)
class Cap:
    mib: float
    words: str
    host_mib: float
    """What the host can spare, whatever was asked for."""


def cap_for(variant: Planned, free: FreeResources) -> Cap:
    free_mib = free.memory_mib
    if all(instance.memory.policy == "bind" for instance in variant.instances):
        nodes = frozenset().union(*(instance.memory.nodes for instance in variant.instances))
        free_mib = min(free_mib, sum(free.node_mib.get(node, math.inf) for node in nodes))
    host_mib, stated_mib = _HOST_SHARE * free_mib, variant.settings.memory_cap_mib
    if stated_mib and stated_mib <= host_mib:
        return Cap(stated_mib, f"the cap of {stated_mib:g} MiB", host_mib)
    return Cap(host_mib, f"the {host_mib:.0f} MiB that the host can spare", host_mib)


class _Tries:
    def __init__(
        self, variant: Planned, launcher: Launcher, log_progress: Callable[[str], None]
    ) -> None:
        self.limit = "no larger batch is allowed"
        """Why the smallest batch that failed has failed."""
        self.peak_mib = 0.0
        """The peak memory of an instance, at the largest batch that completed."""
        self._variant = variant
        self._launcher = launcher
        self._log_progress = log_progress
        self._cap = cap_for(variant, read_free_resources())
        self._wait_s: float = _FIRST_WAIT_S

    def completes(self, batch: int) -> bool:
        try:
            self.run(batch)
        except TrialError as error:
            said = "ran out of GPU memory" if isinstance(error, GpuMemoryError) else str(error)
            self.limit = f"a batch of {batch} {said.splitlines()[0]}"
            return False
        return True

    def run(self, batch: int) -> None:
        self._log_progress(f"trying a batch of {batch}")
        began, variant = time.monotonic(), _with_batch(self._variant, batch)
        limit_mib = self._cap.host_mib / len(variant.instances)
        timeouts = Timeouts(self._wait_s, math.inf)
        trial = self._launcher.start(variant, timeouts, alone=False, limit_mib=limit_mib)
        guard = _Guard(trial, self._cap.mib)
        try:
            with closing(trial), repeating(guard.look, _GUARD_EVERY_S):
                peaks_mib = self._step(trial)
        except TrialError:
            if not guard.tripped:
                raise
        finally:
            self._launcher.parents.release_private()
        if guard.tripped or sum(peaks_mib) - guard.shared_twice_mib > self._cap.mib:
            raise TrialError(f"went over {self._cap.words}")
        self.peak_mib = max(peaks_mib)
        self._wait_s = max(_LEAST_WAIT_S, _SLOWER * (time.monotonic() - began))

    def _step(self, trial: LiveTrial) -> list[float]:
        trial.await_ready(math.inf)
        first = trial.instances[0]
        if "batch" in first.ready.unused:
            raise TrialError("'batch: max' needs a function that takes 'batch'", bad_input=True)
        if not first.whole:
            self._launcher.learn_from_start(trial)
        trial.resume()
        trial.kind.warm_up(0, _STEPS)
        for instance in trial.instances:
            instance.read_back()
            instance.read_from_outside()
        return [instance.sampler.peak_mib for instance in trial.instances]


class _Guard:
    """Kills a trial's processes as soon as they hold more than the cap."""

    def __init__(self, trial: LiveTrial, cap_mib: float) -> None:
        self.tripped = False
        self.shared_twice_mib = 0.0
        """How much is counted more than once, because several instances map the same libraries."""
        self._cap_mib = cap_mib
        self._instances = len(trial.instances)
        parents = {instance.process.parent.process.pid for instance in trial.instances}
        self._parents = list(map(psutil.Process, parents))
        self._processes: list[psutil.Process] = []
        self._listed = -math.inf

    def look(self) -> None:
        if not self._processes or time.monotonic() - self._listed > _LIST_EVERY_S:
            trees = map(descendants, self._parents)
            self._processes = [process for tree in trees for process in tree]
            self._listed = time.monotonic()
        sizes = list(each(self._processes, psutil.Process.memory_info))
        shared = sorted((size.shared / MIB for size in sizes), reverse=True)
        self.shared_twice_mib = max(self.shared_twice_mib, sum(shared[1 : self._instances]))
        if sum(size.rss for size in sizes) / MIB - sum(shared[1:]) > self._cap_mib:
            self.tripped = True
            list(each(self._processes, psutil.Process.kill))
