"""`plain.placed`, which can also bind pages and threads in the ways that OpenVINO does."""

import ctypes
import itertools
import mmap
import os
import threading
import time

import plain

_MPOL_BIND = 2
_WEIGHTS_MIB = 24
_SPIN_S = 1
_kept = []


def placed(name="", mib=32, rebind=None, mempolicy=None, weights_on=None, pool_from=None):
    tick, indices = plain.placed(name, mib, rebind, mempolicy), itertools.count()
    if weights_on is not None:
        _kept.append(_weights_bound_to(weights_on))

    def step():
        if pool_from is not None and next(indices) == 1:  # That is the first step of the warm-up.
            _keep_busy(range(pool_from, pool_from + 4))
        tick()

    return step


def _weights_bound_to(node):
    weights = mmap.mmap(-1, _WEIGHTS_MIB << 20, flags=mmap.MAP_PRIVATE)
    start, size = ctypes.byref(ctypes.c_char.from_buffer(weights)), ctypes.c_ulong(len(weights))
    nodes, bits = ctypes.byref(ctypes.c_ulong(1 << node)), ctypes.c_ulong(64)
    mbind = ctypes.CDLL("libnuma.so.1").mbind
    assert mbind(start, size, _MPOL_BIND, nodes, bits, 0) == 0
    weights.write(b"x" * len(weights))  # Moving pages that exist may leave some behind.
    return weights


def _keep_busy(cpus):
    """Run as many threads as CPUs, bound to them for only as long as they work."""
    libc, lock = ctypes.CDLL(None), ctypes.byref(ctypes.c_int())

    def spin():
        os.sched_setaffinity(0, cpus)
        libc.pthread_spin_lock(lock)  # This keeps a thread busy without the interpreter's lock.
        libc.pthread_spin_unlock(lock)

    libc.pthread_spin_init(lock, 0)
    libc.pthread_spin_lock(lock)
    pool = [threading.Thread(target=spin) for _ in cpus]
    for thread in pool:
        thread.start()
    time.sleep(_SPIN_S)
    libc.pthread_spin_unlock(lock)
    for thread in pool:
        thread.join()
