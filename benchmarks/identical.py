"""Five identical copies of convnet, so that every true ratio is 1, under three tools in turn."""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyperf
from scipy.stats import ttest_ind

from benchmarks.harness import SLEEPING, TINY, parser_for, run, timed

RIVALS = [sys.executable, "-m", "benchmarks.rivals"]


class Size(NamedTuple):
    copies: int
    seconds_each: int
    model: str


FULL, SMALL = Size(5, 20, "convnet"), Size(2, 0, SLEEPING)


def with_numabench(size):
    # So small a threshold keeps the run from ending early, and any interval that misses 1 counts.
    measure = {"budget": size.copies * size.seconds_each, "threshold": "0.01%"}
    summary = run(
        {
            "base": {"model": size.model, "batch": 32},
            "variants": {f"copy-{n}": {} for n in range(1, size.copies)},
            "measure": measure if size.seconds_each else TINY,
        }
    )
    share = summary["timed_s"] / summary["wall_s"]
    print(f"  {summary['rounds']} rounds, {share:.0%} of the wall time in timed steps")
    copies = summary["variants"][1:]
    return [(copy["speedup"]["value"], copy["verdict"] in ("faster", "slower")) for copy in copies]


def with_shell_loop(size):
    loop = [*RIVALS, size.model, "loop"]
    script = f'for copy in $(seq {size.copies}); do "$@" {size.seconds_each - 1}; done'
    output = subprocess.run(["sh", "-c", script, "sh", *loop], capture_output=True, check=True)
    first, *others = map(json.loads, output.stdout.splitlines())
    return [
        (np.mean(first) / np.mean(times), ttest_ind(first, times, equal_var=False).pvalue < 0.05)
        for times in others
    ]


def with_pyperf(size):
    """Two processes for each copy, which is what fits, with as many values as fill the time."""
    with tempfile.TemporaryDirectory() as folder:
        files, values = (
            [Path(folder, f"{copy}.json") for copy in range(size.copies)],
            20 if size.seconds_each else 2,
        )
        for file in files:
            options = ["--processes=2", "--loops=8", "--warmups=1", f"--values={values}"]
            spare_s = size.seconds_each - timed(
                [*RIVALS, size.model, *options, "--copy-env", "-o", file]
            )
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
    parser = parser_for(__doc__)
    parser.add_argument("--runs", type=int, default=1)
    parser.add_argument("--tools", nargs="+", choices=TOOLS, default=list(TOOLS))
    options = parser.parse_args()

    results = {name: [] for name in options.tools}
    for _ in range(options.runs):
        for name in random.sample(options.tools, len(options.tools)):
            began = time.monotonic()
            results[name].append(TOOLS[name](SMALL if options.tiny else FULL))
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
