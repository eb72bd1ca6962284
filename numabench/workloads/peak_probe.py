"""A program that finds how fast some CPUs multiply matrices and read memory, all at once.

Its arguments are `CPU:BYTES` for each CPU. Each gets a process, which prints a line when it is
ready, waits for a byte on stdin, and then prints its FLOP and its bytes per second.

Rates are taken over CPU time, so that other load on the machine cannot lower the roof.
"""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable

import numpy as np

_WINDOW_S = 0.15
_STRETCH_S = 0.005
"""Each rate is that of a stretch of this length, which is long beside the cost of the clock."""
_SIDE = 384
"""Products of this size reach the BLAS's peak, and take only a few milliseconds."""
_ROW = 16384


def _rates(call: Callable[[], object], amount: float) -> list[float]:
    rates: list[float] = []
    end = time.monotonic() + _WINDOW_S
    while not rates or time.monotonic() < end:
        calls, began, until = 0, time.thread_time(), time.monotonic() + _STRETCH_S
        while time.monotonic() < until or time.thread_time() == began:
            call()
            calls += 1
        rates.append(calls * amount / (time.thread_time() - began))
    return rates


def _probe(cpu: int, size: int) -> None:
    os.sched_setaffinity(0, {cpu})
    left, right, product = np.ones((3, _SIDE, _SIDE), np.float32)
    weights = np.ones((max(1, size // (4 * _ROW)), _ROW), np.float32)
    vector = np.ones(len(weights), np.float32)
    os.write(1, b"ready\n")
    if os.read(0, 1):
        reads = _rates(lambda: vector @ weights, weights.nbytes)
        flop = _rates(lambda: np.matmul(left, right, out=product), 2 * _SIDE**3)
        # A CPU's best read is from a moment when the others left the memory to it.
        os.write(1, f"{max(flop)} {np.quantile(reads, 0.75)}\n".encode())


def main() -> None:
    for argument in sys.argv[1:]:
        if not os.fork():
            try:
                _probe(*map(int, argument.split(":")))
            finally:
                os._exit(0)
    os.close(1)
    for _ in sys.argv[1:]:
        os.wait()


if __name__ == "__main__":
    main()
