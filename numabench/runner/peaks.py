"""Measuring the peak arithmetic and bandwidth of variants' own CPUs and memory, between groups."""

import os
import select
import signal
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from numabench import workloads
from numabench.machine.topology import Topology
from numabench.plan.launch import numactl_line
from numabench.plan.records import Memory, Planned
from numabench.plan.roofs import PRECISION, binding_of
from numabench.store.records import Peak, Work
from numabench.store.run import Run

_PROBE = Path(workloads.__file__).with_name("peak_probe.py")
_ONE_THREAD = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS"), "1")
_TIMEOUT_S = 20
_SHARE = 0.015
"""The part of a run that probes may take, beyond the first for each variant that decides it."""
_MOST_PROBES = 3
"""The most probes of one binding. The best counts, since neighbours can slow a whole one."""
_BEYOND_CACHE, _LEAST_UNCACHED_MIB = 8, 256
"""The most that a probe reads, in last-level caches and in MiB. More is read no slower."""


def measure_peaks(
    counted: dict[str, Work], deciding: Collection[str], run: Run, deadline: float
) -> tuple[Peak, ...]:
    """Probe the bindings of these variants, as far as they need it and the run can afford it."""
    found: list[Peak] = []
    for name in sorted(counted, key=lambda name: name not in deciding):
        variant, work = run.variants[name], counted[name]
        wanted = binding_of(variant), work.read_mib(len(variant.instances))
        spent_s = sum(peak.seconds for peak in (*run.peaks, *found))
        if earlier := [peak for peak in run.peaks if (peak.binding, peak.read_mib) == wanted]:
            is_due = name in deciding and len(earlier) < _MOST_PROBES
            is_due &= spent_s + earlier[-1].seconds < _SHARE * run.elapsed_s
        else:
            is_due = name in deciding or spent_s < _SHARE * run.measure.budget_s
        is_due &= all((peak.binding, peak.read_mib) != wanted for peak in found)
        if is_due and work.types == (PRECISION,) and time.monotonic() < deadline:
            with suppress(OSError):  # The variant then has no roofline, and the page says so.
                found.append(probe(variant, wanted[1], run.header.host.topology))
    return tuple(found)


def probe(variant: Planned, read_mib: float, topology: Topology) -> Peak:
    """Load all of a variant's CPUs at once, each under its instance's memory policy.

    They read as much as its steps do, so a model that fits in the cache gets the cache's bandwidth.
    """
    began = time.monotonic()
    size = 2**20 * min(read_mib, max(_BEYOND_CACHE * topology.l3_mib, _LEAST_UNCACHED_MIB))
    sizes: dict[Memory, Counter[int]] = defaultdict(Counter)
    for instance in variant.instances:
        share = int(size / len(variant.instances) / len(instance.cpus))
        sizes[instance.memory].update(dict.fromkeys(instance.cpus, share))
    with ExitStack() as stack:
        probes = {stack.enter_context(_started(*one)): len(one[1]) for one in sizes.items()}
        for process, cpus in probes.items():
            _read_lines(process, cpus, began)
        for process, cpus in probes.items():
            assert process.stdin
            process.stdin.write(b"." * cpus)
        lines = [line for one in probes.items() for line in _read_lines(*one, began)]
    flop, read = (sum(map(float, rates)) for rates in zip(*map(bytes.split, lines), strict=True))
    return Peak(binding_of(variant), read_mib, flop / 1e9, read / 1e9, time.monotonic() - began)


@contextmanager
def _started(memory: Memory, sizes: Counter[int]) -> Iterator[subprocess.Popen[bytes]]:
    arguments = [f"{cpu}:{size}" for cpu, size in sizes.items()]
    with subprocess.Popen(
        [*numactl_line(None, memory), sys.executable, "-P", str(_PROBE), *arguments],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=os.environ | _ONE_THREAD,
        start_new_session=True,
    ) as process:
        try:
            yield process
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise


def _read_lines(process: subprocess.Popen[bytes], count: int, began: float) -> list[bytes]:
    assert process.stdout
    text, poll = b"", select.poll()
    poll.register(process.stdout, select.POLLIN)
    while text.count(b"\n") < count:
        left_ms = 1e3 * max(0, began + _TIMEOUT_S - time.monotonic())
        if not poll.poll(left_ms) or not (more := process.stdout.read(1 << 16)):
            raise ChildProcessError("the probe ended or stalled")
        text += more
    return text.splitlines()
