"""How good `tune` is: python -m benchmarks.tuning planted | flat | recipe RUN"""

import json
import random
import shlex
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from itertools import product
from pathlib import Path
from statistics import fmean

from benchmarks import landscape
from benchmarks.harness import NUMABENCH, timed
from numabench.analysis.stats.intervals import RISK, ratio_of_means

RANDOM = [sys.executable, "-m", "benchmarks.tuning", "random"]
PLAIN_SCRIPT = """
import time, keras, numpy as np, tensorflow as tf
model = keras.applications.ResNet50(weights=None)
x = tf.constant(np.random.rand(1, 224, 224, 3), "float32")
call = lambda x: model(x, training=False)
step = compile_step(model, call, x) if "compile_step" in dir() else tf.function(call)
for _ in range(5):
    step(x).numpy()
print(flush=True)
while input():
    began, steps = time.perf_counter(), 0
    while time.perf_counter() - began < 1:
        step(x).numpy()
        steps += 1
    print(steps / (time.perf_counter() - began), flush=True)
"""


def search(command, seed, budget_s, **args):
    """The winner's true cost over the best there is, whether it is a variant, and the wall time."""
    scenario = {
        "base": {"model": f"{landscape.__file__}:build", "args": {"seed": seed, **args}},
        "sweep": {f"args.{key}": list(range(1, size)) for key, size in landscape.SIZES.items()},
    }
    with tempfile.TemporaryDirectory() as folder:
        path, out = Path(folder, "s.yaml"), Path(folder, "out")
        path.write_text(json.dumps(scenario))
        wall_s = timed([*command, "tune", path, "-o", out, "--budget", f"{budget_s}s"])
        summary = json.loads((out / "summary.json").read_text())
    winner = next(v for v in summary["variants"] if v["name"] == summary["winner"])
    every = product(*map(range, landscape.SIZES.values()))
    best = min(
        landscape.true_cost(seed, **dict(zip(landscape.SIZES, v, strict=True))) for v in every
    )
    regret = landscape.true_cost(**winner["settings"]["args"]) / best
    return regret, winner["name"] != "baseline", wall_s / budget_s


def planted():
    for name, command in (("tune", NUMABENCH), ("random search", RANDOM)):
        with ThreadPoolExecutor(10) as pool:
            found = list(pool.map(lambda seed, c=command: search(c, seed, 300), range(1, 11)))
        regrets, _, walls = zip(*found, strict=True)
        print(
            f"{name}: within 3% in {sum(r <= 1.03 for r in regrets)} of {len(regrets)}, on average "
            f"{fmean(regrets) - 1:.1%} off; {min(walls):.0%} to {max(walls):.0%} of the budget",
            flush=True,
        )


def flat():
    with ThreadPoolExecutor(10) as pool:
        found = list(pool.map(lambda _: search(NUMABENCH, 0, 60, start_s=0), range(40)))
    print(f"a gain claimed in {sum(claimed for _, claimed, _ in found)} of {len(found)}")


def random_search():
    """The same stages and the same time, with candidates drawn blindly."""
    from numabench.cli import main
    from numabench.experiment.search import stages

    def blindly(space, *_, **__):
        return (tuple(random.randrange(len(axis)) for axis in space.axes) for _ in range(999))

    stages.suggestions, stages._SCREENED = blindly, 0
    del sys.argv[1]
    main()


def recipe(folder):
    """A ResNet-50 search's recipe and the defaults, in plain processes that take turns."""
    summary = json.loads(Path(folder, "summary.json").read_text())
    variants = {variant["name"]: variant for variant in summary["variants"]}
    rates = [_round([variants["baseline"], variants[summary["winner"]]]) for _ in range(5)]
    plain, tuned = zip(*rates, strict=True)
    print("reported:", variants[summary["winner"]]["speedup"])
    print("without numabench:", ratio_of_means(tuned, plain).interval(RISK))


def _round(variants):
    sides = [_start(variant["recipe"]) for variant in variants]
    rates = [0, 0]
    for side in [0, 1, 1, 0] * 3:
        for process in sides[side]:
            print("go", file=process.stdin, flush=True)
        rates[side] += sum(float(process.stdout.readline()) for process in sides[side])
    for process in (process for side in sides for process in side):
        process.communicate("\n")
    return rates


def _start(recipe):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    program = shlex.join([sys.executable, "-c", recipe["python"] + PLAIN_SCRIPT])
    lines = [line.rstrip(" &") for line in recipe["shell"].splitlines() if "your_script" in line]
    commands = [line.replace("python your_script.py", program) for line in lines]
    processes = [subprocess.Popen(c, shell=True, text=True, **pipes) for c in commands]
    for process in processes:
        process.stdout.readline()
    return processes


if __name__ == "__main__":
    jobs = {"planted": planted, "flat": flat, "recipe": recipe}
    random_search() if sys.argv[1] == "random" else jobs[sys.argv[1]](*sys.argv[2:])
