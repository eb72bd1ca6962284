"""This tree and an earlier commit take turns at that commit's resnet.yaml.

python -m benchmarks.release [COMMIT] [--runs N] [--keep DIR]
"""

import argparse
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from numabench.machine.git import check_out

TREE = Path(__file__).parents[1]


def measure(package_root, scenario, output):
    command = [sys.executable, "-P", "-m", "numabench", "run", scenario, "-o", output]
    began = time.monotonic()
    env = os.environ | {"PYTHONPATH": str(package_root)}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    print(done.stdout)
    return json.loads((output / "summary.json").read_text()) | {"wall_s": time.monotonic() - began}


def half_widths(summary, names):
    speedups = [variant["speedup"] for variant in summary["variants"] if variant["name"] in names]
    return [math.log(one["high"] / one["low"]) / 2 if one["low"] else math.inf for one in speedups]


def describe(summary, names):
    variants = {variant["name"]: variant for variant in summary["variants"]}
    bounds = [b for v in variants.values() if (b := v.get("could_beat_winner_by")) is not None]
    return (
        f"{summary['rounds']} rounds in {summary['wall_s']:.0f} s, "
        f"{summary['timed_s'] / summary['wall_s']:.1%} in timed steps, "
        f"median half-width {median(half_widths(summary, names)):.1%}, "
        f"intra_op=1 is {variants['intra_op=1']['verdict']}"
        + (f", no variant could beat the winner by over {max(bounds):.1%}" if bounds else "")
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("commit", nargs="?", default="294c9c3")
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a folder in which the runs are kept")
    options = parser.parse_args()
    roots = {"this tree": TREE, options.commit: check_out(TREE, options.commit).root}
    scenario = roots[options.commit] / "scenarios/resnet.yaml"

    widths, names = {side: [] for side in roots}, None
    with tempfile.TemporaryDirectory() as scratch:
        for number in range(options.runs):
            for side, root in roots.items():
                output = Path(options.keep or scratch, f"{side} {number}")
                summary = measure(root, scenario, output)
                # Both sides are judged on the same variants, without baselines and duplicates.
                names = names or [
                    v["name"] for v in summary["variants"] if v["verdict"] and not v["same_as"]
                ]
                widths[side] += half_widths(summary, names)
                print(f"{side}: {describe(summary, names)}\n", flush=True)
    now, then = map(median, widths.values())
    print(f"median half-width: {now:.1%} against {then:.1%}, a ratio of {now / then:.2f}")


if __name__ == "__main__":
    main()
