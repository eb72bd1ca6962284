"""Whole runs on the mock driver, and the arithmetic of telemetry."""

import math
import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from numabench.machine.gpus.nvml import Reading
from numabench.runner.gpus.telemetry import load_of
from numabench.runner.group import LiveGroup
from numabench.workloads.out_of_memory import Shortage, shortage_in
from tests.support.bench import by_name, warnings_of
from tests.support.driver import ADDRESSES, UUIDS, MockHost
from tests.support.machines import machine, with_gpus
from tests.support.synthetic import SyntheticRun

ON_GPU = {"model": "plain.py:on_mock_gpu", "device": "gpu:0", "batch": 4}
ALLOCATE = "import ctypes; cuda = ctypes.CDLL('libcuda.so.1'); cuda.mockAllocate(70)"


def groups_of(bench):
    return [
        (group["schedule"], sorted(trial["variant"] for trial in group["trials"]))
        for group in bench.records("group")
    ]


def test_a_step_is_timed_until_its_card_is_done_and_the_card_is_recorded(bench):
    host = MockHost(bench, "throttled")
    (host.state / f"1-{os.getpid()}").write_text("300")
    variants = {
        "second": {"device": UUIDS[1], "args.ms": 5},
        "cpu": {"device": "cpu"},
        "idle": {"args.use": False},
        "half-used": {"device": "gpu:0+1"},
        "too-large": {"args.mib": 2000},
    }
    status, summary = host.run(base=ON_GPU, variants=variants)
    found = by_name(summary)
    baseline, second = found["baseline"], found["second"]
    assert baseline["step_ms"]["mean"] == pytest.approx(10)
    assert second["speedup"]["value"] == pytest.approx(2)
    [card] = baseline["gpus"]
    assert card == {
        "index": 0,
        "name": "Mock",
        "pci": ADDRESSES[0],
        "uuid": UUIDS[0],
        "node": None,
        "near": None,
        "peak_mib": None,
        "driver_mib": 100,
        "utilisation": pytest.approx(0.9),
        "clock_mhz": 1500,
        "power_w": 200,
        "joules_per_item": pytest.approx(200 * 0.01 / 4),
        "throttles": ["power cap"],
        "throttled_share": 1,
    }
    assert [second["gpus"][0][key] for key in ("power_w", "joules_per_item")] == [None, None]
    assert (found["cpu"]["gpus"], found["cpu"]["effect"]["gpus"]) == ([], [])

    assert status == 1
    assert "did not use gpu:0" in found["idle"]["reason"]
    assert "did not use gpu:0" in found["half-used"]["reason"]
    assert found["too-large"]["reason"].startswith("ran out of GPU memory")
    assert len(bench.records("failure")) == 3
    [shared] = warnings_of(summary, "gpu-shared")
    assert f"gpu:1 (id {os.getpid()}, holding 300 MiB)" in shared["message"]
    assert {w["variant"] for w in warnings_of(summary, "gpu-throttled")} == {"baseline", "second"}


@pytest.mark.parametrize("conditions", [(), ("container",)])
def test_resident_trials_do_not_starve_one_another(bench, conditions):
    variants = {name: {"args.mib": mib} for name, mib in [("a", 400), ("b", 400), ("huge", 900)]}
    host = MockHost(bench, *conditions)
    status, summary = host.run(base=ON_GPU | {"args.mib": 300}, variants=variants)
    assert status == 0
    sizes = {name: v["gpus"][0]["driver_mib"] for name, v in by_name(summary).items()}
    assert sizes == {"baseline": 300, "a": 400, "b": 400, "huge": 900}
    assert sorted(groups_of(bench))[::2] == [
        ("exclusive", ["baseline", "huge"]),
        ("interleaved", ["a", "baseline"]),
        ("interleaved", ["b", "baseline"]),
    ]
    assert not warnings_of(summary, "gpu-shared")


def test_a_card_that_takes_one_process_is_never_shared(bench):
    host = MockHost(bench, "exclusive", "throttled", old_driver=True)
    _, summary = host.run(base=ON_GPU, vary={"args.ms": [5]})
    assert {schedule for schedule, _ in groups_of(bench)} == {"exclusive"}
    assert warnings_of(summary, "gpu-throttled")


def test_trials_take_their_first_step_alone_on_their_card(bench):
    """A trial that finds another one starting fails."""
    bench.write(
        "alone.py",
        """
        import os, time, plain
        def build(ms=10):
            os.mkdir("starting")
            time.sleep(0.3)
            os.rmdir("starting")
            return plain.on_mock_gpu(1, ms=ms)
        """,
    )
    base = {"model": "alone.py:build", "device": "gpu:0"}
    assert MockHost(bench).run(base=base, vary={"args.ms": [5, 6]})[0] == 0


def test_a_start_on_the_gpu_is_not_held_against_one_on_the_cpu(bench):
    run = SyntheticRun({"vary": {"device": ["gpu:0"], "batch": [2]}}, with_gpus(machine(), 0))
    launcher = SimpleNamespace(start_s={"baseline": 2}, directory=bench.folder)
    group = LiveGroup(
        SimpleNamespace(length=None), launcher, SimpleNamespace(run=run), None, None, 0
    )
    yardsticks = {name: group._baseline_start_s(one) for name, one in run.variants.items()}
    assert yardsticks == {"baseline": 2, "batch=2": 2, "device=gpu:0": math.inf}


def test_the_largest_batch_fills_the_card(bench):
    base = ON_GPU | {"args.item_mib": 7}
    status, summary = MockHost(bench).run(base=base, vary={"batch": ["max"]})
    largest = by_name(summary)["batch=max"]
    assert (status, largest["settings"]["batch"]) == (0, (1000 - 100) // 7)
    assert largest["batch_limit"] == "a batch of 129 ran out of GPU memory"
    assert largest["items_per_s"] == pytest.approx(128 / 0.01)


def test_a_scripts_loop_waits_for_the_card_too(bench):
    loop = "for _ in numabench.steps(range(10**6)):\n    step()"
    bench.write("loop.py", f"import numabench, plain\nstep = plain.on_mock_gpu(1)\n{loop}")
    _, summary = MockHost(bench).run(base={"command": "python3 loop.py", "device": "gpu:1"})
    assert summary["variants"][0]["step_ms"]["mean"] == pytest.approx(10, rel=0.2)


def test_a_whole_command_that_leaves_its_card_alone_is_misplaced(bench):
    scenario = {"base": {"command": "true", "device": "gpu:0"}, "measure": {"rounds": 1}}
    scenario["measure"] |= {"min_time": 0.05}
    status, summary = MockHost(bench).run("--strict", **scenario)
    assert status == 1
    assert "took no memory there" in summary["variants"][0]["placement"]["reason"]


def test_a_skipped_gpu_fails_only_a_strict_run(bench):
    host = MockHost(bench, "broken")
    status, summary = host.run(
        "--strict", base={"model": "plain.py:fixed"}, vary={"device": ["gpu:*"]}
    )
    assert (status, by_name(summary)["device=gpu:0"]["status"]) == (1, "skipped")
    assert (
        host.run("--resume", base={"model": "plain.py:fixed"}, vary={"device": ["gpu:*"]})[0] == 0
    )


def test_a_parent_in_which_cuda_has_started_forks_no_trial(bench):
    """The stand-in for TensorFlow starts CUDA when it is imported, as a plug-in might."""
    host = MockHost(bench)
    log = "import os; print(os.getpid(), file=open('imports', 'a'))"
    bench.write("site/tensorflow.py", f"{ALLOCATE}; {log}; raise ImportError('no more')")
    host.env["PYTHONPATH"] = os.pathsep.join([str(bench.folder / "site"), *sys.path[1:]])
    script = bench.write(
        "fork.py",
        """
        import sys
        from pathlib import Path
        from numabench.runner.processes.parents import Launch, Parent

        launch = Launch((), sys.executable, (("CUDA_VISIBLE_DEVICES", sys.argv[1]),), True)
        parent = Parent(launch, Path(), Path("log"))
        parent.fork().receive()
        print("libcuda" in Path(f"/proc/{parent.process.pid}/maps").read_text())
        parent.close()
        """,
    )
    done = subprocess.run(
        [sys.executable, script, UUIDS[0]], env=host.env, capture_output=True, text=True
    )
    assert (bench.folder / "imports").exists(), done.stderr
    assert done.stdout == "False\n"


def test_power_comes_from_the_jumps_of_the_energy_counter():
    """The counter moves every 100 ms, and for the first second the averages still lag."""
    samples = [
        (tick / 50, Reading(0.8 if tick >= 50 else 0.1, 1400, 90, tick // 5 * 30, frozenset()))
        for tick in range(104)
    ]
    load = load_of(samples, 10, whole=False)
    assert (load.power_w, load.utilisation) == (pytest.approx(300), pytest.approx(0.8))
    assert load_of(samples, 10, whole=True).utilisation < 0.5


SEND = "SameWorkerRecvDone unable to allocate output tensor. Key: /device:{};1f;/device:{};"


@pytest.mark.parametrize(
    ("words", "shortage"),
    [
        ("ResourceExhaustedError: OOM when allocating tensor by allocator GPU_0_bfc", "card"),
        ("InternalError: Failed copying input tensor: Dst tensor is not initialized.", "card"),
        ("torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 2 GiB", "card"),
        ("JaxRuntimeError: RESOURCE_EXHAUSTED: Out of memory", "card"),
        (SEND.format("CPU:0", "GPU:0"), "card"),
        (SEND.format("GPU:0", "CPU:0"), "pinned"),
        ("OOM when allocating tensor on /device:CPU:0 by allocator gpu_host_bfc", "pinned"),
        ("FailedPreconditionError: DNN library initialization failed.", "perhaps card"),
        (
            "Attempting to perform BLAS operation using StreamExecutor without BLAS support",
            "perhaps card",
        ),
        ("Loaded runtime CuDNN library: 9.1.0 but\nDNN library initialization failed.", None),
        ("ResourceExhaustedError: OOM when allocating tensor by allocator mklcpu", "host"),
        ("MemoryError", "host"),
        ("ValueError: bad shape", None),
    ],
)
def test_tells_which_memory_ran_out(words, shortage):
    assert shortage_in(words) is (shortage and Shortage(shortage))
