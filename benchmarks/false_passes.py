"""How often a step that deceives short trials gets the right verdict, and bisect the right commit.

python -m benchmarks.false_passes [CASE ...] [--runs N]

The steps sleep, so the runs of one case go on side by side.
"""

import argparse
import json
import random
import shutil
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

from benchmarks.harness import NUMABENCH

STEPS = Path(__file__).with_name("deceptive.py")
COMMITS = 30


def numabench(folder, *arguments, **scenario):
    shutil.copy(STEPS, folder)
    (folder / "s.yaml").write_text(json.dumps(scenario))
    command = [*NUMABENCH, arguments[0], "s.yaml", "-o", "out", *arguments[1:]]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def against_steady(folder, ms, args):
    base = {"model": "deceptive.py:build", "args": {"ms": ms}}
    numabench(folder, "run", base=base, variants={"v": {"args": args}})
    summary = json.loads((folder / "out/summary.json").read_text())
    return summary, summary["variants"][1], {warning["code"] for warning in summary["warnings"]}


def gate(folder, _):
    base = {"model": "deceptive.py:build", "args": {"kind": "stalling"}}
    options = ["--against-set", "args.kind=steady", "--json"]
    done = numabench(folder, "check", *options, base=base, measure={"budget": "2m"})
    return done.returncode == 1, json.loads(done.stdout)["findings"][0]["ratio"]


def stalling(folder, _):
    summary, variant, codes = against_steady(folder, 20, {"kind": "stalling", "ms": 15})
    right = summary["winner"] == "baseline" and (
        variant["verdict"] == "slower" or "stalls" in codes
    )
    return right, (variant["verdict"], variant["speedup"])


def slowing(folder, _):
    summary, _, codes = against_steady(folder, 2, {"kind": "slowing"})
    return summary["winner"] == "baseline" and "slowing" in codes, codes


def leaking(folder, _):
    _, _, codes = against_steady(folder, 2, {"kind": "leaking"})
    return "memory-growth" in codes, codes


def late_nan(folder, _):
    summary, variant, _ = against_steady(folder, 2, {"kind": "late_nan"})
    return summary["winner"] == "baseline" and variant["output"]["check"] == "failed", None


def _history(folder, model, slow_from):
    def git(*arguments):
        identity = ["-c", "user.name=benchmark", "-c", "user.email=benchmark@example.invalid"]
        return subprocess.check_output(
            ["git", *identity, *arguments], cwd=folder, text=True
        ).strip()

    git("init", "--quiet")
    shutil.copy(STEPS, folder)
    hashes = []
    for number in range(COMMITS + 1):
        (folder / "model.py").write_text(model(slow=number >= slow_from) + f"# {number}\n")
        git("add", ".")
        git("commit", "--quiet", "--message", f"Commit {number}")
        hashes.append(git("rev-parse", "HEAD"))
    return hashes


def _sleeping(slow):
    """Each process is off by 2%, and each step by 10%, as on a shared machine."""
    return (
        "import random, time\n"
        "noise = random.SystemRandom()\n"
        f"ms = {20 / 0.9 if slow else 20} * noise.gauss(1, 0.02)\n"
        "build = lambda: lambda: time.sleep(ms * noise.lognormvariate(0, 0.1) / 1e3)\n"
    )


def _convnet(slow):
    extra = 0.1 if slow else 0
    return f"from benchmarks.planted import planted\nbuild = lambda batch: planted({extra})\n"


def _bisect(folder, slow_from, model=_sleeping):
    hashes = _history(folder, model, slow_from)
    base = {"model": "model.py:build", "batch": 32, "env": {"PYTHONPATH": str(STEPS.parents[1])}}
    done = numabench(
        folder, "bisect", "--good", hashes[0], "--json", base=base, measure={"budget": "5m"}
    )
    found = json.loads(done.stdout)
    wanted = hashes[slow_from] if slow_from <= COMMITS else None
    return (done.returncode, found["commit"]) == (0, wanted), found["ratio"] or found["candidates"]


def bisect(folder, seed):
    return _bisect(folder, random.Random(seed).randint(1, COMMITS))


def bisect_none(folder, _):
    return _bisect(folder, COMMITS + 1)


def bisect_convnet(folder, seed):
    return _bisect(folder, random.Random(seed).randint(1, COMMITS), _convnet)


CASES = [gate, stalling, slowing, leaking, late_nan, bisect, bisect_none]


def timed(case, seed):
    with tempfile.TemporaryDirectory() as folder:
        began = time.monotonic()
        return *case(Path(folder), seed), time.monotonic() - began


def main():
    cases = {case.__name__: case for case in (*CASES, bisect_convnet)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=[case.__name__ for case in CASES])
    parser.add_argument("--runs", type=int, default=10)
    options = parser.parse_args()
    for name in options.cases:
        with ThreadPoolExecutor(1 if name == "bisect_convnet" else options.runs) as pool:
            results = list(pool.map(timed, [cases[name]] * options.runs, range(options.runs)))
        times = [seconds for *_, seconds in results]
        print(
            f"{name}: right in {sum(right for right, *_ in results)} of {len(results)} runs, "
            f"in {median(times):.0f} s (at most {max(times):.0f} s)",
            *(f"  {'right' if right else 'WRONG'}: {detail}" for right, detail, _ in results),
            sep="\n",
            flush=True,
        )


if __name__ == "__main__":
    main()
