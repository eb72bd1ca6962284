"""TensorFlow's settings, as the workload itself sees them."""

import json
import os
import subprocess
import sys

import pytest

from tests.support.bench import BRIEF, REPOSITORY, by_name, require, warnings_of

SPY = """
    import collections, json, os, pathlib
    import keras, tensorflow as tf
    from tensorflow.python.eager import context
    import neighbour

    tf.constant(neighbour.ONE) + 1  # Users' files run ops on import.
    NAMES = pathlib.Path("/proc/self/task").glob("*/comm")
    THREADS = collections.Counter(path.read_text().strip() for path in NAMES)

    def build(name="baseline", retrace=False):
        convolution = keras.layers.Conv2D(4, 3, activation="relu")
        model = keras.Sequential([keras.Input((8, 8, 3)), convolution])
        twice = tf.function(lambda x, n=0: (model(x), tf.tanh(x), tf.tanh(x, name="again") * x))
        x = tf.ones((1, 8, 8, 3))
        context.context().enable_graph_collection()
        twice(x)
        graphs = context.context().export_run_metadata().function_graphs
        context.context().disable_graph_collection()
        view = {
            "ops": [n.op for graph in graphs for part in graph.partition_graphs for n in part.node],
            "cpus": sorted(os.sched_getaffinity(0)),
            "inter_op": THREADS["tf_Compute"],
            "intra_op": tf.config.threading.get_intra_op_parallelism_threads(),
            "options": tf.config.optimizer.get_experimental_options(),
        }
        pathlib.Path(f"{name}.json").write_text(json.dumps(view))
        calls = iter(range(1, 10**9))
        return lambda: twice(x, next(calls) if retrace else 0)
"""


@pytest.fixture
def spy(bench):
    bench.write("code/spy.py", SPY)
    bench.write("code/neighbour.py", "ONE = 1")
    return lambda name: json.loads((bench.folder / f"{name}.json").read_text())


def test_grappler_settings_change_the_graph_that_ran(bench, spy):
    variants = {
        "no-remapping": {"grappler.remapping": False},
        "only-remapping": {"grappler": False, "grappler.remapping": True},
        "off": {"grappler": False},
        "no-cse": {"grappler.common_subgraph_elimination": False},
        "retraces": {"args.retrace": True},
        "omp": {"env.OMP_NUM_THREADS": 1},
    }
    named = {name: settings | {"args.name": name} for name, settings in variants.items()}
    summary = bench.run(
        base={"model": "code/spy.py:build", "onednn": False},
        variants=named,
        measure=BRIEF | {"rounds": 1, "min_time": 0.5},
    )
    fused = {name for name in ["baseline", *variants] if "_FusedConv2D" in spy(name)["ops"]}
    assert fused == {"baseline", *variants} - {"no-remapping", "off"}
    assert (spy("baseline")["ops"].count("Tanh"), spy("no-cse")["ops"].count("Tanh")) == (1, 2)
    results = by_name(summary)
    assert (
        results["no-cse"]["effect"]["tensorflow"]["grappler"]["common_subgraph_elimination"]
        == "OFF"
    )
    assert {name for name, result in results.items() if result["no_effect"]} == {"omp"}
    assert [warning["variant"] for warning in warnings_of(summary, "retraced")] == ["retraces"]


def test_a_printed_recipe_gives_the_same_affinity_and_pools_without_numabench(bench, spy):
    cpu = max(os.sched_getaffinity(0))
    base = {
        "model": "code/spy.py:build",
        "cpus": cpu,
        "intra_op": 3,
        "inter_op": 5,
        "onednn": True,
        "grappler.remapping": False,
    }
    done = bench.cli("run", bench.scenario(base=base), "-o", "out")
    shell, _, lines = done.stdout.partition("Put these lines at the top of your program:")
    lines = lines.partition("Only the baseline was measured")[0]
    bench.write("code/your_script.py", lines + "\nimport spy; spy.build('../recipe')")
    env = os.environ | {"PATH": f"{sys.prefix}/bin:{os.environ['PATH']}"}
    subprocess.run(
        shell.strip().splitlines()[-1],
        shell=True,
        cwd="code",
        env=env,
        check=True,
        capture_output=True,
    )

    [group, *_] = bench.records("group")
    assert set(group["modules"]) == {"code/neighbour.py", "code/spy.py"}  # None that is generated.

    forked = spy("baseline")
    assert spy("recipe") == forked
    assert (forked["cpus"], forked["intra_op"], forked["inter_op"]) == ([cpu], 3, 5)
    assert any(op.startswith("_Mkl") for op in forked["ops"])
    effect = bench.summary()["variants"][0]["effect"]
    assert effect["affinity"] == [cpu]
    assert [effect["tensorflow"][key] for key in ("intra_op", "inter_op", "onednn")] == [3, 5, True]
    # The first trial imported TensorFlow itself, and the second was forked after the import.
    alone, forked = (
        group["trials"][0]["instances"][0]["peak_rss_mib"] for group in bench.records("group")
    )
    assert forked == pytest.approx(alone, rel=0.05)


def test_triad_measures_bandwidth_without_tensorflow(bench):
    cpus = len(os.sched_getaffinity(0))
    [variant] = bench.run(base={"model": "triad", "args": {"mib": 24 * cpus}})["variants"]
    assert (variant["unit"], variant["effect"]["tensorflow"], variant["placement"]["ok"]) == (
        "GB",
        None,
        True,
    )
    assert variant["items_per_s"] * variant["step_ms"]["mean"] / 1e3 == pytest.approx(
        24 * cpus * 2**20 / 1e9
    )
    assert variant["peak_rss_mib"] > 24 * cpus


@pytest.mark.rig
def test_one_scenario_compares_two_tensorflow_versions(bench):
    old = REPOSITORY / ".venv-old/bin/python"
    require(old.exists(), "needs an older TensorFlow: make rigs")
    assert subprocess.run([old, "-c", "import numabench"], capture_output=True).returncode == 1
    settings = {"intra_op": 1, "grappler.memory_optimization": False}
    summary = bench.run(
        base={"model": "convnet", "mode": "training", **settings},
        variants={"old": {"python": str(old)}},
    )
    ours, theirs = (variant["effect"]["tensorflow"] for variant in summary["variants"])
    assert theirs["version"].startswith("2.16.")
    assert ours["version"] != theirs["version"]
    assert (theirs["intra_op"], theirs["grappler"]) == (1, {"memory_optimization": "NO_MEM_OPT"})


def test_an_interpreter_without_tensorflow_is_named(bench):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", "bare env"], check=True)
    done = bench.cli("run", bench.scenario(base={"model": "mlp", "python": "bare env/bin/python"}))
    assert done.returncode == 2
    assert (
        "bare env/bin/python cannot import tensorflow; install it there, or correct 'python'"
        in done.stderr
    )
