"""What numabench itself costs.

python -m benchmarks.overheads [NAME...]
"""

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
from benchmarks.harness import NUMABENCH, run, timed
from numabench.analysis.evidence import Evidence
from numabench.analysis.summary.summarise import summarise
from numabench.readback import procfs
from numabench.runner.group import LiveGroup
from tests.support.machines import machine, write_sysroot
from tests.support.synthetic import SyntheticRun

BRIEF = {"rounds": 3, "min_time": 0.05}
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


def start_up(folder):
    for arguments in (["--help"], ["plan", "scenarios/resnet.yaml"]):
        yield (
            f"numabench {arguments[0]}",
            f"{median(timed([*NUMABENCH, *arguments]) for _ in range(7)):.2f} s",
        )
    code = "from time import time; t = time(); from numabench import steps; print(time() - t)"
    times = [float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(7)]
    yield "from numabench import steps", f"{1e3 * median(times):.1f} ms"


def step_cost(folder):
    (folder / "nothing.py").write_text("def build(): return lambda: None")
    summary = run({"base": {"model": f"{folder}/nothing.py:build"}, "measure": BRIEF})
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


def runner_memory(folder):
    (folder / "spin.py").write_text(SPIN)
    scenario = {"base": {"model": "spin.py:build"}, "vary": {"args.name": [1, 2, 3]}}
    (folder / "s.yaml").write_text(json.dumps(scenario | {"measure": {"rounds": 5, "min_time": 2}}))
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


def analysis_scaling(folder):
    def cost(variants, steps):
        scenario = {"variants": {f"v{n}": {} for n in range(1, variants)}}
        measured = SyntheticRun(scenario).add_rounds(lambda _: 10, 8, shape=(20, steps))
        times = []
        for _ in range(5):
            began = time.perf_counter()
            summarise(Evidence(measured))
            times.append(time.perf_counter() - began)
        tracemalloc.start()
        summarise(Evidence(measured))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return min(times), peak

    small = cost(10, 500)
    for what, large in (("steps", cost(10, 5000)), ("variants", cost(100, 500))):
        time_ratio, memory_ratio = (a / b for a, b in zip(large, small, strict=True))
        yield f"ten times the {what}", f"{time_ratio:.1f}× the time, {memory_ratio:.1f}× the memory"


def large_plan(folder):
    write_sysroot(folder / "root", machine(sockets=16, nodes=4, cores=8))
    sweep = {"cpus": "socket:*", "memory": ["local", "remote", "interleave"], "smt": [True, False]}
    vary = {"instances": ["per-socket", "per-node", "per-l3"]}
    (folder / "s.yaml").write_text(json.dumps({"base": {}, "sweep": sweep, "vary": vary}))
    command = [*NUMABENCH, "plan", folder / "s.yaml", "--sysroot", folder / "root"]
    yield (
        "100 variants for 1,024 CPUs and 64 nodes",
        f"{median(timed(command) for _ in range(5)):.2f} s",
    )


def placement_share(folder):
    spent, read = [], LiveGroup._read_from_outside

    def timed_read(group):
        began = time.perf_counter()
        read(group)
        spent.append(time.perf_counter() - began)

    LiveGroup._read_from_outside, began = timed_read, time.perf_counter()
    numabench.run("scenarios/quick.yaml", output=folder / "out")
    LiveGroup._read_from_outside = read
    yield (
        "reading back placement in quick.yaml",
        f"{sum(spent) / (time.perf_counter() - began):.1%} of the run",
    )


def triad(folder):
    source = Path(__file__).with_name("triad.c")
    subprocess.run(
        ["cc", "-O3", "-march=native", "-fopenmp", source, "-o", folder / "triad"], check=True
    )
    ours, compiled = [], []
    for _ in range(5):
        scenario = {"base": {"model": "triad"}, "measure": {"rounds": 1, "min_time": 2}}
        [variant] = run(scenario)["variants"]
        ours.append(variant["items_per_s"])
        mib = str(variant["settings"]["args"]["mib"])
        compiled.append(
            float(subprocess.check_output(["env", "OMP_PROC_BIND=true", folder / "triad", mib]))
        )
    share = median(a / b for a, b in zip(ours, compiled, strict=True))
    yield "triad", f"{median(ours):.1f} GB/s, {share:.0%} of a compiled loop"


def loaded_model(folder):
    import tensorflow as tf

    from numabench.workloads.tensorflow.models import builtin
    from tests.support.workloads import load_workload

    path = str(folder / "model.keras")
    builtin.build("convnet", {}).save(path)
    ours = load_workload(path, batch=32).step
    model, images = tf.keras.models.load_model(path), tf.random.uniform((32, 32, 32, 3))
    function = tf.function(lambda x: model(x, training=False))
    totals = {ours: 0, (lambda: function(images)): 0}
    for turn in range(1020):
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
    for benchmark in ALL:
        if benchmark.__name__ in sys.argv or not sys.argv[1:]:
            with tempfile.TemporaryDirectory() as scratch:
                for name, figure in benchmark(Path(scratch)):
                    print(f"{name}: {figure}", flush=True)
