"""What numabench itself costs."""

import json
import subprocess
import sys
import tempfile
import time
import tracemalloc
from pathlib import Path
from statistics import median

import psutil

import numabench
from benchmarks.harness import NUMABENCH, SLEEPING, TINY, TREE, chosen_parts, parser_for, run, timed
from numabench.analysis.evidence import Evidence
from numabench.analysis.summary.summarise import summarise
from numabench.readback import procfs
from numabench.runner.group import LiveGroup
from tests.support.machines import machine, write_sysroot
from tests.support.synthetic import SyntheticRun

SPIN = """
import time
def step():
    end = time.perf_counter() + 18e-6
    while time.perf_counter() < end: pass
def build(name=0): return step
"""
STEPS = """
import itertools, time, numabench
began = time.perf_counter()
for n in numabench.steps(itertools.count()):
    if n == 100_000: began = time.perf_counter()
    if n == 600_000: open(__file__ + ".us", "w").write(str((time.perf_counter() - began) * 2))
"""


def start_up(folder, tiny):
    repeats = range(1 if tiny else 7)
    for arguments in (["--help"], ["plan", TREE / "scenarios/resnet.yaml"]):
        yield (
            f"numabench {arguments[0]}",
            f"{median(timed([*NUMABENCH, *arguments]) for _ in repeats):.2f} s",
        )
    code = "from time import time; t = time(); from numabench import steps; print(time() - t)"
    times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in repeats]
    yield "from numabench import steps", f"{1e3 * median(times):.1f} ms"


def step_cost(folder, _):
    (folder / "nothing.py").write_text("def build(): return lambda: None")
    summary = run({"base": {"model": f"{folder}/nothing.py:build"}, "measure": TINY})
    yield "an empty step", f"{1e3 * summary['variants'][0]['step_ms']['mean']:.2f} µs"
    (folder / "steps.py").write_text(STEPS)
    run(
        {
            "base": {"command": [sys.executable, f"{folder}/steps.py"]},
            "measure": {"rounds": 1, "min_time": 0.5},
        }
    )
    yield (
        "numabench.steps, with its reports",
        f"{float((folder / 'steps.py.us').read_text()):.2f} µs",
    )


def runner_memory(folder, tiny):
    measure = TINY if tiny else {"rounds": 5, "min_time": 2}
    (folder / "spin.py").write_text(SPIN)
    scenario = {"base": {"model": "spin.py:build"}, "vary": {"args.name": [1, 2, 3]}}
    (folder / "s.yaml").write_text(json.dumps(scenario | {"measure": measure}))
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    runner, peak_mib = (
        psutil.Popen([*NUMABENCH, "run", "s.yaml", "-o", "out"], cwd=folder, **quiet),
        0,
    )
    while runner.poll() is None:
        peak_mib = max(peak_mib, procfs.read_footprint([runner]).peak_mib)
        time.sleep(0.05)
    yield (
        f"the runner, over {len(numabench.load(folder / 'out').steps):,} steps",
        f"{peak_mib:.0f} MiB",
    )


def analysis_scaling(_, tiny):
    variants, steps, repeats = (2, 5, 1) if tiny else (10, 500, 5)

    def cost(variants, steps):
        scenario = {"variants": {f"v{n}": {} for n in range(1, variants)}}
        measured = SyntheticRun(scenario).add_rounds(lambda _: 10, 8, shape=(20, steps))
        times = []
        for _ in range(repeats):
            began = time.perf_counter()
            summarise(Evidence(measured))
            times.append(time.perf_counter() - began)
        tracemalloc.start()
        summarise(Evidence(measured))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return min(times), peak

    small = cost(variants, steps)
    for what, large in (
        ("steps", cost(variants, 10 * steps)),
        ("variants", cost(10 * variants, steps)),
    ):
        time_ratio, memory_ratio = (a / b for a, b in zip(large, small, strict=True))
        yield f"ten times the {what}", f"{time_ratio:.1f}× the time, {memory_ratio:.1f}× the memory"


def large_plan(folder, tiny):
    write_sysroot(folder / "root", machine(sockets=16, nodes=4, cores=8))
    sweep = {"cpus": "socket:*", "memory": ["local", "remote", "interleave"], "smt": [True, False]}
    vary = {"instances": ["per-socket", "per-node", "per-l3"]}
    (folder / "s.yaml").write_text(json.dumps({"base": {}, "sweep": sweep, "vary": vary}))
    command = [*NUMABENCH, "plan", folder / "s.yaml", "--sysroot", folder / "root"]
    yield (
        "100 variants for 1,024 CPUs and 64 nodes",
        f"{median(timed(command) for _ in range(1 if tiny else 5)):.2f} s",
    )


def placement_share(folder, tiny):
    scenario = (
        {"base": {"model": SLEEPING}, "measure": TINY} if tiny else TREE / "scenarios/quick.yaml"
    )
    spent, read = [], LiveGroup._read_from_outside

    def timed_read(group):
        began = time.perf_counter()
        read(group)
        spent.append(time.perf_counter() - began)

    LiveGroup._read_from_outside, began = timed_read, time.perf_counter()
    numabench.run(scenario, output=folder / "out")
    LiveGroup._read_from_outside = read
    yield (
        "reading back placement in quick.yaml",
        f"{sum(spent) / (time.perf_counter() - began):.1%} of the run",
    )


def triad(folder, tiny):
    source = Path(__file__).with_name("triad.c")
    subprocess.run(
        ["cc", "-O3", "-march=native", "-fopenmp", source, "-o", folder / "triad"], check=True
    )
    ours, compiled = [], []
    base = {"model": "triad", "args": {"mib": 12} if tiny else {}}
    scenario = {"base": base, "measure": {"rounds": 1, "min_time": 0.05 if tiny else 2}}
    for _ in range(1 if tiny else 5):
        [variant] = run(scenario)["variants"]
        ours.append(variant["items_per_s"])
        mib = str(variant["settings"]["args"]["mib"])
        compiled.append(
            float(subprocess.check_output(["env", "OMP_PROC_BIND=true", folder / "triad", mib]))
        )
    share = median(a / b for a, b in zip(ours, compiled, strict=True))
    yield "triad", f"{median(ours):.1f} GB/s, {share:.0%} of a compiled loop"


def loaded_model(folder, tiny):
    import tensorflow as tf

    from numabench.workloads.tensorflow.models import builtin
    from tests.support.workloads import load_workload

    path = str(folder / "model.keras")
    builtin.build("convnet", {}).save(path)
    ours = load_workload(path, batch=32).step
    model, images = tf.keras.models.load_model(path), tf.random.uniform((32, 32, 32, 3))
    function = tf.function(lambda x: model(x, training=False))
    totals = {ours: 0, (lambda: function(images)): 0}
    for turn in range(22 if tiny else 1020):
        for step in sorted(totals, key=id, reverse=turn % 2):
            began = time.perf_counter()
            step()
            totals[step] += (time.perf_counter() - began) * (turn >= 20)
    loaded_s, by_hand_s = totals.values()
    yield "a loaded model's step over a hand-written one", f"{loaded_s / by_hand_s:.3f}"


ALL = [
    start_up,
    step_cost,
    runner_memory,
    analysis_scaling,
    large_plan,
    placement_share,
    triad,
    loaded_model,
]

if __name__ == "__main__":
    options, parts = chosen_parts(parser_for(__doc__), ALL)
    for part in parts:
        with tempfile.TemporaryDirectory() as scratch:
            for name, figure in part(Path(scratch), options.tiny):
                print(f"{name}: {figure}", flush=True)
