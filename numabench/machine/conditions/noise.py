"""What else happened on the machine while trials took their turns."""

import os
import time
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Self

from numabench.machine.ids import Ids
from numabench.machine.kernel.cgroup import Cgroup
from numabench.machine.kernel.files import ROOT, read_counters, read_int, read_text

_TICK_S = 1 / os.sysconf("SC_CLK_TCK")
_CLOCKS_READ = 16


@dataclass(frozen=True)
class Noise:
    """The machine's counters. The difference of two readings is what happened between them."""

    wall_s: float = 0
    busy_s: float = 0
    """CPU time that anyone spent on the allowed CPUs."""
    own_s: float = 0
    """The part of `busy_s` that the runner and its trials spent."""
    steal_s: float = 0
    periods: float = 0
    throttled_periods: float = 0
    swapped_pages: float = 0
    migrated_pages: float = 0
    compaction_stalls: float = 0

    def __add__(self, other: Self) -> Self:
        return type(self)(*(a + b for a, b in zip(astuple(self), astuple(other), strict=True)))

    def __sub__(self, other: Self) -> Self:
        return type(self)(*(a - b for a, b in zip(astuple(self), astuple(other), strict=True)))

    @property
    def other_load(self) -> float:
        """How many CPUs other programs kept busy."""
        return max(0, self.busy_s - self.own_s) / self.wall_s if self.wall_s else 0

    def with_own(self, cpu_s: float) -> Self:
        return replace(self, own_s=self.own_s + cpu_s)


def read_noise(cpus: Ids, root: Path = ROOT) -> Noise:
    names = {f"cpu{cpu}" for cpu in cpus}
    busy = steal = 0
    for line in (read_text(root / "proc/stat") or "").splitlines():
        name, _, rest = line.partition(" ")
        if name in names:
            user, nice, system, _, _, _, _, stolen, *_ = map(int, rest.split())
            busy += user + nice + system
            steal += stolen
    throttled, periods = Cgroup(root).throttled_periods()
    vmstat = read_counters(root / "proc/vmstat")
    return Noise(
        wall_s=time.monotonic(),
        busy_s=busy * _TICK_S,
        own_s=time.process_time(),
        steal_s=steal * _TICK_S,
        periods=periods,
        throttled_periods=throttled,
        swapped_pages=vmstat.get("pswpin", 0) + vmstat.get("pswpout", 0),
        migrated_pages=vmstat.get("numa_pages_migrated", 0),
        compaction_stalls=vmstat.get("compact_stall", 0),
    )


def read_clock_mhz(cpus: Ids, root: Path = ROOT) -> float | None:
    """The highest clock among a spread of these CPUs, which is that of a busy one."""
    sample = sorted(cpus)[:: max(1, len(cpus) // _CLOCKS_READ)]
    files = (root / f"sys/devices/system/cpu/cpu{cpu}/cpufreq/scaling_cur_freq" for cpu in sample)
    return max((khz / 1000 for khz in map(read_int, files) if khz), default=None)


def read_oom_kills(root: Path = ROOT) -> int:
    return read_counters(root / "proc/vmstat").get("oom_kill", 0)
