"""Latencies and capacities, against queueing theory and against MLPerf's LoadGen.

python -m benchmarks.serving theory|loadgen|six|tuner
"""

import json
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

import numpy as np
import yaml
from scipy import stats

from benchmarks import loadgen
from benchmarks.harness import NUMABENCH, run, timed
from tests.support import queue_theory

FIXED_STEP = f"{Path(__file__).with_name('fixed_step.py')}:build"
FIVE_MS_MODEL = {"model": "convnet", "batch": 16}
LIMIT_MS = 30
CAPACITY = {"base": FIVE_MS_MODEL | {"rate": "max"}, "goal": {"limits": {"p99_ms": LIMIT_MS}}}
STALL_MS, STALL_EVERY = 200, 1000


def _beside_theory(title, measured, predicted):
    print(f"{title}: {measured:.4g} for {predicted:.4g}, off by {measured / predicted - 1:+.1%}")


def theory(seconds=120):
    """The steps sleep, so all runs go on side by side. A p99 near saturation needs many."""
    cases = [{"rate": 100}] * 2 + [{"rate": 156}] * 6
    cases += [{"rate": "max"}, {"rate": 100, "args": {"stall_every": STALL_EVERY}}]
    measure = {"rounds": 1, "min_time": seconds, "confirm": False}

    def measured(case):
        goal = CAPACITY["goal"] if case["rate"] == "max" else {}
        scenario = {"base": {"model": FIXED_STEP} | case, "goal": goal, "measure": measure}
        return run(scenario)["variants"][0]

    with ThreadPoolExecutor(len(cases)) as pool:
        *fixed, highest, stalling = pool.map(measured, cases)
    for rate in (100, 156):
        runs = [one for one in fixed if one["settings"]["rate"] == rate]
        step_ms = fmean(one["step_ms"]["mean"] for one in runs)
        load = rate * step_ms / 1e3
        for key, formula in (
            ("mean", queue_theory.mean_latency),
            ("p99", queue_theory.p99_latency),
        ):
            found = fmean(one["requests"]["latency_ms"][key] for one in runs)
            _beside_theory(f"{key} at {load:.0%} load", found, formula(step_ms, load))
    predicted = 1e3 * queue_theory.capacity(highest["step_ms"]["mean"], LIMIT_MS)
    _beside_theory("capacity", highest["requests"]["capacity_per_s"]["value"], predicted)

    # The requests behind a stall wait for anything up to its length, until the backlog is gone.
    step_ms = stalling["step_ms"]["p50"]
    load = 100 * step_ms / 1e3
    share_behind = 100 * STALL_MS / 1e3 / (1 - load) / STALL_EVERY
    predicted = STALL_MS * (1 - 0.01 / share_behind) + queue_theory.mean_latency(step_ms, load)
    _beside_theory("p99 with a stall", stalling["requests"]["latency_ms"]["p99"], predicted)


def against_loadgen(pairs=80, seconds=1):
    """Short turns in one process, since a drift of 10% in the step can double a p99 at this load.

    The step has one thread, which leaves LoadGen a core.
    """
    settings, ratios = {"model": "convnet", "batch": 8, "intra_op": 1}, []
    with loadgen.served(settings) as (p99_under_loadgen, own_turn):
        rate = 100
        for _ in range(pairs + 1):
            ours = own_turn(rate, seconds)
            p99_ms = np.quantile(ours.latencies_ns, 0.99, method="higher") / 1e6
            ratios.append(np.log(p99_ms / p99_under_loadgen(rate, seconds)))
            rate = 0.7e9 / np.median(ours.times_ns)
    low, high = np.exp(stats.ttest_1samp(ratios[1:], 0).confidence_interval())
    print(f"p99 over LoadGen's: {np.exp(np.mean(ratios[1:])):.2f} ({low:.2f} to {high:.2f})")


def six():
    alone = {"instances": 2, "intra_op": 1, "inter_op": 1}
    variants = {
        "one thread": {"intra_op": 1},
        "frozen": {"freeze": True},
        "batched": {"batching": {"size": 2}},
        "two": alone,
        "two frozen": alone | {"freeze": True},
    }
    # So small a threshold keeps the close variants running to the end.
    summary = run(CAPACITY | {"variants": variants, "measure": {"budget": "5m", "threshold": "1%"}})
    print(f"{summary['wall_s']:.0f} s")
    for one in summary["variants"]:
        found = one["requests"]["capacity_per_s"]
        width = found and found["low"] and f"±{np.log(found['high'] / found['low']) / 2:.1%}"
        print(one["name"], f"{one['step_ms']['mean']:.1f} ms", one["rounds"], found, width)


def tuner():
    space = {"instances": [2], "intra_op": [1], "inter_op": [1], "batching": [{"size": 2}]}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "s.yaml").write_text(json.dumps(CAPACITY | {"vary": space}))
        timed([*NUMABENCH, "tune", folder / "s.yaml", "--budget", "4m", "-o", folder / "out"])
        summary = json.loads((folder / "out/summary.json").read_text())
        best = yaml.safe_load((folder / "out/best.yaml").read_text())["base"]
    winner = next(one for one in summary["variants"] if one["name"] == summary["winner"])
    capacity = winner["requests"]["capacity_per_s"]
    print(winner["name"], best, capacity, flush=True)
    with loadgen.served(best | {"rate": 1}, len(winner["instances"])) as (p99_under_loadgen, _):
        p99_ms = p99_under_loadgen(capacity["low"], 40)
    print(f"at the lower bound: a p99 of {p99_ms:.1f} ms under LoadGen, for {LIMIT_MS} ms")


if __name__ == "__main__":
    {"theory": theory, "loadgen": against_loadgen, "six": six, "tuner": tuner}[sys.argv[1]]()
