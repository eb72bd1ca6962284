"""How often a step that deceives short trials gets the right verdict, and bisect the right commit.

The steps sleep, so the runs of one case go on side by side.
"""

import json
import random
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import median
from typing import NamedTuple

from benchmarks.harness import NUMABENCH, chosen_parts, git, parser_for

STEPS = Path(__file__).with_name("deceptive.py")


class Attempt(NamedTuple):
    """One run of a case."""

    folder: Path
    seed: int
    tiny: bool

    def numabench(self, command, *options, **scenario):
        if self.tiny:  # Only its budget ends a bisection early.
            budget = "15s" if command == "bisect" else "10m"
            scenario["measure"] = {"rounds": 3, "min_time": 0.1, "budget": budget}
        shutil.copy(STEPS, self.folder)
        (self.folder / "s.yaml").write_text(json.dumps(scenario))
        arguments = [*NUMABENCH, command, "s.yaml", "-o", "out", *options]
        return subprocess.run(arguments, cwd=self.folder, capture_output=True, text=True)

    def against_steady(self, ms, args):
        """The summary, the deceptive variant in it, and the codes of the warnings."""
        base = {"model": "deceptive.py:build", "args": {"ms": ms}}
        self.numabench("run", base=base, variants={"v": {"args": args}})
        summary = json.loads((self.folder / "out/summary.json").read_text())
        return summary, summary["variants"][1], {one["code"] for one in summary["warnings"]}

    @property
    def commits(self):
        return 2 if self.tiny else 30


def gate(attempt):
    base = {"model": "deceptive.py:build", "args": {"kind": "stalling"}}
    options = ["--against-set", "args.kind=steady", "--json"]
    done = attempt.numabench("check", *options, base=base, measure={"budget": "2m"})
    return done.returncode == 1, json.loads(done.stdout)["findings"][0]["ratio"]


def stalling(attempt):
    summary, variant, codes = attempt.against_steady(20, {"kind": "stalling", "ms": 15})
    right = summary["winner"] == "baseline" and (
        variant["verdict"] == "slower" or "stalls" in codes
    )
    return right, (variant["verdict"], variant["speedup"])


def slowing(attempt):
    summary, _, codes = attempt.against_steady(2, {"kind": "slowing"})
    return summary["winner"] == "baseline" and "slowing" in codes, codes


def leaking(attempt):
    _, _, codes = attempt.against_steady(2, {"kind": "leaking"})
    return "memory-growth" in codes, codes


def late_nan(attempt):
    summary, variant, _ = attempt.against_steady(2, {"kind": "late_nan"})
    return summary["winner"] == "baseline" and variant["output"]["check"] == "failed", None


def _history(attempt, slow_from):
    folder, hashes = attempt.folder, []
    git(folder, "init", "--quiet")
    shutil.copy(STEPS, folder)
    for number in range(attempt.commits + 1):
        (folder / "model.py").write_text(
            _sleeping(20 / 0.9 if number >= slow_from else 20) + f"# {number}\n"
        )
        git(folder, "add", ".")
        git(folder, "commit", "--quiet", "--message", f"Commit {number}")
        hashes.append(git(folder, "rev-parse", "HEAD"))
    return hashes


def _sleeping(ms):
    """A model in which each process is off by 2%, and each step by 10%, as on a shared machine."""
    return (
        "import random, time\n"
        "noise = random.SystemRandom()\n"
        f"ms = {ms} * noise.gauss(1, 0.02)\n"
        "build = lambda: lambda: time.sleep(ms * noise.lognormvariate(0, 0.1) / 1e3)\n"
    )


def _bisect(attempt, slow_from):
    hashes = _history(attempt, slow_from)
    scenario = {"base": {"model": "model.py:build"}, "measure": {"budget": "5m"}}
    done = attempt.numabench("bisect", "--good", hashes[0], "--json", **scenario)
    found = json.loads(done.stdout)
    wanted = hashes[slow_from] if slow_from <= attempt.commits else None
    return (done.returncode, found["commit"]) == (0, wanted), found["ratio"] or found["candidates"]


def bisect(attempt):
    return _bisect(attempt, random.Random(attempt.seed).randint(1, attempt.commits))


def bisect_none(attempt):
    return _bisect(attempt, attempt.commits + 1)


CASES = [gate, stalling, slowing, leaking, late_nan, bisect, bisect_none]


def timed(case, tiny, seed):
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        return *case(Attempt(Path(folder), seed, tiny)), time.monotonic() - began


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--runs", type=int, default=10)
    options, cases = chosen_parts(parser, CASES)
    for case in cases:
        with ThreadPoolExecutor(options.runs) as pool:
            results = list(pool.map(partial(timed, case, options.tiny), range(options.runs)))
        times = [seconds for *_, seconds in results]
        print(
            f"{case.__name__}: right in {sum(right for right, *_ in results)} of {len(results)} "
            f"runs, in {median(times):.0f} s (at most {max(times):.0f} s)",
            *(f"  {'right' if right else 'WRONG'}: {detail}" for right, detail, _ in results),
            sep="\n",
            flush=True,
        )


if __name__ == "__main__":
    main()
