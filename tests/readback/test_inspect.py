"""`numabench inspect`: on real processes here, and on invented ones of larger machines."""

import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from numabench.analysis.running_job import summarise_job
from numabench.machine.kernel.cgroup import Cgroup, Quota
from numabench.plan.records import Memory
from numabench.readback import job as watching
from numabench.readback.job import Job, JobProcess, RunningThread
from numabench.store.records import Pages, Placement
from tests.support.bench import require
from tests.support.driver import ADDRESSES, MockHost
from tests.support.jobs import job
from tests.support.machines import machine, with_gpus
from tests.support.stored import command

TWO = machine(cores=4, threads=1)
FIRST, SECOND, ALL = (frozenset(cpus) for cpus in (range(4), range(4, 8), range(8)))
CPU = min(os.sched_getaffinity(0))
NOBODY = 65534


@pytest.fixture(autouse=True)
def briefly(monkeypatch):
    monkeypatch.setattr(watching, "_WATCH_S", 0)


def inspected(capsys, pid):
    done = command(capsys, "inspect", pid, "--json")
    assert done.status == 0, done.err
    return json.loads(done.out)


def codes(found):
    return [finding["code"] for finding in found["findings"]]


def test_busy_threads_beyond_the_cpus_are_found_and_idle_ones_are_not(capsys):
    bound = f"os.sched_setaffinity(0, [{CPU}])\nfor _ in range(30): thread(sleep)\nthread(spin)\n"
    with job(bound) as process:
        found = inspected(capsys, process.pid)
        assert (found["threads"], found["cpus"], codes(found)) == (32, str(CPU), [])
    with job(bound + "thread(spin)\nthread(spin)") as process:
        [finding] = inspected(capsys, process.pid)["findings"]
        assert os.sched_getaffinity(process.pid) == {CPU}
    assert (finding["code"], finding["pids"]) == ("oversubscribed", [process.pid])
    assert finding["message"].startswith(f"3 threads are busy at once on 1 CPU ({CPU})")
    assert "TF_NUM_INTRAOP_THREADS=1" in finding["message"]


def test_pages_that_forks_share_count_once_and_mapped_files_not_at_all(capsys):
    require(Path("/proc/self/numa_maps").exists(), "needs a kernel with NUMA support")
    script = """
held, file = hold(100), os.memfd_create("library")
os.write(file, held)
mapped = mmap.mmap(file, 0, mmap.MAP_PRIVATE)
mapped[::4096]
os.fork() or sleep()
os.fork() or sleep()
"""
    with job(script) as process:
        found = inspected(capsys, process.pid)
    assert 100 < sum(found["memory_mib"].values()) < 125
    assert [100 < sum(one["memory_mib"].values()) < 125 for one in found["processes"]] == [True] * 3


def test_a_tree_that_changes_and_holds_a_zombie_is_read(capsys):
    script = """
zombie = os.fork() or os._exit(0)
os.waitid(os.P_PID, zombie, os.WEXITED | os.WNOWAIT)
def churn():
    while True:
        os.waitpid(os.posix_spawn("/bin/sleep", ["sleep", "0.002"], {}), 0)
        thread(int)
thread(churn)
"""
    with job(script) as process:
        zombie = min(process.children(), key=lambda child: child.pid)
        for _ in range(3):
            pids = [one["pid"] for one in inspected(capsys, process.pid)["processes"]]
            assert pids[0] == process.pid
            assert zombie.pid not in pids
        done = command(capsys, "inspect", zombie.pid)
    assert (done.status, done.out) == (2, "")
    assert f"process {zombie.pid} has exited" in done.err


def test_the_id_of_a_thread_stands_for_its_process_and_a_name_steers_no_terminal(capsys):
    with job(r"libc.prctl(15, b'a) R \x1b[2J\n\xff'); thread(sleep)") as process:
        done = command(capsys, "inspect", max(thread.id for thread in process.threads()))
    assert done.out.splitlines()[1].split()[:3] == [str(process.pid), "a)", "R"]
    assert "\x1b" not in done.out
    assert "It was idle" in done.out


def test_a_process_that_is_gone_or_ends_meanwhile_is_an_error(capsys, monkeypatch):
    with job("") as process:
        monkeypatch.setattr(watching, "_running_threads", lambda one: one.kill() or [])
        done = command(capsys, "inspect", process.pid)
    assert (done.status, done.err) == (2, f"process {process.pid} ended while it was being read\n")
    for pid in (process.pid, 10**30):
        done = command(capsys, "inspect", pid, "--json")
        assert (done.status, done.out) == (2, "")
        assert done.err.startswith(f"there is no process {pid};")


def test_a_process_that_this_user_may_not_read_is_an_error_or_is_left_out():
    """Job and reader give up root, and the child is marked as setuid programs are (prctl 4)."""
    drop = f"os.getuid() or (os.setgid({NOBODY}), os.setuid({NOBODY}), libc.prctl(4, 1))\n"
    script = drop + "libc.prctl(4, 0)\nos.fork() or sleep()\nlibc.prctl(4, 1)"
    reader = f"""
import os, pwd, sys
from numabench.errors import NumabenchError
from numabench.machine.discovery.sysfs import read_topology
from numabench.readback import job
job._WATCH_S, topology = 0, read_topology()
os.getuid() or (os.setgid({NOBODY}), os.setuid({NOBODY}))
print(*job.watch_job(int(sys.argv[1]), topology).unreadable)
try:
    job.watch_job(int(sys.argv[2]), topology)
except NumabenchError as error:
    print(error)
"""
    with job(script) as process:
        [child] = process.children()
        pids = [str(process.pid), str(child.pid)]
        lines = subprocess.check_output([sys.executable, "-c", reader, *pids], text=True)
    left_out, error = lines.splitlines()
    assert left_out == str(child.pid)
    assert "may not read its memory map; run the command as that user" in error


@pytest.mark.rig
def test_the_cards_that_a_process_holds_are_listed(bench):
    host = MockHost(bench)
    with job("") as process:
        (host.state / f"1-{process.pid}").write_text("100")
        done = bench.cli("inspect", process.pid, "--json", env=host.env)
    assert json.loads(done.stdout)["processes"][0]["gpus"] == ADDRESSES[1:]


def test_a_quota_outside_this_container_is_not_taken_for_its_own(tmp_path):
    for name, text in {"proc/7/cgroup": "0::/../other", "sys/fs/cgroup/cpu.max": "2 1"}.items():
        (tmp_path / name).parent.mkdir(parents=True)
        (tmp_path / name).write_text(text)
    assert Cgroup(tmp_path, 7).quotas() == []
    (tmp_path / "proc/7/cgroup").write_text("0::/")
    assert Cgroup(tmp_path, 7).cpu_quota() == 2


def process(cpus, mib, memory=None, pid=1, **fields):
    return JobProcess(pid, "python", Placement(cpus, 8, memory or Memory(), mib), **fields)


def judged(*processes, running_on=(), topology=TWO):
    """Each process has a busy thread on each of the CPUs in `running_on`."""
    sample = tuple(
        RunningThread(one.pid, 100 * one.pid + number, one.placement.cpus, cpu)
        for one in processes
        for number, cpu in enumerate(running_on)
    )
    return summarise_job(Job(processes, (sample,) * 10), topology)


INTERLEAVE = Memory("interleave", frozenset({0, 1}))
MEMORY_CASES = [
    (process(FIRST, {0: 812, 1: 5120}), [0], 0.137, "--physcpubind=0-3 --membind=0 COMMAND"),
    (process(FIRST, {0: 900, 1: 100}), [0], 0.9, None),
    (process(FIRST, {1: 8}), [0], 0, None),
    (process(FIRST, {0: 500, 1: 500}, INTERLEAVE), [0], 0.5, None),
    (process(FIRST, {1: 500}, replace(INTERLEAVE, nodes=frozenset({1}))), [], 0, "--membind=0"),
    (process(FIRST, {1: 500}, allowed_nodes=frozenset({1})), [], 0, "--cpuset-mems=0"),
    (process(ALL, {0: 1000}), [], 1, None),
    (process(ALL, {0: 1000}), [0, 1], 1, None),
    (process(ALL, {0: 1000}), [5], 0, "--physcpubind=4-7 --membind=1"),
    (process(ALL, {0: 1000}), range(8), 0.5, "numactl --interleave=0,1 COMMAND"),
    (process(ALL, {0: 520, 1: 480}), range(8), 0.98, None),
]


@pytest.mark.parametrize(("one", "running_on", "share", "advice"), MEMORY_CASES)
def test_memory_is_remote_if_it_is_far_from_the_work(one, running_on, share, advice):
    found = judged(one, running_on=running_on)
    assert found.local_share == share
    assert [(f.code, advice in f.message) for f in found.findings] == [
        ("remote-memory", True)
    ] * bool(advice)


def test_the_nearest_memory_is_local_to_a_node_without_any():
    topology = machine(nodes=2, cores=2, threads=1, memoryless=[1])
    assert not judged(process(frozenset({2, 3}), {0: 500}), topology=topology).findings


def test_what_this_command_may_use_does_not_decide_what_is_local():
    confined = replace(TWO, allowed_cpus=FIRST, allowed_nodes=frozenset({0}))
    assert judged(process(SECOND, {1: 500}), topology=confined).local_share == 1


def test_an_interleaved_part_does_not_excuse_the_rest():
    rest = Pages(Memory(), {1: 400})
    one = process(FIRST, {0: 300, 1: 700}, INTERLEAVE)
    one = replace(one, placement=replace(one.placement, other_pages=(rest,)))
    assert [finding.code for finding in judged(one).findings] == ["remote-memory"]


def test_workers_are_judged_each_by_its_own_cpus_and_share_a_finding():
    assert not judged(process(FIRST, {0: 99}), process(SECOND, {1: 99}, pid=2)).findings
    workers = [process(SECOND, {0: 99}, pid=pid) for pid in (2, 3)]
    [finding] = judged(process(FIRST, {0: 99}), *workers).findings
    assert finding.pids == (2, 3)
    assert finding.message.startswith("each of processes 2, 3: most of its memory is on node 0")


def test_a_servers_front_may_share_the_one_cpu_of_an_instance():
    both = [process(frozenset({0}), {}, pid=pid) for pid in (1, 2)]
    assert not judged(*both, running_on=[0]).findings


def test_two_workers_may_not_share_a_cpu_while_their_job_leaves_another_idle():
    workers = [process(frozenset({0}), {}, pid=pid) for pid in (2, 3)]
    sample = tuple(RunningThread(one.pid, one.pid, one.placement.cpus, 0) for one in workers)
    [finding] = summarise_job(Job((process(FIRST, {}), *workers), (sample,) * 10), TWO).findings
    assert (finding.code, finding.pids) == ("oversubscribed", (2, 3))
    assert "Give each worker a CPU of its own" in finding.message


def test_processes_that_each_fill_the_cpus_are_told_to_share_them():
    workers = [process(FIRST, {}, pid=pid) for pid in (1, 2)]
    assert not judged(workers[0], running_on=[0, 1, 2, 3, 0]).findings
    [finding] = judged(*workers, running_on=FIRST).findings
    assert "8 threads are busy at once on 4 CPUs" in finding.message
    assert "2 threads in each process" in finding.message


@pytest.mark.parametrize(
    ("throttled", "running_on", "count"), [(8, FIRST, 1), (1, FIRST, 0), (8, [], 0)]
)
def test_a_quota_is_named_if_it_stalls_this_job(throttled, running_on, count):
    quota = Quota(Path("job"), 2.5, 10, throttled)
    found = judged(process(FIRST, {}, quotas=(quota,)), running_on=running_on)
    assert [(f.code, "try 2 threads" in f.message) for f in found.findings] == [
        ("throttled", True)
    ] * count


def test_a_card_is_far_if_none_of_the_cpus_is_on_its_node():
    topology = with_gpus(TWO, 0, 1, None)
    near, far, unknown = topology.gpus

    def findings(cpus, *gpus):
        return judged(process(cpus, {}, gpus=gpus), topology=topology).findings

    assert not any([findings(FIRST, near, far), findings(ALL, far), findings(FIRST, unknown)])
    [finding] = findings(FIRST, far)
    assert finding.code == "far-gpu"
    assert finding.message.endswith("numactl --physcpubind=4-7 --membind=1 COMMAND")
