"""OpenVINO binds its own threads and weights."""

import os
import sys
from unittest.mock import MagicMock

import numpy as np
import onnx
import pytest

from numabench.machine.discovery.sysfs import read_topology
from numabench.readback import confinement
from numabench.workloads.runtimes.open_vino import OpenVino
from numabench.workloads.runtimes.runtime import Controls
from tests.support.bench import BRIEF, by_name, warnings_of
from tests.support.machines import machine, write_sysroot

ONE_CORE = {"HWLOC_SYNTHETIC": "pack:1 core:1 pu:2", "HWLOC_THISSYSTEM": "1"}
"""oneTBB then takes the CPUs 0 and 1 for siblings, and binds both of two threads to the first."""


@pytest.mark.parametrize(
    ("cpus", "threads", "uses_siblings"),
    [(range(8), 4, False), (range(8), 5, True), (range(4), 4, True), ({0, 2, 4, 6}, 4, False)],
)
def test_siblings_are_only_for_threads_beyond_the_cores(
    tmp_path, monkeypatch, cpus, threads, uses_siblings
):
    write_sysroot(tmp_path, machine(cores=2, adjacent=True))
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(cpus))
    for module in ("openvino", "openvino_telemetry"):
        monkeypatch.setitem(sys.modules, module, MagicMock())
    recipe = {}
    exec(OpenVino().code(Controls(threads, 1, None)).replace("/sys/", f"{tmp_path}/sys/"), recipe)
    recipe["load_model"]("model.xml")
    options = sys.modules["openvino"].Core().compile_model.call_args.args[2]
    assert options["ENABLE_HYPER_THREADING"] is uses_siblings


def write_dense_layers(path, layers=2, width=2048):
    make, random = onnx.helper, np.random.default_rng(0)
    weights = [
        onnx.numpy_helper.from_array(random.random((width, width), "f4") / width, f"w{n}")
        for n in range(layers)
    ]
    nodes = [make.make_node("MatMul", [f"x{n}", f"w{n}"], [f"x{n + 1}"]) for n in range(layers)]
    first, last = (
        make.make_tensor_value_info(f"x{n}", onnx.TensorProto.FLOAT, [1, width])
        for n in (0, layers)
    )
    graph = make.make_graph(nodes, "dense", [first], [last], weights)
    onnx.save(make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=9), path)


@pytest.mark.rig
def test_its_bound_weights_pass_and_its_crowded_threads_do_not(bench, monkeypatch):
    topology = read_topology()
    if not {0, 1} <= topology.allowed_cpus or any(core >= {0, 1} for core in topology.cores):
        pytest.skip("needs the CPUs 0 and 1, as two cores")
    monkeypatch.setenv("XDG_CACHE_HOME", str(bench.folder / "cache"))
    # The usual warm-up is then over before the first sample, as it may be on a busy machine.
    monkeypatch.setattr(confinement, "_SHORTEST_PAUSE_S", 0.1)
    write_dense_layers(bench.folder / "dense.onnx")
    summary = bench.run(
        base={"model": "dense.onnx", "runtime": "openvino", "cpus": "0-1"},
        variants={"crowded": {"env": ONE_CORE}},
        measure=BRIEF | {"rounds": 1},
    )
    assert by_name(summary)["baseline"]["placement"]["ok"]
    [warning] = warnings_of(summary, "misplaced")
    assert "2 busy threads were bound to 0, which is 1 of those 2 cores" in warning["message"]
