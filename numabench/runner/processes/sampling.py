"""The memory, CPU time and placement of one instance, sampled from outside at quiet moments."""

import math
from dataclasses import replace

import psutil

from numabench.readback import procfs
from numabench.readback.confinement import ThreadWatch
from numabench.readback.procfs import MIB, Activity, Footprint
from numabench.runner.processes.trial_process import TrialProcess
from numabench.store.records import Placement


class Sampler:
    def __init__(self, process: TrialProcess, is_command: bool) -> None:
        self.footprint = Footprint()
        self.peak_mib = 0.0
        self.rss_mib: list[float] = []
        self.cpu_s = 0.0
        """The CPU time since `start`."""
        self._worker = process
        self._is_command = is_command
        # For a command, the trial's own process only waits for it.
        self._workload = slice(1 if is_command else 0, None)
        self._processes: list[psutil.Process] = []
        self._cpu_at_start_s = 0.0
        self._placement: Placement | None = None
        self._watch = ThreadWatch([])

    @property
    def placement(self) -> Placement | None:
        return self._placement and replace(self._placement, confinement=self._watch.confinement())

    def start(self) -> None:
        self._processes = self._worker.processes()
        self._cpu_at_start_s = procfs.read_cpu_s(self._processes)

    def watch_threads(self) -> ThreadWatch:
        """Begin a watch, whose finding becomes part of `placement`."""
        self._watch = ThreadWatch(self._processes[self._workload])
        return self._watch

    def needs_more_steps(self) -> bool:
        """Whether the warm-up should go on for the watch. A script may have no steps to spare."""
        return not self._is_command and self._watch.needs_more_steps()

    def after_turn(self) -> None:
        """Read only what is cheap, and only of the processes that are already known."""
        workload = self._processes[self._workload]
        sizes_mib = list(procfs.each(workload, lambda process: process.memory_info().rss / MIB))
        self.rss_mib.append(round(sum(sizes_mib), 1))
        self.peak_mib = max([self.peak_mib, *sizes_mib])
        self.read_cpu()

    def read_cpu(self) -> None:
        self.cpu_s = max(self.cpu_s, procfs.read_cpu_s(self._processes) - self._cpu_at_start_s)

    def activity(self) -> Activity:
        return procfs.read_activity(self._processes)

    def read_memory(self, *, passing: bool = True) -> None:
        """Read the footprint. If the processes are starting or soon gone, keep the largest."""
        self._processes = self._worker.processes()
        footprint = procfs.read_footprint(self._processes[self._workload])
        self.peak_mib = max(self.peak_mib, footprint.peak_mib)
        if footprint.resident_mib > (self.footprint.resident_mib if passing else 0):
            self.footprint = footprint

    def read_all(self, *, passing: bool) -> None:
        self.read_memory(passing=passing)
        placement = procfs.read_placement(self._processes[self._workload])
        if placement and not (passing and _size(placement) < _size(self._placement)):
            self._placement = placement


def _size(placement: Placement | None) -> float:
    return sum(placement.anonymous_mib.values()) if placement else -math.inf
