"""Latencies and capacities, against queueing theory."""

from concurrent.futures import ThreadPoolExecutor
from statistics import fmean

from benchmarks.harness import SLEEPING, parser_for, run
from tests.support import queue_theory

LIMIT_MS = 30
STALL_MS, STALL_EVERY = 200, 1000


def _beside_theory(title, measured, predicted):
    print(f"{title}: {measured:.4g} for {predicted:.4g}, off by {measured / predicted - 1:+.1%}")


def theory(tiny):
    # The steps sleep, so all runs go on side by side. A p99 near saturation needs many.
    cases = [{"rate": 100}] * (1 if tiny else 2) + [{"rate": 156}] * (0 if tiny else 6)
    cases += [{"rate": "max"}, {"rate": 100, "args": {"stall_every": STALL_EVERY}}]
    measure = {"rounds": 1, "min_time": 4 if tiny else 120, "confirm": False}

    def measured(case):
        goal = {"limits": {"p99_ms": LIMIT_MS}} if case["rate"] == "max" else {}
        scenario = {"base": {"model": SLEEPING} | case, "goal": goal, "measure": measure}
        return run(scenario)["variants"][0]

    with ThreadPoolExecutor(len(cases)) as pool:
        *fixed, highest, stalling = pool.map(measured, cases)
    for rate in sorted({one["settings"]["rate"] for one in fixed}):
        runs = [one for one in fixed if one["settings"]["rate"] == rate]
        step_ms = fmean(one["step_ms"]["mean"] for one in runs)
        load = rate * step_ms / 1e3
        for key, formula in (
            ("mean", queue_theory.mean_latency),
            ("p99", queue_theory.p99_latency),
        ):
            found = fmean(one["requests"]["latency_ms"][key] for one in runs)
            _beside_theory(f"{key} at {load:.0%} load", found, formula(step_ms, load))
    predicted = 1e3 * queue_theory.capacity(highest["step_ms"]["mean"], LIMIT_MS)
    _beside_theory("capacity", highest["requests"]["capacity_per_s"]["value"], predicted)

    # The requests behind a stall wait for anything up to its length, until the backlog is gone.
    step_ms = stalling["step_ms"]["p50"]
    load = 100 * step_ms / 1e3
    share_behind = 100 * STALL_MS / 1e3 / (1 - load) / STALL_EVERY
    predicted = STALL_MS * (1 - 0.01 / share_behind) + queue_theory.mean_latency(step_ms, load)
    _beside_theory("p99 with a stall", stalling["requests"]["latency_ms"]["p99"], predicted)


if __name__ == "__main__":
    theory(parser_for(__doc__).parse_args().tiny)
