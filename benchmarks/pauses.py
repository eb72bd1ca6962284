"""How often a step wins a run, and passes a check, if its speed depends on being paused.

All settings are the defaults. Runs of the steps that only sleep go on side by side.
"""

import json
import subprocess
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median

from benchmarks import paused_steps as steps
from benchmarks.harness import NUMABENCH, TINY, chosen_parts, parser_for

DECEPTIVE = (steps.prefetching, steps.throttling, steps.handing_off)
HONEST = (steps.keeping_up, steps.gaining)
CHANGED = {"args": {"changed": True}}


def numabench(scenario, command, *options):
    """What the command printed, its summary, and how long it took."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "s.yaml").write_text(json.dumps(scenario))
        began, arguments = time.monotonic(), [*NUMABENCH, command, "s.yaml", "-o", "out", *options]
        said = subprocess.run(arguments, cwd=folder, capture_output=True, text=True).stdout
        summary = json.loads(Path(folder, "out/summary.json").read_text())
        return said, summary, time.monotonic() - began


def run(model, measure, _):
    scenario = {"base": {"model": model}, "variants": {"v": CHANGED}, "measure": measure}
    _, summary, seconds = numabench(scenario, "run")
    outcome = "wins" if summary["winner"] == "v" else "does not win"
    return outcome, summary["variants"][1]["speedup"]["value"], seconds


def check(model, measure, _):
    scenario = {"base": {"model": model} | CHANGED, "measure": measure}
    options = ["--against-set", "args.changed=false", "--json"]
    said, summary, seconds = numabench(scenario, "check", *options)
    return json.loads(said)["outcome"], summary["variants"][1]["speedup"]["value"], seconds


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--runs", type=int, default=10)
    options, chosen = chosen_parts(parser, [*DECEPTIVE, *HONEST])
    for step in chosen:
        name = step.__name__
        for command in (run, check) if step in DECEPTIVE else (run,):
            once = partial(command, f"{steps.__file__}:{name}", TINY if options.tiny else {})
            with ThreadPoolExecutor(2 if step is steps.handing_off else options.runs) as pool:
                outcomes, speedups, times = zip(*pool.map(once, range(options.runs)), strict=True)
            print(
                f"{name}, {command.__name__}: {dict(Counter(outcomes))}, speed-up "
                f"{min(speedups):.2f} to {max(speedups):.2f}, median {median(times):.0f} s",
                flush=True,
            )


if __name__ == "__main__":
    main()
