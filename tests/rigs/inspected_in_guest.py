"""Places processes well and badly on the two-socket guest, and asks `inspect` about each."""

import json

from typer.testing import CliRunner

from numabench.cli import app
from tests.support.jobs import job

NODE_0 = ("numactl", "--physcpubind=0-3")
FAR_FILE = """
os.sched_setaffinity(0, {4})
file = os.memfd_create("library")
os.write(file, hold(64))
os.sched_setaffinity(0, {0})
mapped = mmap.mmap(file, 0, mmap.MAP_PRIVATE)
mapped[::4096]
"""
FILLED_ON_NODE_1 = """
os.sched_setaffinity(0, {4})
held = hold(64)
os.sched_setaffinity(0, range(8))
"""
IN_A_QUOTA = """
os.mkdir("/sys/fs/cgroup/limited")
for name, text in (("cpu.max", "10000 100000"), ("cgroup.procs", "0")):
    with open(f"/sys/fs/cgroup/limited/{name}", "w") as file:
        file.write(text)
thread(spin)
"""
JOBS = {
    "far": ("held = hold(64)", *NODE_0, "--membind=1"),
    "near": ("held = hold(64)", *NODE_0, "--membind=0"),
    "interleaved": ("held = hold(64)", *NODE_0, "--interleave=0,1"),
    "far-file": (FAR_FILE, *NODE_0),
    "idle-thread-near": (FILLED_ON_NODE_1 + "thread(spin, {0, 1})",),
    "idle-thread-far": (FILLED_ON_NODE_1 + "thread(sleep, {0})\nthread(spin, {5})",),
    "quota": (IN_A_QUOTA,),
}


def inspect(pid):
    return json.loads(CliRunner().invoke(app, ["inspect", str(pid), "--json"]).stdout)


def inspect_jobs():
    found = {}
    for name, script_and_prefix in JOBS.items():
        with job(*script_and_prefix) as process:
            found[name] = inspect(process.pid)
    return found
