"""This tree and an earlier commit take turns at that commit's resnet.yaml.

This tree gets half of that scenario's budget.
"""

import json
import math
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.harness import NUMABENCH, SLEEPING, TINY, parser_for, use_commit
from numabench.scenario.reading import read_file


def measure(scenario, budget_s, output):
    command = [*NUMABENCH, "run", scenario, "-o", output, "--set", f"measure.budget={budget_s}"]
    began = time.monotonic()
    print(subprocess.run(command, capture_output=True, text=True, check=True).stdout)
    return json.loads((output / "summary.json").read_text()) | {"wall_s": time.monotonic() - began}


def describe(summary):
    compared = [v for v in summary["variants"] if v["verdict"] and not v["same_as"]]
    speedups = [variant["speedup"] for variant in compared if variant["speedup"]["low"]]
    half_width = median(math.log(one["high"] / one["low"]) / 2 for one in speedups)
    bound = max(variant["could_beat_winner_by"] or 0 for variant in compared)
    agreed = {one["variant"]: one["agrees"] for one in summary["confirmations"]}
    return (
        f"{summary['rounds']} rounds in {summary['elapsed_s']:.0f} s; {summary['winner']} wins "
        f"({'confirmed' if agreed.get(summary['winner']) else 'not confirmed'}), and nothing "
        f"could beat it by over {bound:.1%}; {len(speedups)} of {len(compared)} variants have an "
        f"interval, with a median half-width of {half_width:.1%}"
    )


def main():
    parser = parser_for(__doc__)
    parser.add_argument("commit", nargs="?", default="9b44e31")
    parser.add_argument("--runs", type=int, default=2)
    parser.add_argument("--keep", type=Path, help="a folder in which the runs are kept")
    options = parser.parse_args()
    scenario = use_commit(options.commit) / "scenarios/resnet.yaml"
    budget_s = read_file(scenario).measure.budget_s
    with tempfile.TemporaryDirectory() as scratch:
        if options.tiny:
            sleeping = {"base": {"model": SLEEPING}, "vary": {"args.ms": [10]}, "measure": TINY}
            scenario = Path(scratch, "sleeping.yaml")
            scenario.write_text(json.dumps(sleeping))
        for number in range(options.runs):
            for commit, share in ((None, 0.5), (options.commit, 1)):
                use_commit(commit)
                side = commit or "this tree"
                output = Path(options.keep or scratch, f"{side} {number}")
                print(
                    f"{side}: {describe(measure(scenario, share * budget_s, output))}\n", flush=True
                )


if __name__ == "__main__":
    main()
