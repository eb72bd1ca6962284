"""Ranks against a job that is written by hand, and the wait for input against its true value.

python -m benchmarks.training ranks
python -m benchmarks.training input
python -m benchmarks.training ceiling waits|competes [--tiny]
"""

import os
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from benchmarks.harness import run
from numabench.analysis.stats.intervals import RISK, ratio_of_means
from numabench.machine.discovery.sysfs import read_topology
from numabench.machine.kernel.private_network import PrivateNetwork
from numabench.plan.ranks import rank_env, usual_ports
from numabench.runner.inspection import resident
from tests.support.workloads import planned

BY_HAND = Path(__file__).with_name("ranks_by_hand.py")
FIT_SCRIPT = Path(__file__).with_name("planted_pipeline.py")
FED_SCRIPT = Path(__file__).with_name("fed_script.py")
LAUNCHES, TURNS, STEPS = 5, 40, 4


def ranks():
    """Both jobs are resident, and take turns. Each launch gives one pair of mean step times."""
    with tempfile.TemporaryDirectory() as folder:
        model = f"{folder}/convnet.keras"
        save = "from numabench.workloads.tensorflow.models.builtin import build\n"
        save += f"build('convnet', {{}}).save({model!r})"
        subprocess.run([sys.executable, "-c", save], check=True, capture_output=True)
        job = planned(model=model, mode="training", batch=16, instances=2, sync=True)
        ours, by_hand = zip(*(_alternate(job, model) for _ in range(LAUNCHES)), strict=True)
    print("a trial's step over the hand-written one:", ratio_of_means(ours, by_hand).interval(RISK))


def _alternate(job, model):
    with ExitStack() as stack:
        network = stack.enter_context(closing(PrivateNetwork()))
        by_hand = [stack.enter_context(_start_by_hand(job, n, model, network)) for n in (0, 1)]
        stack.callback(lambda: [rank.kill() for rank in by_hand])
        [trial] = stack.enter_context(resident([job], Path(), read_topology()))
        _turn_by_hand(by_hand)
        by_hand_s = 0
        for _ in range(TURNS):
            with trial.awake("turn"):
                trial.take_turn(lambda _: (1, STEPS))
            by_hand_s += _turn_by_hand(by_hand)
        return sum(trial.instances[0].seconds) / (TURNS * STEPS), by_hand_s / TURNS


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


def input_share():
    """The true share is what a step gains when its batch is in memory already."""
    command = [sys.executable, str(FIT_SCRIPT), "{args.delay_ms}", "{args.source}"]
    variants = {
        "cured": {"data.parallel_maps": 8, "data.threads": 8},
        "keeps up": {"args.delay_ms": 0},
        "in memory": {"args.source": "memory"},
    }
    base = {"command": command, "batch": 32, "args": {"delay_ms": 30, "source": "file"}}
    summary = run({"base": base, "variants": variants, "measure": {"rounds": 5, "min_time": 2}})
    for one in summary["variants"]:
        print(one["name"], f"{one['step_ms']['mean']:.1f} ms", one["speedup"], one["input"])
    gains = summary["variants"][-1]["speedup"]
    print("true share:", {bound: round(1 - 1 / gain, 3) for bound, gain in gains.items()})
    print("winner:", summary["winner"])
    print("warnings:", [(one["code"], one["variant"]) for one in summary["warnings"]])


def ceiling(kind, *options):
    """`input.ceiling`, against the speed-up of the same script with its batches cached by hand."""
    size, rounds, min_time = (16, 1, 0.3) if "--tiny" in options else (32, 6, 2)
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
    {"ranks": ranks, "input": input_share, "ceiling": ceiling}[sys.argv[1]](*sys.argv[2:])
