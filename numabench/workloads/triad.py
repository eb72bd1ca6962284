"""Memory bandwidth: the traffic of STREAM's triad, two arrays read and one written, on every CPU.

The loop is `a = b + c`. NumPy cannot fuse the triad's multiplication into the same pass, and with
a second pass, even over blocks in cache, memory sits idle for a quarter of the time.
"""

from __future__ import annotations

import os
import signal
import socket

import numpy as np

from numabench.workloads.spec import Spec, Workload

_ELEMENT_BYTES = 3 * 8


def load(spec: Spec) -> Workload:
    """The triad, with a process for each CPU, since threads would queue for the GIL."""
    cpus = sorted(os.sched_getaffinity(0))
    length = spec.args["mib"] * 2**20 // (_ELEMENT_BYTES * len(cpus))
    workers = dict(_start(cpu, length) for cpu in cpus)

    def step() -> None:
        try:
            for worker in workers.values():
                worker.sendall(b".")
            if all([worker.recv(1) for worker in workers.values()]):  # noqa: C419
                return
        except ConnectionError:
            pass
        # A worker is gone, most likely for want of memory. Ending the same way says so.
        status = os.wait()[1]
        os.kill(os.getpid(), os.WTERMSIG(status) or signal.SIGABRT)

    triad = Workload(step)
    triad.items, triad.unit = _ELEMENT_BYTES * length * len(cpus) / 1e9, "GB"
    return triad


def _start(cpu: int, length: int) -> tuple[int, socket.socket]:
    ours, theirs = socket.socketpair()
    pid = os.fork()
    if pid:
        theirs.close()
        return pid, ours
    try:
        os.sched_setaffinity(0, {cpu})
        a, b, c = (np.full(length, value) for value in (0.0, 1.0, 2.0))
        while theirs.recv(1):
            np.add(b, c, a)
            theirs.sendall(b".")
    finally:
        os._exit(1)
