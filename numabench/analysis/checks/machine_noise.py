"""Warnings about the machine. Each is given only if it touched this run, and names the fix."""

from collections.abc import Iterator, Sequence

from numabench.machine.conditions.noise import Noise
from numabench.machine.identity.host import Host
from numabench.plan.records import Notice

_THROTTLED_SHARE = 0.02
_STEAL_SHARE = 0.02
_OTHER_SHARE = 0.1
_OTHER_CPUS = 1
_PAGES = 2560
_STALLS_PER_S = 1
_CLOCK_SPREAD = 1.1
# The kernel counts CPU time in ticks, so over a shorter stretch the shares mean little.
_LEAST_WALL_S = 1


def noise_warnings(host: Host, noise: Noise, clocks: Sequence[float]) -> Iterator[Notice]:
    yield from _counters(host, noise)
    yield from _clock(host, clocks)


def _counters(host: Host, noise: Noise) -> Iterator[Notice]:
    if noise.wall_s < _LEAST_WALL_S:
        return
    cpus, tuning = len(host.topology.allowed_cpus), host.tuning
    if noise.periods and (share := noise.throttled_periods / noise.periods) > _THROTTLED_SHARE:
        yield Notice(
            "throttled",
            None,
            f"the CPU quota stalled the trials in {share:.0%} of its periods; raise it, or give "
            "the job whole CPUs instead: docker run --cpuset-cpus=LIST",
        )
    if (share := noise.steal_s / (noise.wall_s * cpus)) > _STEAL_SHARE:
        yield Notice(
            "steal",
            None,
            f"the hypervisor took {share:.0%} of the CPU time; watch the 'st' column of "
            "'vmstat 1', and move to dedicated CPUs if it stays up",
        )
    if noise.other_load > min(_OTHER_CPUS, _OTHER_SHARE * cpus):
        yield Notice(
            "other-load",
            None,
            f"other programs kept {noise.other_load:.1f} of the {cpus} CPUs busy, which hurts "
            "variants with many threads most; find them with: ps -eo pcpu,pid,comm --sort=-pcpu",
        )
    if noise.swapped_pages > _PAGES:
        yield Notice(
            "swapping",
            None,
            f"{noise.swapped_pages:,.0f} pages were swapped during the turns; free some memory, or "
            "run: sudo swapoff -a",
        )
    if tuning.numa_balancing and noise.migrated_pages > _PAGES:
        yield Notice(
            "numa-balancing",
            None,
            f"the kernel moved {noise.migrated_pages:,.0f} pages between nodes during the "
            "turns; set 'memory', or run: sudo sysctl kernel.numa_balancing=0",
        )
    if tuning.huge_pages != "never" and noise.compaction_stalls > _STALLS_PER_S * noise.wall_s:
        yield Notice(
            "huge-pages",
            None,
            f"allocations stalled {noise.compaction_stalls:,.0f} times to make huge pages; "
            "run: echo defer | sudo tee /sys/kernel/mm/transparent_hugepage/defrag",
        )


def _clock(host: Host, clocks: Sequence[float]) -> Iterator[Notice]:
    ordered = sorted(clocks)
    if not ordered:
        return
    low, high = ordered[len(ordered) // 10], ordered[-1 - len(ordered) // 10]
    if high < _CLOCK_SPREAD * low:
        return
    moved = f"the CPU clock moved between {low:.0f} and {high:.0f} MHz"
    if governors := [name for name in host.tuning.governors if name != "performance"]:
        yield Notice(
            "governor",
            None,
            f"{moved} under the {governors[0]} governor; run: sudo cpupower frequency-set -g "
            "performance",
        )
    elif host.tuning.turbo:
        switch = "1 | sudo tee /sys/devices/system/cpu/intel_pstate/no_turbo"
        if "Intel" not in host.cpu:
            switch = "0 | sudo tee /sys/devices/system/cpu/cpufreq/boost"
        yield Notice(
            "turbo", None, f"{moved} with turbo on; for a steady clock, run: echo {switch}"
        )
