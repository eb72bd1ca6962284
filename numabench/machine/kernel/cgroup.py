"""The limits that control groups (v1 or v2) put on this job."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from numabench.machine.kernel.files import ROOT, read_counters, read_int, read_text

# Above `memory.high` nothing is killed, but the kernel stalls the job to reclaim its pages.
# The soft limit of v1 is left out, since it acts only when the whole machine is short.
_MEMORY_LIMITS = ("memory.max", "memory.high", "memory.limit_in_bytes")


@dataclass(frozen=True)
class Quota:
    """One group's limit on CPU time, and how often the kernel has enforced it."""

    folder: Path
    cpus: float
    periods: int
    throttled_periods: int

    def since(self, earlier: "Quota") -> "Quota":
        periods = self.periods - earlier.periods
        throttled = self.throttled_periods - earlier.throttled_periods
        return replace(self, periods=periods, throttled_periods=throttled)


@dataclass(frozen=True)
class Cgroup:
    """The control groups of a process. Each figure is the tightest over it and its ancestors."""

    root: Path = ROOT
    pid: int | Literal["self"] = "self"

    def quotas(self) -> list[Quota]:
        quotas = []
        for folder in self._chain("cpu"):
            v1 = [read_text(folder / f"cpu.cfs_{name}_us") or "" for name in ("quota", "period")]
            quota, period = (read_text(folder / "cpu.max") or "").split() or v1
            if quota.isdigit():
                stat = read_counters(folder / "cpu.stat")
                counts = stat.get("nr_periods", 0), stat.get("nr_throttled", 0)
                quotas.append(Quota(folder, int(quota) / int(period), *counts))
        return quotas

    def cpu_quota(self) -> float | None:
        """How many CPUs' worth of time this job may use."""
        return min((quota.cpus for quota in self.quotas()), default=None)

    def throttled_periods(self) -> tuple[int, int]:
        """How many scheduling periods were cut short by the quota, and how many there were."""
        stats = [read_counters(folder / "cpu.stat") for folder in self._chain("cpu")]
        pairs = [(stat.get("nr_throttled", 0), stat.get("nr_periods", 0)) for stat in stats]
        return max(pairs, default=(0, 0))

    def free_memory_mib(self) -> float | None:
        """How much more memory this job may take before it is throttled or killed."""
        free = []
        for folder in self._chain("memory"):
            limits = [n for name in _MEMORY_LIMITS if (n := read_int(folder / name)) is not None]
            used = read_int(folder / "memory.current") or read_int(folder / "memory.usage_in_bytes")
            if limits:
                stat = read_counters(folder / "memory.stat")
                cache = sum(
                    stat.get(f"total_{name}", stat.get(name, 0))
                    for name in ("inactive_file", "active_file")
                )
                free.append(max(0, min(limits) - (used or 0) + cache) / 2**20)
        return min(free, default=None)

    def free_tasks(self) -> int | None:
        """How many more threads and processes may start."""
        free = [
            limit - (read_int(folder / "pids.current") or 0)
            for folder in self._chain("pids")
            if (limit := read_int(folder / "pids.max"))
        ]
        return min(free, default=None)

    def _chain(self, controller: str) -> list[Path]:
        lines = (read_text(self.root / f"proc/{self.pid}/cgroup") or "").splitlines()
        paths = {name: path for line in lines for name, path in _memberships(line)}
        hierarchy = controller if controller in paths else ""
        own = Path(paths.get(hierarchy, "/").lstrip("/"))
        if ".." in own.parts and self.pid != "self":  # It lies outside what this container sees.
            return []
        # In a container the mount starts at its own group, so the deeper folders may not exist.
        return [self.root / "sys/fs/cgroup" / hierarchy / part for part in (own, *own.parents)]


def _memberships(line: str) -> list[tuple[str, str]]:
    _, controllers, path = line.split(":", 2)
    return [(name, path) for name in controllers.split(",")]
