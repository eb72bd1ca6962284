"""The programs and libraries that settings need, and whether they work here."""

import ctypes.util
import importlib.util
import runpy
import shutil
import subprocess
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from numabench.machine.kernel.private_network import NetworkDeniedError, PrivateNetwork
from numabench.machine.topology import Topology
from numabench.workloads.frameworks import is_installed
from numabench.workloads.tensorflow.installation import installed_builds


class Allocator(NamedTuple):
    """A `malloc` that can be preloaded."""

    linker_names: tuple[str, ...]
    usual_file: str
    debian_package: str


ALLOCATORS = {
    "jemalloc": Allocator(("jemalloc",), "libjemalloc.so.2", "libjemalloc2"),
    "tcmalloc": Allocator(
        ("tcmalloc_minimal", "tcmalloc"), "libtcmalloc_minimal.so.4", "libtcmalloc-minimal4"
    ),
}
# The instruction sets that compute in bfloat16, as /proc/cpuinfo names them on x86 and Arm.
_BFLOAT16_FLAGS = {"avx512_bf16", "amx_bf16", "bf16"}


class Tools:
    """The tools of a machine that is assumed to have everything, as when planning for another."""

    def binding_fault(self, *, memory: bool) -> str | None:
        """Why `numactl` cannot bind CPUs here (with `memory`, memory), or `None` if it can."""
        return None

    def allocator(self, name: str) -> str | None:
        """The library to preload."""
        return ALLOCATORS[name].usual_file

    def has_program(self, program: str, path: str | None) -> bool:
        return True

    def has_module(self, module: str) -> bool:
        return True

    def tensorflow_builds(self) -> dict[str, str]:
        return {}

    def tensorflow_has_cuda(self) -> bool:
        return True

    def cpu_has_bfloat16(self) -> bool:
        return True

    def private_network_fault(self) -> str | None:
        """Why no network namespace can be created here."""
        return None


class LocalTools(Tools):
    def __init__(self, topology: Topology) -> None:
        self._topology = topology
        self._allocators: dict[str, str | None] = {}

    def binding_fault(self, *, memory: bool) -> str | None:
        if not shutil.which("numactl"):
            return "numactl is not installed; run: sudo apt-get install numactl"
        return self._memory_fault if memory else self._cpu_fault

    def allocator(self, name: str) -> str | None:
        if name not in self._allocators:
            found = map(ctypes.util.find_library, ALLOCATORS[name].linker_names)
            self._allocators[name] = next(filter(None, found), None)
        return self._allocators[name]

    def has_program(self, program: str, path: str | None) -> bool:
        return shutil.which(program, path=path) is not None

    def has_module(self, module: str) -> bool:
        return is_installed(module)

    def tensorflow_builds(self) -> dict[str, str]:
        return installed_builds()

    def tensorflow_has_cuda(self) -> bool:
        """Read the file behind `tf.sysconfig.get_build_info`, since the import takes seconds."""
        spec = importlib.util.find_spec("tensorflow")
        if spec is None or spec.origin is None:
            return True  # The trial will say that it is missing.
        about = Path(spec.origin).parent / "python/platform/build_info.py"
        return bool(runpy.run_path(str(about))["build_info"]["is_cuda_build"])

    def cpu_has_bfloat16(self) -> bool:
        return not _BFLOAT16_FLAGS.isdisjoint(Path("/proc/cpuinfo").read_text().split())

    def private_network_fault(self) -> str | None:
        return self._network_fault

    @cached_property
    def _network_fault(self) -> str | None:
        try:
            PrivateNetwork().close()
        except NetworkDeniedError as denied:
            return str(denied)
        return None

    @cached_property
    def _cpu_fault(self) -> str | None:
        return _probe(f"--physcpubind={min(self._topology.allowed_cpus)}")

    @cached_property
    def _memory_fault(self) -> str | None:
        return _probe(f"--membind={min(self._topology.allowed_nodes)}")


def _probe(option: str) -> str | None:
    probe = subprocess.run(["numactl", option, "/bin/true"], capture_output=True, text=True)
    if probe.returncode == 0:
        return None
    said = probe.stderr.strip().partition("\n")[0]
    return (
        f"'numactl {option}' is denied here ({said}). In a container, add the SYS_NICE capability "
        "(docker run --cap-add SYS_NICE) or let its seccomp profile allow get_mempolicy, "
        "set_mempolicy and mbind"
    )
