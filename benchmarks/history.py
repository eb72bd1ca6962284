"""Whether `numabench history` finds planted changes among many runs, and how long it takes.

The runs are invented, so nothing but `history` itself is measured.
"""

import json
import random
import subprocess
import tempfile
from datetime import UTC, datetime, timedelta
from pathlib import Path
from statistics import median

from benchmarks.harness import NUMABENCH, parser_for, timed
from tests.support.invented import invent

SCENARIO = {"vary": {"batch": [16, 32], "inter_op": [1], "grappler.remapping": [False]}}
SLOW_FROM, SLOW_UNTIL = 0.4, 0.7
NEAR_RUNS = 2


def multiply(run, folder, count, noise):
    """Copy a run, with noise in its summary, and with 10% less throughput for a while."""
    header, draw = json.loads((run / "run.json").read_text()), random.Random(0)
    for number in range(count):
        copy = folder / f"{number:04}"
        copy.mkdir(parents=True)
        for name in ("records.jsonl", "steps.f32"):
            (copy / name).symlink_to((run / name).resolve())
        started = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(hours=6 * number)
        stamp = {"started": started.isoformat(), "commit": draw.randbytes(20).hex()}
        (copy / "run.json").write_text(json.dumps(header | stamp, indent=1))
        summary = json.loads((run / "summary.json").read_text())
        level = 0.9 if SLOW_FROM <= number / count < SLOW_UNTIL else 1
        for variant in summary["variants"]:
            _scale(variant, "items_per_s", level * draw.lognormvariate(0, noise))
            _scale(variant, "peak_rss_mib", draw.lognormvariate(0, 0.005))
        (copy / "summary.json").write_text(json.dumps(summary, indent=1))


def _scale(variant, key, factor):
    variant[key] *= factor
    variant["intervals"][key] = {end: factor * at for end, at in variant["intervals"][key].items()}


def accuracy(traces, count):
    planted = [
        (trace["variant"], "throughput", share * count)
        for trace in traces
        if trace["metric"] == "throughput"
        for share in (SLOW_FROM, SLOW_UNTIL)
    ]
    reported = [
        (trace["variant"], trace["metric"], change["run"])
        for trace in traces
        for change in trace["changes"]
    ]
    found = sum(
        any(one[:2] == other[:2] and abs(one[2] - other[2]) <= NEAR_RUNS for other in reported)
        for one in planted
    )
    return (
        f"{found} of {len(planted)} planted changes found to within {NEAR_RUNS} runs, "
        f"and {len(reported) - found} others reported"
    )


def main():
    tiny = parser_for(__doc__).parse_args().tiny
    count, noise, repeats = (30, 0.01, 1) if tiny else (1000, 0.03, 3)
    with tempfile.TemporaryDirectory() as temporary:
        run, folder = Path(temporary, "run"), Path(temporary, "history")
        run.mkdir()
        invent(SCENARIO, rounds=4).stored(run)
        timed([*NUMABENCH, "report", run])
        multiply(run, folder, count, noise)
        command = [*NUMABENCH, "history", folder, "--allow-unclear"]
        [track] = json.loads(subprocess.check_output([*command, "--json"]))["tracks"]
        print(accuracy(track["traces"], count))
        times = [timed([*command, "--pin", "0000"]) for _ in range(repeats)]
    print(f"{count} runs: median {median(times):.2f} s, at most {max(times):.2f} s")


if __name__ == "__main__":
    main()
