"""How much memory, and how many threads and open files, are left for trials."""

import math
import resource
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from numabench.machine.gpus.nvml import Card
from numabench.machine.kernel.cgroup import Cgroup
from numabench.machine.kernel.files import ROOT, numbered, read_counters
from numabench.machine.kernel.open_files import files_left
from numabench.machine.topology import Gpu

_RECLAIMABLE = ("MemFree", "Active(file)", "Inactive(file)", "SReclaimable")


@dataclass(frozen=True)
class FreeResources:
    memory_mib: float
    node_mib: dict[int, float]
    threads: float
    files: float = math.inf


def read_free_resources(root: Path = ROOT) -> FreeResources:
    cgroup = Cgroup(root)
    available = read_counters(root / "proc/meminfo").get("MemAvailable", math.inf) / 1024
    nodes = {
        number: read_counters(folder / "meminfo")
        for number, folder in numbered(root / "sys/devices/system/node", "node").items()
    }
    own_limit = resource.getrlimit(resource.RLIMIT_NPROC)[0]
    return FreeResources(
        memory_mib=_least(available, cgroup.free_memory_mib()),
        node_mib={
            number: sum(info.get(name, 0) for name in _RECLAIMABLE) / 1024
            for number, info in nodes.items()
        },
        threads=_least(cgroup.free_tasks(), own_limit if own_limit > 0 else None),
        files=files_left(),
    )


def read_free_gpu_mib(gpus: Iterable[Gpu]) -> dict[Gpu, float]:
    """The MiB of each card that trials can share."""
    cards = {gpu: Card(gpu.uuid) for gpu in gpus}
    return {
        gpu: 0 if card.takes_one_process() else _least(card.free_mib())
        for gpu, card in cards.items()
    }


def _least(*limits: float | None) -> float:
    return min((limit for limit in limits if limit is not None), default=math.inf)
