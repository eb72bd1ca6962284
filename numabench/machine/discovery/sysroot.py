"""Saving the files that describe this machine, so that it can be planned for elsewhere."""

from pathlib import Path

from numabench.errors import NumabenchError
from numabench.machine.gpus.discovery import SAVED_FILE, listing_to_save
from numabench.machine.kernel.cgroup import Cgroup
from numabench.machine.kernel.files import ROOT, read_text

_CPU = "sys/devices/system/cpu"
_NODE = "sys/devices/system/node"
_PERIOD_US = 100_000
_FILES = {
    "proc": ("meminfo",),
    "sys/bus/pci/devices/*": ("class", "vendor", "numa_node"),
    "sys/devices/cpu_atom": ("cpus",),
    _CPU: ("online", "possible"),
    f"{_CPU}/cpu[0-9]*": ("online", "cpu_capacity"),
    f"{_CPU}/cpu[0-9]*/topology": ("physical_package_id", "*_cpus*", "*_siblings*"),
    f"{_CPU}/cpu[0-9]*/cache/index*": ("level", "type", "size", "shared_cpu_*"),
    f"{_CPU}/cpu[0-9]*/cpufreq": ("base_frequency", "cpuinfo_max_freq"),
    _NODE: ("online", "possible"),
    f"{_NODE}/node[0-9]*": ("cpulist", "cpumap", "distance", "meminfo"),
}


def save_sysroot(target: Path, root: Path = ROOT) -> None:
    """Copy the topology and what this job may use, and nothing that names the host or its users."""
    if target.exists() and any(target.iterdir()):
        raise NumabenchError(f"{target}: the folder is not empty; name a new one")
    texts = {
        source.relative_to(root): text
        for folder, names in _FILES.items()
        for name in names
        for source in root.glob(f"{folder}/{name}")
        if (text := read_text(source)) is not None
    }
    status = Path("proc/self/status")
    lines = (read_text(root / status) or "").splitlines()
    texts[status] = "\n".join(line for line in lines if "_allowed_list" in line)
    if listing := listing_to_save(root, live=root == ROOT):
        texts[Path(SAVED_FILE)] = listing
    if quota := Cgroup(root).cpu_quota():
        texts[Path("sys/fs/cgroup/cpu.max")] = f"{round(quota * _PERIOD_US)} {_PERIOD_US}"
    for path, text in texts.items():
        (target / path).parent.mkdir(parents=True, exist_ok=True)
        (target / path).write_text(text + "\n")
