"""Ranks against a job that is written by hand, and `input.ceiling` against a cache that is."""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.harness import chosen_parts, parser_for, run
from numabench.analysis.stats.intervals import RISK, ratio_of_means
from numabench.machine.discovery.sysfs import read_topology
from numabench.machine.kernel.private_network import PrivateNetwork
from numabench.plan.ranks import rank_env, usual_ports
from numabench.runner.inspection import resident
from tests.support.workloads import planned

BY_HAND = Path(__file__).with_name("ranks_by_hand.py")
FED_SCRIPT = Path(__file__).with_name("fed_script.py")
STEPS = 4


def ranks(tiny):
    """Both jobs are resident, and take turns. Each launch gives one pair of mean step times."""
    launches, turns = (1, 1) if tiny else (5, 40)
    with tempfile.TemporaryDirectory() as folder:
        model = f"{folder}/convnet.keras"
        save = "from numabench.workloads.tensorflow.models.builtin import build\n"
        save += f"build('convnet', {{}}).save({model!r})"
        subprocess.run([sys.executable, "-c", save], check=True, capture_output=True)
        job = planned(model=model, mode="training", batch=16, instances=2, sync=True)
        pairs = [_alternate(job, model, turns) for _ in range(launches)]
    ours, by_hand = zip(*pairs, strict=True)
    print("a trial's step over the hand-written one:", ratio_of_means(ours, by_hand).interval(RISK))


def _alternate(job, model, turns):
    with ExitStack() as stack:
        network = stack.enter_context(closing(PrivateNetwork()))
        by_hand = [stack.enter_context(_start_by_hand(job, n, model, network)) for n in (0, 1)]
        stack.callback(lambda: [rank.kill() for rank in by_hand])
        [trial] = stack.enter_context(resident([job], Path(), read_topology()))
        _turn_by_hand(by_hand)
        by_hand_s = 0
        for _ in range(turns):
            with trial.awake("turn"):
                trial.take_turn(lambda _: (1, STEPS))
            by_hand_s += _turn_by_hand(by_hand)
        return sum(trial.instances[0].seconds) / (turns * STEPS), by_hand_s / turns


def _start_by_hand(job, rank, model, network):
    as_user = ["--user", "--preserve-credentials"] if os.geteuid() else []
    enter = ["nsenter", f"--target={network.holder_pid}", "--net", *as_user]
    command = [*enter, *job.instances[rank].command, sys.executable, BY_HAND, model]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    env = os.environ | rank_env(job, rank, usual_ports(job))
    return subprocess.Popen(command, env=env, text=True, **pipes)


def _turn_by_hand(processes):
    for rank in processes:
        print(STEPS, file=rank.stdin, flush=True)
    first_s, _ = (float(rank.stdout.readline()) for rank in processes)
    return first_s


def waits(tiny):
    _ceiling("waits", tiny)


def competes(tiny):
    _ceiling("competes", tiny)


def _ceiling(kind, tiny):
    """`input.ceiling`, against the speed-up of the same script with its batches cached by hand."""
    size, rounds, min_time = (16, 1, 0.3) if tiny else (32, 6, 2)
    command = [sys.executable, str(FED_SCRIPT), kind, "{args.source}", str(size)]
    summary = run(
        {
            "base": {"command": command, "batch": 32, "args": {"source": "live"}},
            "variants": {"cached": {"args.source": "cached"}},
            "measure": {"rounds": rounds, "min_time": min_time, "confirm": False},
        }
    )
    live, cached = summary["variants"]
    print(f"{live['step_ms']['mean']:.1f} ms a step; input: {live['input']}")
    print(f"cached by hand: {cached['speedup']}; its own ceiling: {cached['input']['ceiling']}")
    print(
        f"ceiling over that: {live['input']['ceiling']['value'] / cached['speedup']['value']:.3f}"
    )


if __name__ == "__main__":
    options, parts = chosen_parts(parser_for(__doc__), [ranks, waits, competes])
    for part in parts:
        part(options.tiny)
