"""Store small runs of the installed numabench, and its public surface, for later releases' tests.

Run it once for each released format, at the released commit:

    python -m tests.released.record tests/released/format-N
"""

import json
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.support.bench import BRIEF, Bench, wait_until
from tests.support.surface import json_fields, surface

PLAIN = {"model": "plain.py:fixed", "args": {"jitter": 0.01}}
SCENARIOS = {
    "run": {
        "base": {"model": "mlp", "args": {"features": 256, "width": 512, "depth": 1}},
        "vary": {"intra_op": [1], "instances": [2], "device": ["gpu:0"], "smt": [False]},
        "variants": {"broken": {"inputs": {"nothing": {"shape": [1]}}}},
        "measure": BRIEF | {"rounds": 3, "min_time": 0.03},
    },
    "interrupted": {"base": PLAIN, "vary": {"args.ms": [5]}, "measure": BRIEF | {"rounds": 4}},
    "check": {"base": PLAIN, "measure": BRIEF | {"rounds": 4}},
    "search": {"base": PLAIN, "vary": {"args.ms": [5, 20]}, "measure": BRIEF},
    "confirmed": {
        "base": {"model": "plain.py:deceptive"},
        "variants": {"stalling": {"args": {"kind": "stalling", "ms": 12}}, "fair": {"args.ms": 16}},
        "measure": {"rounds": 3, "min_time": 0.3, "long_trial": 400, "confirm": True},
    },
    "nightly": {"base": PLAIN, "measure": BRIEF | {"rounds": 4}},
}
JSON_COMMANDS = [
    "plan run.yaml --json",
    "topology --json",
    "compare history/1 history/3 --json",
    "history history --json",
    "check check.yaml --against-set args.ms=5 --json",
    "export run --format bmf",
    "export run --format github",
    "graph diff run:intra_op=1 --json",
]
DERIVED = ("*.html", "plots", "timeline.*", "trials", "results", "__pycache__", "pids")


def measure(bench):
    for name, scenario in SCENARIOS.items():
        bench.write(f"{name}.yaml", json.dumps(scenario) + "\n")
    bench.cli("run", "run.yaml", "-o", "run")
    bench.cli("check", "check.yaml", "--against-set", "args.ms=5", "-o", "check")
    bench.cli("run", "confirmed.yaml", "-o", "confirmed")
    bench.cli("tune", "search.yaml", "-o", "search")
    for night, step_ms in enumerate((10, 10, 15), 1):
        step = f"base.args.ms={step_ms}"
        bench.cli("run", "nightly.yaml", "--set", step, "-o", f"history/{night}")
    bench.cli("history", "history", "--pin", "history/1")

    process = bench.start("run", "interrupted.yaml", "-o", "out")
    wait_until(lambda: len(bench.records("round")) >= 2)
    process.send_signal(signal.SIGINT)
    process.communicate()
    bench.out.rename(bench.folder / "interrupted")


def printed_fields(bench, command):
    return sorted(set(json_fields(json.loads(bench.cli(*command.split()).stdout))))


def main(target):
    with tempfile.TemporaryDirectory() as folder:
        bench = Bench(Path(folder))
        measure(bench)
        printed = {command: printed_fields(bench, command) for command in JSON_COMMANDS}
        bench.write("surface.json", json.dumps(surface() | {"json": printed}, indent=1) + "\n")
        shutil.copytree(folder, target, ignore=shutil.ignore_patterns(*DERIVED))
    subprocess.run(["du", "-sh", target], check=True)


if __name__ == "__main__":
    main(sys.argv[1])
