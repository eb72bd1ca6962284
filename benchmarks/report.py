"""How long `numabench report` takes, in how much memory, and how large its page is.

The records are invented: only the cost of reporting them is measured.
"""

import os
import subprocess
import tempfile
import time
from pathlib import Path
from statistics import median

from benchmarks.harness import NUMABENCH, parser_for
from tests.support.invented import invent
from tests.support.machines import machine

USUAL = {
    "sweep": {"cpus": ["all", "socket:*"], "memory": ["local", "remote", "interleave"]},
    "vary": {"intra_op": [1, "cores"], "inter_op": [1], "onednn": [True, False]},
}
LARGE = {
    "sweep": {
        "cpus": "socket:*",
        "memory": ["local", "remote"],
        "intra_op": [1, 2, 4, 8, 16],
        "inter_op": [1, 2],
        "batch": [1, 2, 4, 8, 16],
    }
}
# The scenario, the turns and steps of each trial in 10 rounds, and the targets in s, MiB and MiB.
CASES = {"usual": (USUAL, (20, 5), (5, None, None)), "large": (LARGE, (50, 10), (30, 1024, 10))}


def step_ms(variant):
    settings = variant.settings
    threads = 8 if isinstance(settings.intra_op, str) else settings.intra_op
    return (2 + 40 / threads) * settings.batch**0.8 * (1.3 if settings.memory == "remote" else 1)


def cost(folder):
    """Wall time, CPU time, and the peak of resident memory in MiB."""
    began = time.perf_counter()
    quiet = dict.fromkeys(("stdout", "stderr"), subprocess.DEVNULL)
    process = subprocess.Popen([*NUMABENCH, "report", folder], **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit("numabench report failed")
    return time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--case", choices=CASES, action="append")
    arguments = parser.parse_args()
    for name in arguments.case or CASES:
        scenario, shape, targets = CASES[name]
        rounds = 3 if arguments.tiny else 10
        run = invent(scenario, step_ms, machine(cores=32), rounds=rounds, shape=shape)
        with tempfile.TemporaryDirectory() as folder:
            run.stored(Path(folder))
            costs = [cost(folder) for _ in range(arguments.repeats)]
            page_mib = Path(folder, "report.html").stat().st_size / 2**20
        seconds, cpu_s, peaks = zip(*costs, strict=True)
        variants = sum(variant.status == "ok" for variant in run.header.variants)
        print(f"{name}: {variants} variants, {sum(map(len, run.times)):,} steps")
        figures = {"s": median(seconds), "MiB resident": max(peaks), "MiB of page": page_mib}
        for (unit, figure), target in zip(figures.items(), targets, strict=True):
            print(f"  {figure:8.2f} {unit}" + (f" (target: under {target})" if target else ""))
        print(f"  {median(cpu_s):8.2f} s of CPU time")


if __name__ == "__main__":
    main()
