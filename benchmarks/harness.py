"""What the benchmarks share."""

import json
import multiprocessing
import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

from numabench.sides.side import side_at
from numabench.sources.git import commit_of

TREE = Path(__file__).parents[1]
NUMABENCH = [sys.executable, "-P", "-m", "numabench"]
PLANTED = f"{Path(__file__).with_name('planted.py')}:planted"


def use_commit(commit):
    """Make `NUMABENCH` run the code of this commit, or of this tree if it is `None`."""
    root = side_at(TREE, commit_of(TREE, commit)).root if commit else TREE
    os.environ["PYTHONPATH"] = str(root)
    return root


def run(scenario):
    """The summary of `numabench run`, with its wall time added."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scenario.yaml")
        path.write_text(json.dumps(scenario))
        wall_s = timed([*NUMABENCH, "run", path, "-o", Path(folder, "out")])
        return json.loads(Path(folder, "out/summary.json").read_text()) | {"wall_s": wall_s}


def timed(command):
    began = time.perf_counter()
    subprocess.run(command, check=True, capture_output=True)
    return time.perf_counter() - began


def _bursts():
    while True:
        time.sleep(random.expovariate(1))
        end = time.monotonic() + random.uniform(0.05, 0.6)
        while time.monotonic() < end:
            pass


@contextmanager
def competitor():
    """A process that keeps one CPU busy a quarter of the time, in bursts of up to 0.6 s."""
    process = multiprocessing.Process(target=_bursts, daemon=True)
    process.start()
    try:
        yield
    finally:
        process.kill()
