"""Five identical copies of convnet, so that every true ratio is 1, under three tools in turn.

python -m benchmarks.identical [--runs N] [--bursty] [--tools numabench pyperf shell]
"""

import argparse
import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import pyperf
from scipy.stats import ttest_ind

from benchmarks.harness import competitor, run, timed

COPIES = 5
SECONDS_EACH = 20
RIVALS = [sys.executable, "-m", "benchmarks.rivals"]


def with_numabench():
    # So small a threshold keeps the run from ending early, and any interval that misses 1 counts.
    summary = run(
        {
            "base": {"model": "convnet", "batch": 32},
            "variants": {f"copy-{n}": {} for n in range(1, COPIES)},
            "measure": {"budget": COPIES * SECONDS_EACH, "threshold": "0.01%"},
        }
    )
    share = summary["timed_s"] / summary["wall_s"]
    print(f"  {summary['rounds']} rounds, {share:.0%} of the wall time in timed steps")
    copies = summary["variants"][1:]
    return [(copy["speedup"]["value"], copy["verdict"] in ("faster", "slower")) for copy in copies]


def with_shell_loop():
    script = f'for copy in $(seq {COPIES}); do "$@" loop {SECONDS_EACH - 1}; done'
    output = subprocess.run(["sh", "-c", script, "sh", *RIVALS], capture_output=True, check=True)
    first, *others = map(json.loads, output.stdout.splitlines())
    return [
        (np.mean(first) / np.mean(times), ttest_ind(first, times, equal_var=False).pvalue < 0.05)
        for times in others
    ]


def with_pyperf():
    """Two processes for each copy, which is what fits, with as many values as fill the time."""
    with tempfile.TemporaryDirectory() as folder:
        files, values = [Path(folder, f"{copy}.json") for copy in range(COPIES)], 20
        for file in files:
            options = ["--processes=2", "--loops=8", "--warmups=1", f"--values={values}"]
            spare_s = SECONDS_EACH - timed([*RIVALS, *options, "--copy-env", "-o", file])
            value_s = 8 * pyperf.Benchmark.load(str(file)).mean()
            values = max(10, values + round(spare_s / 2 / value_s))
        means = [pyperf.Benchmark.load(str(file)).mean() for file in files]
        compare = [sys.executable, "-m", "pyperf", "compare_to", files[0]]
        said = [subprocess.check_output([*compare, file], text=True) for file in files[1:]]
    return [
        (means[0] / mean, "not significant" not in text.lower())
        for mean, text in zip(means[1:], said, strict=True)
    ]


TOOLS = {"numabench": with_numabench, "pyperf": with_pyperf, "shell": with_shell_loop}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--bursty", action="store_true", help="beside a competing process")
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    options = parser.parse_args()

    results = {name: [] for name in options.tools}
    with competitor() if options.bursty else nullcontext():
        for _ in range(options.runs):
            for name in random.sample(options.tools, len(options.tools)):
                began = time.monotonic()
                results[name].append(TOOLS[name]())
                shown = [f"{ratio:.4f}{'*' * bool(called)}" for ratio, called in results[name][-1]]
                print(f"{name}, {time.monotonic() - began:.0f} s:", *shown, flush=True)
    for name, runs in results.items():
        ratios, called = np.moveaxis(np.array(runs), 2, 0)
        print(
            f"{name}: RMS error {np.sqrt(np.mean((ratios - 1) ** 2)):.2%}; a copy called different "
            f"in {called.any(axis=1).sum()} of {len(runs)} runs "
            f"({called.sum():.0f} of {called.size} pairs)"
        )


if __name__ == "__main__":
    main()
