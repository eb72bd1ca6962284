"""`convnet` with a change of known size, for numabench and for the tools it is compared with."""

import itertools
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1]))  # A trial imports this file by its path.

from tests.support.workloads import load_workload


def convnet(batch=32):
    return load_workload("convnet", batch=batch).step


def with_extra(infer, extra=0.0, every=1):
    """Every `every`th step spins for `extra` times its own length, whatever the machine's speed."""
    steps = itertools.count(1)

    def step():
        began = time.perf_counter()
        infer()
        if next(steps) % every == 0:
            end = began + (1 + extra) * (time.perf_counter() - began)
            while time.perf_counter() < end:
                pass

    return step


def planted(extra=0.0, every=1, hold_mib=0, batch=32):
    step = with_extra(convnet(batch), extra, every)
    step.held = b"x" * (hold_mib << 20)
    return step
