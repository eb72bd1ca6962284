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
from functools import partial

import numpy as np
from numpy.typing import NDArray

_WINDOW_S = 0.15
_STRETCH_S = 0.005
"""The time over which each rate is taken, which is long beside the cost of the clock."""
_PRODUCTS = ((384, 384, 384), (60, 256, 64))
"""The rows, depth and columns of the products. The first reaches the peak of the BLAS's general
kernel. With AVX-512, OpenBLAS multiplies the second without copying it, which is a tenth faster."""
_CACHE_LINE = 64
_ROW = 16384


def _rates(call: Callable[[], object], amount: float, window_s: float) -> list[float]:
    rates: list[float] = []
    end = time.monotonic() + window_s
    while not rates or time.monotonic() < end:
        calls, began, until = 0, time.thread_time(), time.monotonic() + _STRETCH_S
        while time.monotonic() < until or time.thread_time() == began:
            call()
            calls += 1
        rates.append(calls * amount / (time.thread_time() - began))
    return rates


def _aligned_ones(rows: int, columns: int) -> NDArray[np.float32]:
    spare = np.ones(rows * columns + _CACHE_LINE, np.float32)
    start = -spare.ctypes.data % _CACHE_LINE // spare.itemsize
    return spare[start : start + rows * columns].reshape(rows, columns)


def _best_flop_per_s(rows: int, depth: int, columns: int) -> float:
    left, right = _aligned_ones(rows, depth), _aligned_ones(depth, columns)
    multiply = partial(np.dot, left, right, _aligned_ones(rows, columns))
    return max(_rates(multiply, 2 * rows * depth * columns, _WINDOW_S / len(_PRODUCTS)))


def _probe(cpu: int, size: int) -> None:
    os.sched_setaffinity(0, {cpu})
    weights = np.ones((max(1, size // (4 * _ROW)), _ROW), np.float32)
    vector = np.ones(len(weights), np.float32)
    os.write(1, b"ready\n")
    if os.read(0, 1):
        reads = _rates(lambda: vector @ weights, weights.nbytes, _WINDOW_S)
        flop = max(_best_flop_per_s(*sizes) for sizes in _PRODUCTS)
        # A CPU's best read is from a moment when the others left the memory to it.
        os.write(1, f"{flop} {np.quantile(reads, 0.75)}\n".encode())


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
