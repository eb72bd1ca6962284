"""Each benchmark still runs and prints its figures, at a size that says nothing of speed."""

import io
import os
import re
import runpy
import subprocess
import sys
from contextlib import chdir, redirect_stdout
from importlib.util import find_spec
from unittest.mock import patch

import pytest

from benchmarks.harness import NUMABENCH
from tests.support import shortcuts
from tests.support.bench import REPOSITORY, require, require_two_cpus
from tests.support.driver import MockHost

NUMBER = r"[-+]?\d[\d.,]*(?:e[-+]\d+)?"

# The arguments of a benchmark, and patterns of what it prints, in which # stands for a number.
SMOKE_TESTS = {
    "changes --runs 1": ["1 rounds, ", r"true speed-up of 0\.9804 is met to within #%"],
    "confirmed minilm overhead": [
        "20 a second kept 100 ms in # of 1 runs",
        "JSON: # ms of CPU",
        "binary: # ms of CPU",
    ],
    "coverage --noise drift": [
        "drift +7 variants.* half-width #%",
        "wrong interval in # of 6 runs",
    ],
    "cycling": ["batch 32, # µs a step: cycling adds #%", "one batch {'mean': #.*'value': #"],
    "false_passes gate late_nan bisect --runs 1": [
        "gate: right in # of 1",
        "late_nan: right in 1 of 1",
        "bisect: right in # of 1",
    ],
    # On a busy machine, so short a trial may have no steady figure.
    "gate slower --runs 1": ["'value': #|never settled|get #% slower", r"slower: {'\w+': 1}"],
    "graphs results/example": ["1,000 nodes: # s", "example: graphs took # of # s"],
    "history": ["10 of 10 planted changes found to within 2 runs, and 0 others", "30 runs: .*# s"],
    "identical": [
        f"{tool}: RMS error #%.* of 1 pairs" for tool in ("numabench", "pyperf", "shell")
    ],
    "instances": ["4 instances: # s of the runner's CPU time", "from 2 to 4: # times"],
    "overheads": [
        "numabench plan: # s",
        "numabench.steps, with its reports: # µs",
        "the runner, over # steps: [1-9]\\d* MiB",
        "ten times the variants: #× the time",
        "64 nodes: # s",
        "placement in quick.yaml: #% of the run",
        "triad: # GB/s, #% of a compiled loop",
        "over a hand-written one: #",
    ],
    "pauses throttling --runs 1": ["throttling, run: {.*: 1}, speed-up #", "check: {.*: 1}"],
    "quality simulation 2": [r"5000 \| #% \| #% \| #%"],
    "real_text": [r"step over the loop's: # \(# to #\)"],
    "report --case usual --repeats 1": ["usual: 14 variants, 4,200 steps", "# MiB of page"],
    "roofline counts": [r"\w+: # of # GFLOP"],
    "runtimes steps": ["onnxruntime over the loop by hand: {'value': #, 'low': #"],
    "serving": ["p99 at #% load: # for #", "capacity: # for #", "with a stall: # for #"],
    "swapping": ["convnet, # nodes: # s", "predicted batch # -> #", "swapped: .* error #%"],
    "training ranks waits": [r"hand-written one: \w+\(value=#", "ceiling over that: #"],
}
SIZED_BY_ARGUMENTS = ("quality",)
NEEDS_TOKENIZERS = ("confirmed", "real_text")
# These change their whole process, or need it to be the main module.
NEEDS_OWN_PROCESS = ("coverage", "instances", "swapping", "telemetry")
REALLY_RUN = subprocess.run


def run_or_fork(command, *, cwd=".", check=False, **options):
    """Stand in for `subprocess.run`, and fork numabench's commands where that is possible."""
    if list(command[: len(NUMABENCH)]) == NUMABENCH:
        arguments = list(map(str, command[len(NUMABENCH) :]))
        if done := shortcuts.run_forked(arguments, cwd=cwd, env=os.environ):
            assert not (check and done.returncode), done.stderr
            return done
    return REALLY_RUN(command, cwd=cwd, check=check, **options)


def printed_by(arguments, env=None):
    name, *options = arguments.split()
    options += [] if name in SIZED_BY_ARGUMENTS else ["--tiny"]
    if name in NEEDS_OWN_PROCESS:
        command = [sys.executable, "-m", f"benchmarks.{name}", *options]
        return subprocess.check_output(command, cwd=REPOSITORY, env=env, text=True)
    with (
        chdir(REPOSITORY),
        patch("sys.argv", [name, *options]),
        patch("subprocess.run", run_or_fork),
        redirect_stdout(io.StringIO()) as printed,
    ):
        runpy.run_module(f"benchmarks.{name}", run_name="__main__")
    return printed.getvalue()


@pytest.mark.rig
@pytest.mark.parametrize("arguments", SMOKE_TESTS, ids=lambda arguments: arguments.split()[0])
def test_a_benchmark_prints_its_figures(arguments):
    require_two_cpus()
    if arguments.startswith(NEEDS_TOKENIZERS):
        require(find_spec("tokenizers"), "needs tokenizers: pip install -e '.[dev]'")
    printed = printed_by(arguments)
    for pattern in SMOKE_TESTS[arguments]:
        assert re.search(pattern.replace("#", NUMBER), printed), (pattern, printed)


@pytest.mark.rig
def test_the_telemetry_benchmark_prints_its_figures_on_a_mock_card(bench):
    step = bench.write("step.py", "import plain\nbuild = lambda: plain.on_mock_gpu(1)")
    printed = printed_by(f"telemetry --step {step}:build", MockHost(bench).env)
    assert re.search(rf"{NUMBER}% \[.*\]  NVML is asked between turns", printed), printed


def test_each_benchmark_is_cited_by_a_page_and_has_a_smoke_test():
    modules = {path.stem: path.read_text() for path in REPOSITORY.glob("benchmarks/[!_]*.py")}
    helpers = {
        name
        for name in modules
        for other, text in modules.items()
        if other != name and re.search(rf"benchmarks(\.| import ){name}\b|\b{name}\.py", text)
    }
    manual = "".join(page.read_text() for page in REPOSITORY.glob("docs/*.md"))
    cited = set(re.findall(r"\bbenchmarks\.([a-z_]+)", manual))
    assert modules.keys() - helpers <= cited
    assert cited == {arguments.split()[0] for arguments in SMOKE_TESTS} | {"telemetry"}
