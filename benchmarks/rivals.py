"""The same steps under pyperf and in a plain loop. Each process lasts a given time in all.

python -m benchmarks.rivals MODEL loop SECONDS
python -m benchmarks.rivals MODEL PYPERF_OPTIONS
"""

import json
import sys
import time

import psutil
import pyperf

WARMUP_STEPS = 10


def warmed_up(model):
    from tests.support.workloads import load_workload

    step = load_workload(model, batch=32).step
    for _ in range(WARMUP_STEPS):
        step()
    return step


def plain_loop(model, seconds):
    step, times = warmed_up(model), []
    end = psutil.Process().create_time() + seconds
    while time.time() < end or len(times) < WARMUP_STEPS:
        began = time.perf_counter()
        step()
        times.append(time.perf_counter() - began)
    print(json.dumps(times))


def under_pyperf(model):
    runner = pyperf.Runner(program_args=["-m", "benchmarks.rivals", model])
    runner.bench_func("step", warmed_up(model) if runner.parse_args().worker else lambda: None)


if __name__ == "__main__":
    model = sys.argv.pop(1)
    plain_loop(model, float(sys.argv[2])) if sys.argv[1] == "loop" else under_pyperf(model)
