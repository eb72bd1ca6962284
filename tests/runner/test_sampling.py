"""What is counted as a workload's own."""

import subprocess
import sys

import psutil
import pytest

from numabench.readback import procfs
from numabench.readback.confinement import ThreadWatch
from numabench.store.records import Confinement
from tests.support.bench import BRIEF

ALL, HALF = frozenset(range(4)), frozenset({0, 1})
IDLE = [(ALL, False)] * 4
SERIAL = [(ALL, True), *[(HALF, False)] * 3]
CROWDED = [(ALL, False), *[(HALF, True)] * 3]
PINNED = [(frozenset({cpu}), True) for cpu in ALL]

COSTLY_TO_PROBE = """
    import os, time

    def build():
        affinity = os.sched_getaffinity

        def costly(pid):
            end = time.process_time() + 1
            while time.process_time() < end:
                pass
            return affinity(pid)

        os.sched_getaffinity = costly
        return lambda: time.sleep(0.005)
"""
COMPUTES_FOR_EACH_LINE = """
import sys, time

for _ in sys.stdin:
    end = time.process_time() + 0.003
    while time.process_time() < end:
        pass
    print(time.clock_gettime(time.CLOCK_PROCESS_CPUTIME_ID), flush=True)
"""


@pytest.fixture
def threads(monkeypatch):
    """The mask of each of four threads and whether it runs, which a test changes in place."""
    threads = list(IDLE)
    monkeypatch.setattr(procfs, "read_affinities", lambda _: {n: threads[n][0] for n in range(4)})
    monkeypatch.setattr(procfs, "is_running", lambda n: threads[n][1])
    return threads


def test_reading_back_what_took_effect_is_not_the_workloads_cpu_use(bench):
    bench.write("work.py", COSTLY_TO_PROBE)
    summary = bench.run(base={"model": "work.py:build"}, measure=BRIEF | {"rounds": 1})
    assert summary["variants"][0]["cpu_use"] < 0.5


def test_cpu_time_is_read_more_finely_than_the_kernels_ticks():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-S", "-c", COMPUTES_FOR_EACH_LINE], **pipes) as child:
        process, readings = psutil.Process(child.pid), []
        for _ in range(5):
            print(file=child.stdin, flush=True)
            own_s = float(child.stdout.readline())
            readings += [own_s, procfs.read_cpu_s([process])]
    assert readings == sorted(readings)
    assert procfs.read_cpu_s([process]) == 0


def test_a_step_that_hardly_computes_has_its_items_for_a_cpu_second(bench):
    [variant] = bench.run(base={"model": "plain.py:fixed"})["variants"]
    assert variant["items_per_cpu_s"]["value"] > 0


@pytest.mark.parametrize(
    ("samples", "found"),
    [
        ([(CROWDED, 1)] * 6 + [(SERIAL, 1)] * 4, Confinement(HALF, 3)),
        ([(CROWDED, 1)] * 6 + [(SERIAL, 1)] * 7, None),
        ([(CROWDED, 1)] * 9 + [(IDLE, 10)], None),
        ([(CROWDED, 1)] * 2, None),
        ([(PINNED, 1)] * 9, None),
        ([(CROWDED, 1)] * 3 + [([*CROWDED[:3], (ALL, True)], 1)] * 6, Confinement(HALF, 3)),
        ([([(ALL, True), *CROWDED[1:]], 1)] * 9, None),
    ],
    ids=[
        "crowded",
        "mostly serial",
        "only at first",
        "too few samples",
        "pinned apart",
        "one between tasks",
        "one is free",
    ],
)
def test_threads_are_confined_if_those_that_run_mostly_are(threads, samples, found):
    watch = ThreadWatch([])
    for states, seconds in samples:
        threads[:] = states
        watch.sample(seconds)
    assert watch.confinement() == found


@pytest.mark.parametrize(
    ("threads", "busy_s", "samples", "needs_more"),
    [(4, 1, 0, True), (4, 1, 7, True), (4, 1, 8, False), (1, 1, 0, False), (4, 0.01, 0, False)],
)
def test_a_busy_pool_is_not_passed_unseen(monkeypatch, threads, busy_s, samples, needs_more):
    monkeypatch.setattr(procfs, "read_affinities", lambda _: dict.fromkeys(range(threads), ALL))
    watch = ThreadWatch([])
    monkeypatch.setattr(procfs, "read_runnable_s", lambda _: busy_s)
    for _ in range(samples):
        watch.sample(1)
    assert watch.needs_more_steps() is needs_more


@pytest.mark.parametrize(("states", "samples"), [(CROWDED, 24), (PINNED, 8), (IDLE, 8)])
def test_threads_that_may_be_crowded_are_watched_for_longer(monkeypatch, threads, states, samples):
    watch = ThreadWatch([])
    monkeypatch.setattr(procfs, "read_runnable_s", lambda _: 1)
    threads[:] = states
    for _ in range(samples):
        assert watch.needs_more_steps()
        watch.sample(1)
    assert not watch.needs_more_steps()
