"""What the benchmarks share."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

TREE = Path(__file__).parents[1]
NUMABENCH = [sys.executable, "-P", "-m", "numabench"]
SLEEPING = f"{Path(__file__).with_name('fixed_step.py')}:build"
# The `measure` of a tiny run. Three rounds are the fewest that give every figure an interval.
TINY = {"rounds": 3, "min_time": 0.05, "confirm": False}


def parser_for(description):
    """The command line of a benchmark, with the `--tiny` that its smoke test passes."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tiny", action="store_true", help="only show that it still runs")
    return parser


def chosen_parts(parser, parts):
    """The options, and those of the functions `parts` that the command line names, or else all."""
    by_name = {part.__name__: part for part in parts}
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(by_name))
    options = parser.parse_args()
    if unknown := [name for name in options.parts if name not in by_name]:
        parser.error(f"no part is called {unknown[0]}; choose from {', '.join(by_name)}")
    return options, [by_name[name] for name in options.parts or by_name]


def git(folder, *arguments):
    identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True).strip()


def run(scenario):
    """The summary of `numabench run`, with its wall time added."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "scenario.yaml")
        path.write_text(json.dumps(scenario))
        wall_s = timed([*NUMABENCH, "run", path, "-o", Path(folder, "out")])
        return json.loads(Path(folder, "out/summary.json").read_text()) | {"wall_s": wall_s}


def timed(command):
    """The wall time of a command, which has to succeed."""
    began = time.perf_counter()
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"{command} failed:\n{done.stderr}")
    return time.perf_counter() - began
