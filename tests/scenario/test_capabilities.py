"""What each backend declares, and the sweeps, searches and recipes that follow from it."""

import subprocess
import sys

import pytest

from numabench.experiment.search.space import default_space
from numabench.machine.discovery.tools import Tools
from numabench.plan.planner import make_plan
from numabench.plan.recipe import env_with_pools, recipe_for
from numabench.scenario.changes import merge
from numabench.scenario.likely_frameworks import likely_frameworks
from numabench.scenario.settings import Settings
from numabench.scenario.starter import read_bare, read_source
from numabench.workloads.capabilities import Can
from numabench.workloads.catalog import Source
from numabench.workloads.kinds import KINDS
from tests.support.machines import machine
from tests.support.synthetic import plan_of

TWO_SOCKETS = machine(sockets=2, nodes=2, cores=4)
OF_TENSORFLOW = {"onednn", "grappler", "freeze", "xla", "runtime"}


def test_every_kind_is_declared_and_can_be_read_without_a_framework():
    assert set(KINDS) == set(Source)
    code = (
        "import sys, numabench.workloads.runtimes.registry\n"
        "assert not {'tensorflow', 'torch', 'jax', 'keras'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    ("settings", "wanted", "backend"),
    [
        ({"model": "mlp"}, Can.TRAIN | Can.USE_GPU | Can.PROFILE, None),
        ({"model": "mlp", "runtime": "openvino"}, Can.TRAIN, "OpenVINO"),
        ({"model": "mlp", "xla": "aot"}, Can.RESIZE, "a model that is compiled ahead of time"),
        ({"model": "a.onnx"}, Can.TAKE_INTER_OP, None),
        ({"model": "a.tflite"}, Can.TAKE_INTER_OP, "LiteRT"),
        ({"model": "a.pb"}, Can.FREEZE, "a frozen graph"),
        ({"command": ("true",)}, Can.SERVE, "a command"),
    ],
)
def test_a_variant_can_do_what_its_kind_and_its_runtime_both_can(settings, wanted, backend):
    assert Settings(**settings).ruled_out_by(wanted) == backend
    assert Settings(**settings).can(wanted) == (backend is None)


@pytest.mark.parametrize(
    ("code", "frameworks"),
    [
        ("import torch.nn as nn", ("torch",)),
        ("def build():\n    from flax import linen", ("jax",)),
        ("from parts.model import Net", ("torch",)),
        ("import tensorflow, torch", ("tensorflow", "torch")),
        ("import keras", ("jax",)),
        ("import os\nos.environ['KERAS_BACKEND'] = 'torch'\nimport keras", ("torch",)),
        ("import numpy  # import torch", ("tensorflow",)),
        ("def (", ("tensorflow",)),
    ],
)
def test_imports_tell_the_framework(bench, code, frameworks):
    bench.write("net.py", code)
    bench.write("parts/model.py", "from . import layers, model")
    bench.write("parts/layers.py", "import torch")
    for workload in ({"model": "net.py:build"}, {"command": ("python", "-u", "net.py")}):
        settings = Settings(**workload, env={"KERAS_BACKEND": "jax"})
        assert likely_frameworks(settings, bench.folder) == frameworks


@pytest.mark.parametrize("source", ["net.py:build", "net.py"])
@pytest.mark.parametrize(
    ("module", "has", "lacks"),
    [
        ("tensorflow", {"onednn", "grappler", "intra_op", "inter_op"}, set()),
        ("torch", {"intra_op", "cpus", "memory"}, OF_TENSORFLOW),
        ("jax", {"cpus", "memory"}, {*OF_TENSORFLOW, "intra_op", "inter_op"}),
    ],
)
def test_a_sweep_and_a_search_try_only_what_applies(bench, source, module, has, lacks):
    bench.write("net.py", f"import {module}")
    plan = make_plan(read_source(source, TWO_SOCKETS), TWO_SOCKETS, Tools()).variants
    space = default_space(TWO_SOCKETS, read_bare(source), lower_precision=False)
    swept = {key.partition(".")[0] for variant in plan for key in variant.changed}
    searched = {axis.partition("=")[0].split(".")[1] for axis in space}
    for keys in (swept, searched):
        assert (has - keys, lacks & keys) == (set(), set())
    assert module == "tensorflow" or not any("tf." in recipe_for(v).python for v in plan)


def test_the_sweep_for_a_script_does_not_make_up_its_batch(bench):
    bench.write("train.py", "")
    assert "batch" not in merge(read_source("train.py", machine()).base)


def test_a_recipe_for_pytorch_sizes_its_pools_in_python_or_in_the_environment(bench):
    bench.write("net.py", "import torch")
    base = {"model": "net.py:build", "intra_op": 3, "inter_op": 1}
    variant = plan_of({"base": base})["baseline"]
    lines = ["import torch", "torch.set_num_threads(3)", "torch.set_num_interop_threads(1)"]
    assert recipe_for(variant).python.splitlines() == lines
    assert recipe_for(variant, pools_in_python=False).python.splitlines() == lines[::2]
    variables = {"OMP_NUM_THREADS": "3", "MKL_NUM_THREADS": "3"}
    assert env_with_pools(variant, variant.instances[0]) == variables
