"""How much does telemetry slow a step on a GPU? The target is under 1%.

One process takes turns in shuffled order, while another asks NVML as the runner would. The default
step, which needs PyTorch, launches many small kernels, and so needs the driver often.
"""

import multiprocessing
import os
import random
import time
from collections import defaultdict
from statistics import fmean

from benchmarks.harness import parser_for
from numabench.analysis.stats.intervals import RISK, ratio_of_means
from numabench.machine.discovery.sysfs import read_topology
from numabench.runner.gpus import telemetry
from numabench.runner.turns import WARMUP_S
from numabench.worker.devices import gpus
from numabench.workloads.user_code import import_file

WAYS = {
    "none": "no telemetry",
    "control": "no telemetry again, which shows the noise",
    "between": "NVML is asked between turns, as for the steps that count",
    "during": "NVML is sampled throughout, as in the stretch that is not timed",
}


def products():
    import torch

    matrix = torch.rand(1024, 1024, device="cuda")

    def step():
        for _ in range(50):
            matrix @ matrix

    return step


def watch(gpu, pipe):
    meter = telemetry.GpuMeter(gpu, alone=False)
    while way := pipe.recv():
        if way == "between":
            meter.after_turn()
        # An empty list leaves the thread that samples with nothing to ask.
        with telemetry.sampling([meter] if way == "during" else []):
            pipe.send("go")
            pipe.recv()
        pipe.send("done")


def turn(step, wait, steps):
    wait(step())  # The first is set aside, as in a run.
    began = time.perf_counter()
    for _ in range(steps):
        wait(step())
    return (time.perf_counter() - began) / steps


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--step", default=f"{__file__}:products")
    parser.add_argument("--seconds", type=float, default=20)
    options = parser.parse_args()
    topology = read_topology()
    if not topology.visible_gpus:
        parser.error(topology.gpu_fault or "this machine has no NVIDIA GPU")
    gpu = topology.visible_gpus[0]
    os.environ["CUDA_VISIBLE_DEVICES"] = gpu.uuid
    context = multiprocessing.get_context("spawn")
    pipe, theirs = context.Pipe()
    watcher = context.Process(target=watch, args=(gpu, theirs), daemon=True)
    watcher.start()

    path, _, name = options.step.rpartition(":")
    step = getattr(import_file(path), name)()
    step()
    wait = gpus.waiter()
    steps = min(1000, max(1, round(WARMUP_S / turn(step, wait, 10))))
    times = defaultdict(list)
    end = time.monotonic() + (0 if options.tiny else options.seconds)
    while time.monotonic() < end or len(times["none"]) < 3:
        for way in random.sample(list(WAYS), len(WAYS)):
            pipe.send(way)
            pipe.recv()
            times[way].append(turn(step, wait, steps))
            pipe.send("stop")
            pipe.recv()
    pipe.send(None)
    watcher.join()

    plain = times.pop("none")
    print(f"{gpu.name}: a step of {1e3 * fmean(plain):.3f} ms, {len(plain)} turns each way")
    for way in list(WAYS)[1:]:
        ratio = ratio_of_means(times[way], plain).interval(RISK)
        print(f"{ratio.value - 1:+.2%} [{ratio.low - 1:+.2%}, {ratio.high - 1:+.2%}]  {WAYS[way]}")
    print(f"waiting for an idle card takes {1e6 * turn(lambda: None, wait, 1000):.1f} µs a step")


if __name__ == "__main__":
    main()
