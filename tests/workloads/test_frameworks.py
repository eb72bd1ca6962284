"""Functions and scripts in PyTorch and JAX, where TensorFlow is not installed."""

import os
import subprocess

import pytest

from tests.support.bench import BRIEF, REPOSITORY, by_name, require, require_two_cpus, warnings_of
from tests.support.stored import command

pytestmark = pytest.mark.rig
PYTHON = REPOSITORY / ".venv-torch/bin/python"


@pytest.fixture(autouse=True)
def _rig():
    require(PYTHON.exists(), "needs PyTorch and JAX without TensorFlow: make rigs")


def test_the_made_up_sweep_of_a_pytorch_function_ends_with_a_confirmed_winner(bench, capsys):
    """By its own clock, a step is quickest with one thread that has both CPUs to choose from."""
    bench.write(
        "net.py",
        """
        import importlib.util, os
        import plain, torch

        assert not importlib.util.find_spec("tensorflow")
        model = torch.nn.Linear(4, 4).requires_grad_(False)

        def build(batch):
            quick = (torch.get_num_threads(), len(os.sched_getaffinity(0))) == (1, 2)
            tick, inputs = plain.fixed(50 if quick else 200), torch.rand(batch, 4)
            return lambda: tick() or model(inputs)
        """,
    )
    cpus = ",".join(map(str, require_two_cpus()))
    measure = "measure={rounds: 2, min_time: 0.5, confirm: true, long_trial: 20, budget: 10m}"
    run = ["taskset", "-c", cpus, PYTHON, "-m", "numabench", "run", "net.py:build", "-o", "out"]
    done = subprocess.run(
        [*run, "--set", measure, "--set", "vary.intra_op=[1]"],
        env=os.environ
        | {"PYTHONPATH": str(REPOSITORY), "MKL_NUM_THREADS": "2", "MKL_DYNAMIC": "0"},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    summary = bench.summary()
    assert all(v["status"] == "ok" or v["same_as"] for v in summary["variants"])
    winner = by_name(summary)[summary["winner"]]
    assert (winner["confirmed"], winner["output"]["check"]) == (True, "passed")
    assert (winner["effect"]["pytorch"]["intra_op"], winner["no_effect"]) == (1, [])
    assert winner["recipe"]["python"] == "import torch\ntorch.set_num_threads(1)"
    refused = command(capsys, "export", "out", "--format", "tf-serving")
    assert "does not compute in TensorFlow" in refused.err


FIT = """
    import itertools, os, time
    import keras, numpy as np
    import numabench

    if keras.backend.backend() == "torch":
        import safetensors.torch, torch
        torch.set_num_threads(2)
        torch.save({"epoch": 3}, "real.pt")
        assert torch.load("real.pt") == {"epoch": 3}
        safetensors.torch.save_file({"w": torch.ones(2)}, "real.safetensors")
    time.perf_counter_ns = itertools.count(step=10**7).__next__
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse", steps_per_execution=int(os.environ["AT_ONCE"]))
    x, y = np.ones((64, 4)), np.ones(64)
    model.fit(x, y, batch_size=8, epochs=10**9, callbacks=[numabench.keras_callback()])
"""


def test_a_fit_script_is_timed_on_any_keras_backend(bench):
    bench.write("fit.py", FIT)
    checkpoints = [bench.write(name, "a week's work") for name in ("real.pt", "real.safetensors")]
    on_torch = {"KERAS_BACKEND": "torch", "AT_ONCE": 1}
    summary = bench.run(
        base={"command": [str(PYTHON), "fit.py"], "env": on_torch, "intra_op": 1, "inter_op": 3},
        variants={"jax": {"env": {"KERAS_BACKEND": "jax", "AT_ONCE": 4}}},
        measure=BRIEF | {"rounds": 1},
    )
    torch, jax = summary["variants"]
    assert (torch["unit"], torch["items_per_s"]) == ("steps", pytest.approx(100))
    assert jax["items_per_s"] == pytest.approx(400)
    assert (torch["effect"]["pytorch"]["inter_op"], torch["no_effect"]) == (3, ["intra_op"])
    assert "was set to 1, but 2 was in effect" in warnings_of(summary, "overridden")[0]["message"]
    assert jax["no_effect"] == ["intra_op", "inter_op"]
    assert {file.read_text() for file in checkpoints} == {"a week's work"}
