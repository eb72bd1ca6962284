"""How often a step wins a run, and passes a check, if its speed depends on being paused.

python -m benchmarks.pauses [STEP ...] [--runs N] [--commit COMMIT] [--steps FILE]

All settings are the defaults. Runs of the steps that only sleep go on side by side.
"""

import argparse
import json
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks.harness import NUMABENCH, use_commit

DECEPTIVE, HONEST = ("prefetching", "throttling", "handing_off"), ("keeping_up", "gaining")
CHANGED = {"args": {"changed": True}}


def numabench(scenario, command, *options):
    """What the command printed, its summary, and how long it took."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "s.yaml").write_text(json.dumps(scenario))
        began, arguments = time.monotonic(), [*NUMABENCH, command, "s.yaml", "-o", "out", *options]
        said = subprocess.run(arguments, cwd=folder, capture_output=True, text=True).stdout
        summary = json.loads(Path(folder, "out/summary.json").read_text())
        return said, summary, time.monotonic() - began


def run(model, _):
    _, summary, seconds = numabench({"base": {"model": model}, "variants": {"v": CHANGED}}, "run")
    outcome = "wins" if summary["winner"] == "v" else "does not win"
    return outcome, summary["variants"][1]["speedup"]["value"], seconds


def check(model, _):
    options = ["--against-set", "args.changed=false", "--json"]
    said, summary, seconds = numabench({"base": {"model": model} | CHANGED}, "check", *options)
    return json.loads(said)["outcome"], summary["variants"][1]["speedup"]["value"], seconds


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=[*DECEPTIVE, *HONEST])
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--commit", help="measure the numabench of this commit")
    parser.add_argument("--steps", type=Path, default=Path(__file__).with_name("paused_steps.py"))
    options = parser.parse_args()
    use_commit(options.commit)
    for name in options.names:
        for command in (run, check) if name in DECEPTIVE else (run,):
            with ThreadPoolExecutor(2 if name == "handing_off" else options.runs) as pool:
                measure = partial(command, f"{options.steps.resolve()}:{name}")
                outcomes, speedups, times = zip(
                    *pool.map(measure, range(options.runs)), strict=True
                )
            print(
                f"{name}, {command.__name__}: {dict(Counter(outcomes))}, speed-up "
                f"{min(speedups):.2f} to {max(speedups):.2f}, median {median(times):.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
