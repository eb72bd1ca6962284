"""Limits, counters and system settings, from the files that kernels really write."""

import pytest

from numabench.machine.conditions.free_resources import read_free_resources
from numabench.machine.conditions.noise import read_clock_mhz, read_noise
from numabench.machine.identity.host import Tuning, performance_variables, read_tuning
from numabench.machine.kernel.cgroup import Cgroup
from tests.support.machines import machine, write_files

MIB = 2**20
V2 = {
    "proc/self/cgroup": "0::/pod/job",
    "sys/fs/cgroup/pod/cpu.max": "150000 100000",
    "sys/fs/cgroup/pod/cpu.stat": "usage_usec 5\nnr_periods 40\nnr_throttled 10",
    "sys/fs/cgroup/pod/job/cpu.max": "max 100000",
    "sys/fs/cgroup/pod/job/memory.max": 1000 * MIB,
    "sys/fs/cgroup/pod/job/memory.current": 500 * MIB,
    "sys/fs/cgroup/pod/job/memory.stat": f"anon 1\ninactive_file {100 * MIB}",
    "sys/fs/cgroup/pod/pids.max": 100,
    "sys/fs/cgroup/pod/pids.current": 30,
}
V1_IN_A_CONTAINER = {
    "proc/self/cgroup": "4:cpu,cpuacct:/docker/1f\n3:memory:/docker/1f\n2:pids:/docker/1f\n0::/",
    "sys/fs/cgroup/cpu/cpu.cfs_quota_us": 150000,
    "sys/fs/cgroup/cpu/cpu.cfs_period_us": 100000,
    "sys/fs/cgroup/cpu/cpu.stat": "nr_periods 40\nnr_throttled 10\nthrottled_time 7",
    "sys/fs/cgroup/memory/memory.limit_in_bytes": 1000 * MIB,
    "sys/fs/cgroup/memory/memory.usage_in_bytes": 500 * MIB,
    "sys/fs/cgroup/memory/memory.stat": f"inactive_file 1\ntotal_inactive_file {100 * MIB}",
    "sys/fs/cgroup/pids/pids.max": 100,
    "sys/fs/cgroup/pids/pids.current": 30,
}


@pytest.mark.parametrize("files", [V2, V1_IN_A_CONTAINER], ids=["v2", "v1"])
def test_cgroup_limits(tmp_path, files):
    write_files(tmp_path, files | {"proc/meminfo": "MemAvailable:  8000000 kB"})
    assert Cgroup(tmp_path).cpu_quota() == 1.5
    assert Cgroup(tmp_path).throttled_periods() == (10, 40)
    assert (read_free_resources(tmp_path).memory_mib, read_free_resources(tmp_path).threads) == (
        600,
        70,
    )


@pytest.mark.parametrize(
    ("limits", "free_mib"),
    [
        ({"job/memory.high": 700 * MIB}, 300),
        ({"job/memory.high": 700 * MIB, "job/memory.max": "max"}, 300),
        ({"job/memory.high": 2000 * MIB}, 600),
        ({"job/memory.high": "max"}, 600),
        ({"job/memory.high": 0}, 0),
        ({"memory.high": 900 * MIB, "memory.current": 800 * MIB}, 100),
    ],
)
def test_free_memory_ends_where_the_cgroup_begins_to_reclaim(tmp_path, limits, free_mib):
    write_files(tmp_path, V2 | {f"sys/fs/cgroup/pod/{name}": n for name, n in limits.items()})
    assert read_free_resources(tmp_path).memory_mib == free_mib


def test_no_quota(tmp_path):
    write_files(tmp_path, V1_IN_A_CONTAINER | {"sys/fs/cgroup/cpu/cpu.cfs_quota_us": -1})
    assert Cgroup(tmp_path).cpu_quota() is None


def test_noise_counts_only_the_allowed_cpus(tmp_path):
    stat = "cpu  9 9 9 9 9 9 9 9 0 0\ncpu0 100 20 30 999 5 1 1 50 0 0\ncpu1 700 0 0 0 0 0 0 70 0 0"
    vmstat = "pswpin 3\npswpout 4\nnuma_pages_migrated 5\ncompact_stall 6"
    noise = read_noise(
        frozenset({0}), write_files(tmp_path, {"proc/stat": stat, "proc/vmstat": vmstat})
    )
    assert (noise.busy_s, noise.steal_s) == (1.5, 0.5)
    assert (noise.swapped_pages, noise.migrated_pages, noise.compaction_stalls) == (7, 5, 6)


def test_tuning(tmp_path):
    files = {
        "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor": "powersave",
        "sys/devices/system/cpu/cpu0/cpufreq/scaling_cur_freq": 2400000,
        "sys/devices/system/cpu/intel_pstate/no_turbo": 0,
        "proc/sys/kernel/numa_balancing": 1,
        "sys/kernel/mm/transparent_hugepage/enabled": "always [madvise] never",
    }
    assert read_tuning(machine(), tmp_path) == Tuning()
    write_files(tmp_path, files)
    assert read_tuning(machine(), tmp_path) == Tuning(None, ("powersave",), True, True, "madvise")
    assert read_clock_mhz(frozenset({0, 1}), tmp_path) == 2400


def test_only_variables_that_bear_on_performance_are_kept():
    kept = {"OMP_NUM_THREADS": "4", "TF_ENABLE_ONEDNN_OPTS": "1", "XLA_FLAGS": "--x"}
    secret = {
        "HF_TOKEN": "s",
        "TF_VAR_db": "s",
        "TF_TOKEN_app": "s",
        "MKL_LICENSE_KEY": "s",
        "HOME": "/",
    }
    assert performance_variables(kept | secret) == kept
