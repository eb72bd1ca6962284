"""The description of the host that is stored with a run."""

import os
import platform
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from importlib import metadata
from pathlib import Path

import cpuinfo
import psutil

from numabench.machine.kernel.cgroup import Cgroup
from numabench.machine.kernel.files import ROOT, read_int, read_text
from numabench.machine.topology import Topology
from numabench.secrets import is_secret_name, masked
from numabench.workloads.tensorflow.installation import installed_builds

_LIBRARIES = ("numabench", "tensorflow", "keras", "numpy")
_VECTOR_FLAGS = ("avx", "amx", "fma", "f16c", "asimd", "sve", "bf16")
# Runs get shared and environments hold secrets, so this is a list of what to keep. A bare `TF_`
# would not do: Terraform keeps its tokens under that prefix.
_PERFORMANCE_VARIABLES = re.compile(
    r"TF_(NUM_|ENABLE_|XLA_|CPU_|GPU_|FORCE_GPU|DETERMINISTIC|CUDNN_|USE_|ONEDNN_).*"
    r"|(OMP|KMP|GOMP|MKL|ONEDNN|DNNL|OPENBLAS|MALLOC|TCMALLOC)_.*"
    r"|XLA_FLAGS|KERAS_BACKEND|CUDA_VISIBLE_DEVICES|LD_PRELOAD|GLIBC_TUNABLES"
)
_cpu_info = cache(cpuinfo.get_cpu_info)


@dataclass(frozen=True)
class Tuning:
    """System settings that bear on noise. `None` is one that this kernel does not show."""

    cpu_quota: float | None = None
    governors: tuple[str, ...] = ()
    turbo: bool | None = None
    numa_balancing: bool | None = None
    huge_pages: str | None = None


@dataclass(frozen=True)
class Host:
    cpu: str
    cpu_flags: tuple[str, ...]
    kernel: str
    python: str
    libraries: dict[str, str]
    memory_mib: int
    env: dict[str, str]
    tuning: Tuning
    topology: Topology


def describe_host(topology: Topology, more_libraries: Iterable[str] = ()) -> Host:
    cpu = _cpu_info()
    return Host(
        cpu=cpu.get("brand_raw") or platform.machine(),
        cpu_flags=tuple(flag for flag in cpu.get("flags", ()) if flag.startswith(_VECTOR_FLAGS)),
        kernel=platform.release(),
        python=platform.python_version(),
        libraries={
            name: found.version
            for name in (*_LIBRARIES, *more_libraries)
            for found in metadata.distributions(name=name)
        }
        | installed_builds(),
        memory_mib=psutil.virtual_memory().total // 2**20,
        env=performance_variables(os.environ),
        tuning=read_tuning(topology),
        topology=topology,
    )


def performance_variables(env: Mapping[str, str]) -> dict[str, str]:
    return {
        name: masked(value)
        for name, value in sorted(env.items())
        if _PERFORMANCE_VARIABLES.fullmatch(name) and not is_secret_name(name)
    }


def read_tuning(topology: Topology, root: Path = ROOT) -> Tuning:
    cpus = root / "sys/devices/system/cpu"
    governors = {
        read_text(cpus / f"cpu{cpu}/cpufreq/scaling_governor") for cpu in topology.allowed_cpus
    }
    no_turbo = read_int(cpus / "intel_pstate/no_turbo")
    boost = read_int(cpus / "cpufreq/boost") if no_turbo is None else 1 - no_turbo
    balancing = read_int(root / "proc/sys/kernel/numa_balancing")
    huge_pages = re.search(
        r"\[(\w+)]", read_text(root / "sys/kernel/mm/transparent_hugepage/enabled") or ""
    )
    return Tuning(
        cpu_quota=Cgroup(root).cpu_quota(),
        governors=tuple(sorted(filter(None, governors))),
        turbo=None if boost is None else bool(boost),
        numa_balancing=None if balancing is None else bool(balancing),
        huge_pages=huge_pages[1] if huge_pages else None,
    )
