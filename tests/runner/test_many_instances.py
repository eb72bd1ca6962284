"""What a host with hundreds of cores asks of the runner."""

import json
import os
import subprocess
import sys
import threading

import psutil
import pytest

from numabench.worker.processes import process_tree
from tests.support.bench import BRIEF, REPOSITORY, wait_until

RUN = """
    import json, resource, sys
    from tests.support.many_instances import measure, open_run_of

    limits, sections = json.loads(sys.argv[1])
    resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    with open_run_of(12, sections, "out") as loop:
        run = measure(loop)
    assert list(resource.getrlimit(resource.RLIMIT_NOFILE)) == limits
    print(json.dumps([[g.schedule for g in run.groups], [f.reason for f in run.failures.values()]]))
"""
STEP = """
    import resource, plain
    def build(soft):
        assert resource.getrlimit(resource.RLIMIT_NOFILE)[0] == soft
        return plain.fixed()
"""


@pytest.mark.parametrize(
    ("hard", "schedules"), [(999, ["interleaved"]), (80, ["exclusive"]), (40, [])]
)
def test_the_runner_raises_its_own_file_limit_and_sizes_groups_by_it(bench, hard, schedules):
    bench.write("step.py", STEP)
    sections = {"base": {"model": "step.py:build", "args.soft": 40}, "variants": {"copy": {}}}
    arguments = json.dumps([[40, hard], sections | {"measure": BRIEF | {"rounds": 1}}])
    env = os.environ | {"PYTHONPATH": str(REPOSITORY)}
    printed = subprocess.check_output(
        [sys.executable, bench.write("run.py", RUN), arguments], env=env
    )
    found, reasons = json.loads(printed)
    assert found == schedules
    assert ["ulimit -Hn" in reason for reason in reasons] == ([] if schedules else [True])


@pytest.mark.parametrize("kernel_lists_children", [True, False])
def test_descendants_are_found_whichever_thread_started_them(monkeypatch, kernel_lists_children):
    if not kernel_lists_children:
        monkeypatch.setattr(process_tree, "_KERNEL_LISTS_CHILDREN", False)
    started, done = [], threading.Event()

    def start():
        started.append(subprocess.Popen(["sh", "-c", "cat; true"], stdin=subprocess.PIPE))
        done.wait()

    threading.Thread(target=start, daemon=True).start()
    wait_until(lambda: started and psutil.Process(started[0].pid).children())
    with started[0] as shell:
        [cat] = psutil.Process(shell.pid).children()
        assert {shell.pid, cat.pid} <= set(process_tree.descendants_of(os.getpid()))
        assert process_tree.descendants_of(shell.pid) == [cat.pid]
    done.set()
