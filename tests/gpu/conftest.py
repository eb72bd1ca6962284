import shutil
from pathlib import Path

import pytest

from numabench.machine.discovery.sysfs import read_topology


@pytest.fixture
def card(bench):
    """The first visible GPU."""
    topology = read_topology()
    if not topology.visible_gpus:
        pytest.skip(topology.gpu_fault or "needs an NVIDIA GPU")
    shutil.copy(Path(__file__).with_name("steps.py"), bench.folder)
    return topology.visible_gpus[0]
