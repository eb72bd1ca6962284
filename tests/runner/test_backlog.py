"""Telling a process that rests from one that has work left, however busy the machine is."""

import os
from types import SimpleNamespace

from numabench.runner.processes.sampling import Sampler
from numabench.runner.trials import backlog
from tests.support.jobs import job

ON_ONE_CPU = f"os.sched_setaffinity(0, [{min(os.sched_getaffinity(0))}])\n"


def backlog_s(process):
    sampler = Sampler(SimpleNamespace(processes=lambda: [process]), is_command=False)
    sampler.start()
    return backlog.backlog_s([SimpleNamespace(sampler=sampler, running_s=0)], usual_s=0)


def test_work_that_another_program_keeps_from_its_cpu_is_still_a_backlog():
    with job(ON_ONE_CPU + "thread(spin)") as starved, job(ON_ONE_CPU + "thread(spin)"):
        for thread in starved.threads():
            os.setpriority(os.PRIO_PROCESS, thread.id, 19)
        assert backlog_s(starved) > 0


def test_a_thread_that_polls_is_at_rest():
    with job("def poll():\n    while True: time.sleep(0.01)\nthread(poll)") as process:
        assert backlog_s(process) == 0
