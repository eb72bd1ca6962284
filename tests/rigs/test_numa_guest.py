"""The installed product under a real kernel with several nodes. The guest says nothing of speed."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.bench import NUMABENCH, REPOSITORY, by_name, require, warnings_of
from tests.support.invented import invent
from tests.support.machines import machine
from tests.support.own_files import save_onnx

pytestmark = pytest.mark.rig
MEASURE = {"rounds": 1, "min_time": 0.1, "confirm": False, "timeout": "10m"}
HELD_MIB = 32
RANKS = {"model": "plain.py:ranked", "mode": "training", "sync": True}
"""They use no TensorFlow, which takes the guest five minutes to import."""
WITHOUT_PLOTS = (
    "from unittest.mock import patch; from numabench.cli import main\n"
    "with patch('numabench.report.folder.draw_plots', return_value=[]): main()"
)
"""The command, less the plots that are slow to draw in the guest. One test draws them there."""


@pytest.fixture
def guest(bench, from_wheel):
    require(shutil.which("qemu-system-x86_64"), "needs QEMU: make rigs")

    # The guest would take a minute to build matplotlib's list of fonts.
    fonts = f"MPLCONFIGDIR={bench.folder / 'fonts'}"
    subprocess.run(["env", fonts, sys.executable, "-c", "import matplotlib.figure"], check=True)

    shutil.copy(Path(__file__).with_name("self_binding.py"), bench.folder)

    def run(topology, variants, before=":", draws_plots=False):
        named = {name: {"args.name": name} | settings for name, settings in variants.items()}
        bench.scenario(base={"model": "self_binding.py:placed"}, variants=named, measure=MEASURE)
        rig = [
            Path(__file__).with_name("numa-guest"),
            "--topology",
            topology,
            "--write",
            bench.folder,
        ]
        script = f'{before} && exec "$0" "$@" run s.yaml -o out'
        python = from_wheel.with_name("python")
        program = [from_wheel] if draws_plots else [python, "-c", WITHOUT_PLOTS]
        done = subprocess.run(
            [*rig, "--", "env", fonts, "sh", "-c", script, *program],
            capture_output=True,
            text=True,
        )
        assert (bench.out / "report.html").exists(), done.stderr
        return done.returncode, by_name(bench.summary())

    return run


def assert_placed(bench, result, cpus, nodes, instance=0):
    """The workload's own view of /proc is as asked, and numabench reports the same."""
    view = json.loads((bench.folder / f"view-{result['name']}-{cpus[0]}.json").read_text())
    assert view["cpus"] == cpus
    assert sorted(map(int, view["mib"])) == nodes
    placement = result["instances"][instance]["placement"]
    assert (placement["ok"], placement["cpus"]) == (True, cpus)
    for node, mib in view["mib"].items():
        assert mib == pytest.approx(HELD_MIB / len(nodes), rel=0.25)
        assert mib - 0.1 <= placement["memory_mib"][node] <= mib + 12
    assert sum(mib for node, mib in placement["memory_mib"].items() if int(node) not in nodes) < 1


def test_two_sockets(bench, guest):
    status, results = guest(
        "two-socket",
        {
            "local": {"cpus": "socket:1", "memory": "local"},
            "remote": {"cpus": "socket:1", "memory": "remote"},
            "interleave": {"cpus": "socket:0", "memory": "interleave"},
            "preferred": {"cores": 1, "smt": False, "memory": "preferred:1"},
            "per-node": {"instances": "per-node", "memory": "local"},
            "ranks": RANKS | {"instances": "per-socket", "memory": "local", "args.mib": HELD_MIB},
            "moves-cpus": {"cpus": "socket:0", "args.rebind": 5},
            "moves-pages": {"cpus": "socket:0", "memory": "local", "args.mempolicy": 1},
            "mbind-near": {"cpus": "socket:0", "args.weights_on": 0, "args.mib": 1},
            "mbind-uneven": {"cpus": "socket:0", "memory": "interleave", "args.weights_on": 0},
            "one-socket": {"args.pool_from": 4},
        },
        draws_plots=True,
    )
    assert status == 0
    assert_placed(bench, results["local"], [4, 5, 6, 7], [1])
    assert_placed(bench, results["remote"], [4, 5, 6, 7], [0])
    assert_placed(bench, results["interleave"], [0, 1, 2, 3], [0, 1])
    assert_placed(bench, results["preferred"], [0], [1])
    assert_placed(bench, results["per-node"], [0, 1, 2, 3], [0], instance=0)
    assert_placed(bench, results["per-node"], [4, 5, 6, 7], [1], instance=1)
    assert results["ranks"]["ranks"]["count"] == 2
    assert_placed(bench, results["ranks"], [0, 1, 2, 3], [0], instance=0)
    assert_placed(bench, results["ranks"], [4, 5, 6, 7], [1], instance=1)
    shares = [
        results[name]["placement"]["local_share"]
        for name in ("local", "remote", "interleave", "per-node")
    ]
    assert shares == pytest.approx([1, 0, 0.5, 1], abs=0.06)
    misplaced = {w["variant"]: w["message"] for w in warnings_of(bench.summary(), "misplaced")}
    assert misplaced.keys() == {"moves-cpus", "moves-pages", "mbind-uneven", "one-socket"}
    assert results["mbind-near"]["placement"]["memory_mib"]["0"] > 24
    assert "12 MiB too much on node 0" in misplaced["mbind-uneven"]
    assert "bound to 4-7, which is 2 of those 4 cores" in misplaced["one-socket"]


def test_nodes_without_memory_or_cpus_and_an_overflow(bench, guest):
    status, results = guest(
        "snc-cxl",
        {
            "memoryless": {"cpus": "node:1", "memory": "local"},
            "cpuless": {"cpus": "node:0", "memory": "node:4"},
            "remote": {"cpus": "node:3", "memory": "remote"},
            "interleave": {"memory": "interleave"},
            "no-memory": {"memory": "node:1"},
            "no-cpus": {"cpus": "node:4"},
            "overflows": {"memory": "node:4", "args.mib": 2600},
        },
    )
    assert_placed(bench, results["memoryless"], [2, 3], [0])
    assert_placed(bench, results["cpuless"], [0, 1], [4])
    assert_placed(bench, results["remote"], [6, 7], [0])
    assert_placed(bench, results["interleave"], list(range(8)), [0, 2, 3])
    assert results["no-memory"]["reason"] == "node 1 has no memory"
    assert results["no-cpus"]["reason"] == "node:4 has no online CPUs"
    size = bench.summary()["machine"]["topology"]["nodes"][4]["memory_mib"]
    assert (status, results["overflows"]["status"]) == (1, "failed")
    assert f"overflowed node 4 ({size} MiB)" in results["overflows"]["reason"]


def test_a_narrowed_cpuset(bench, guest):
    job = "/sys/fs/cgroup/job"
    status, results = guest(
        "snc-cxl",
        {
            "socket": {"cpus": "socket:1", "memory": "local"},
            "per-node": {"instances": "per-node", "memory": "local"},
            "emptied": {"cpus": "node:0"},
            "outside": {"cpus": "0-3"},
        },
        before=f"echo 3-4,6 >{job}/cpuset.cpus && echo 0,2 >{job}/cpuset.mems "
        f"&& echo 250000 >{job}/cpu.max",
    )
    assert status == 0
    assert_placed(bench, results["socket"], [4, 6], [2])
    for instance, (cpu, node) in enumerate([(3, 0), (4, 2), (6, 2)]):
        assert_placed(bench, results["per-node"], [cpu], [node], instance)
    assert results["emptied"]["reason"] == "node:0 has CPUs 0-1, but this job may use only 3-4,6"
    assert "CPUs 0-3 are asked for, but this job may use only 3-4,6" in results["outside"]["reason"]
    assert bench.summary()["machine"]["tuning"]["cpu_quota"] == 2.5


@pytest.fixture
def served(tmp_path):
    """What served_in_guest.py found. The run is invented, on a machine of the guest's shape."""
    require(shutil.which("qemu-system-x86_64"), "needs QEMU: make rigs")
    folder = tmp_path
    model = save_onnx(str(folder / "m.onnx"), {"x": ("float32", ["batch", 4])})
    base = {"model": model, "instances": "per-node", "memory": "local"}
    run = invent({"name": "model", "base": base}, topology=machine(cores=2, adjacent=True))
    export = ["export", run.stored(folder / "out").folder, "--format=server", "-o", "server"]
    subprocess.run([*NUMABENCH, *export], cwd=folder, check=True)
    path = f"PATH={Path(sys.executable).parent}:/usr/sbin:/usr/bin:/sbin:/bin"
    rig, script = (Path(__file__).with_name(name) for name in ("numa-guest", "served_in_guest.py"))
    inside = ["env", path, f"PYTHONPATH={REPOSITORY}", "python", script]
    return json.loads(subprocess.check_output([rig, "--write", folder, "--", *inside], cwd=folder))


def test_an_exported_server_is_placed_as_planned_and_inspect_tells_good_from_bad(served):
    assert_inspected(served["inspected"])
    assert served["places"] == {
        "model_server.front 2": {"cpus": [0, 1, 2, 3], "nodes": ["0"]},
        "model_server.instance 0": {"cpus": [0, 1, 2, 3], "nodes": ["0"]},
        "model_server.instance 1": {"cpus": [4, 5, 6, 7], "nodes": ["1"]},
    }


def assert_inspected(jobs):
    codes = {name: [one["code"] for one in job["findings"]] for name, job in jobs.items()}
    assert codes == {
        "far": ["remote-memory"],
        "near": [],
        "interleaved": [],
        "far-file": [],
        "idle-thread-near": ["remote-memory"],
        "idle-thread-far": [],
        "quota": ["throttled"],
        "server": [],
    }
    far, server = jobs["far"], jobs["server"]
    assert (far["threads"], far["cpus"]) == (1, "0-3")
    assert 64 < far["memory_mib"]["1"] < 80
    assert far["findings"][0]["message"].endswith("numactl --physcpubind=0-3 --membind=0 COMMAND")
    shares = [jobs[name]["local_share"] for name in ("far", "near", "interleaved", "server")]
    assert shares == pytest.approx([0, 1, 0.5, 1], abs=0.06)
    assert sorted(one["cpus"] for one in server["processes"]) == ["0-3", "0-3", "0-7", "4-7"]
    assert jobs["quota"]["cpu_quota"] == 0.1
