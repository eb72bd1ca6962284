"""`convnet` with a slowdown of known size."""

import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))  # A trial imports this file by its path.

from tests.support.workloads import load_workload


def planted(extra=0.0, batch=32):
    """Each step spins for `extra` times its own length, whatever the machine's speed."""
    infer = load_workload("convnet", batch=batch).step

    def step():
        began = time.perf_counter()
        infer()
        end = began + (1 + extra) * (time.perf_counter() - began)
        while time.perf_counter() < end:
            pass

    return step
