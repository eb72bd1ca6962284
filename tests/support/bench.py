"""Using numabench as a user would, in a folder of the test's own."""

import json
import os
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import psutil
import pytest

import numabench
from tests.support.shortcuts import run_forked, shortcuts

REPOSITORY = Path(__file__).parents[2]
NUMABENCH = [sys.executable, "-m", "numabench"]
BRIEF = {"rounds": 2, "min_time": 0.1, "confirm": False}


def require(present, reason):
    """A missing rig is a skip on a developer's machine, and a failure in CI."""
    if not present:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


def require_two_cpus():
    require(len(os.sched_getaffinity(0)) > 1, "needs two CPUs")
    return sorted(os.sched_getaffinity(0))[:2]


def by_name(document):
    return {variant["name"]: variant for variant in document["variants"]}


def warnings_of(summary, code):
    return [warning for warning in summary["warnings"] if warning["code"] == code]


def wait_until(condition):
    """The limit only keeps a broken build from hanging."""
    give_up = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < give_up
        time.sleep(0.02)


def heed_interrupts():
    """The suite may be a background job, which ignores SIGINT, or under nohup, SIGHUP."""
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Bench:
    def __init__(self, folder):
        self.folder = folder
        self.out = folder / "out"
        shutil.copy(Path(__file__).with_name("plain.py"), folder)

    def write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text), encoding="utf-8")
        return path

    def scenario(self, **sections):
        """The seed is fixed, so that no test depends on the turns or the arrivals that it draws."""
        measure = {"seed": 1} | sections.get("measure", BRIEF)
        return self.write("s.yaml", json.dumps(sections | {"measure": measure}, ensure_ascii=False))

    def cli(self, *arguments, prefix=(), env=None, **options):
        """Run a command in a process of its own, which is a fork unless it must really start."""
        where = {"cwd": self.folder, "env": os.environ if env is None else env}
        if prefix or options or not (done := run_forked(arguments, **where)):
            command = [*prefix, *NUMABENCH, *map(str, arguments)]
            done = subprocess.run(command, capture_output=True, text=True, **where, **options)
        assert "numabench/cli/" not in done.stderr, done.stderr
        return done

    def start(self, *arguments):
        command = [*NUMABENCH, *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen(command, cwd=self.folder, preexec_fn=heed_interrupts, **pipes)

    def run(self, **sections):
        """In this process, which is quicker, and returns the summary."""
        with shortcuts():
            numabench.run(self.scenario(**sections), output=self.out)
        return self.summary()

    def summary(self):
        return json.loads((self.out / "summary.json").read_text())

    def records(self, kind):
        path = self.out / "records.jsonl"
        lines = path.read_text().split("\n")[:-1] if path.exists() else []
        return [record for record in map(json.loads, lines) if record["kind"] == kind]
