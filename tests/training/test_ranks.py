"""Ranks from end to end: in lockstep, out of reach of other hosts, and failing as one."""

import json
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path
from statistics import fmean

import numpy as np
import pytest

from numabench.machine.discovery.sysfs import read_topology
from numabench.plan.recipe import recipe_for
from numabench.runner.inspection import resident
from numabench.runner.launcher import spec_of
from numabench.runner.processes.failures import HangError
from numabench.runner.processes.trial_process import Timeouts
from tests.support.bench import (
    BRIEF,
    REPOSITORY,
    by_name,
    is_gone,
    require,
    require_two_cpus,
    wait_until,
    warnings_of,
)
from tests.support.workloads import load_workload, planned

PLAIN = {"model": "plain.py:ranked", "mode": "training"}
TWO = {"instances": 2, "sync": True}
ONCE = BRIEF | {"rounds": 1}
NO_MORE_NETWORKS = [
    *("unshare", "--user", "--map-root-user", "--net", "sh", "-c"),
    'ip link set lo up && echo 0 >/proc/sys/user/max_net_namespaces && exec "$@"',
    "sh",
]
"""The limit holds only inside this new user namespace, whose own network stands for the host's."""


@pytest.fixture(autouse=True)
def _two_cpus():
    require_two_cpus()


def seen_by(bench, name):
    return [json.loads((bench.folder / f"rank-{name}-{n}.json").read_text()) for n in (0, 1)]


@pytest.mark.parametrize("privileged", [True, False])
def test_ranks_step_together_in_a_network_of_their_own(bench, privileged):
    variants = {name: TWO | {"args.name": name} for name in ("one", "other")}
    scenario = bench.scenario(base=PLAIN, variants=variants | {"jobs": {"instances": 2}})
    unprivileged = ["setpriv", "--bounding-set=-sys_admin", "--inh-caps=-sys_admin"]
    prefix = unprivileged if not privileged and os.geteuid() == 0 else []
    done = bench.cli("run", scenario, "-o", "out", "--strict", prefix=prefix)
    assert done.returncode == 0, done.stderr

    one, other = seen_by(bench, "one"), seen_by(bench, "other")
    assert one[0]["network"] == one[1]["network"] != other[0]["network"]
    assert one[0]["network"] != str(Path("/proc/self/ns/net").readlink())
    assert one[0]["routes"] == []
    for group in bench.records("group"):
        [first, second] = next(t["instances"] for t in group["trials"] if t["variant"] == "one")
        assert (first["aside"], first["steps"]) == (second["aside"], second["steps"])

    summary = bench.summary()
    job = by_name(summary)["one"]
    assert (job["items_per_s"], job["global_batch"]) == (pytest.approx(80), 2)
    assert [warning["variant"] for warning in warnings_of(summary, "independent-jobs")] == ["jobs"]
    assert [w["variant"] for w in warnings_of(summary, "sync-unchecked")] == ["one", "other"]
    assert "global batch" in done.stdout.splitlines()[0]
    refused = bench.cli("export", "out", "--format", "systemd", "--variant", "one")
    assert (refused.returncode, "launch it with its recipe" in refused.stderr) == (2, True)


def test_without_namespaces_ranks_are_skipped_until_the_host_network_is_allowed(bench):
    require(shutil.which("ip"), "needs iproute2: make rigs")
    variants = {"private": TWO, "host": TWO | {"network": "host", "args.name": "host"}}
    scenario = bench.scenario(base=PLAIN, variants=variants, measure=ONCE)
    done = bench.cli("run", scenario, "-o", "out", prefix=NO_MORE_NETWORKS)
    assert done.returncode == 0, done.stderr
    found = by_name(bench.summary())
    assert (found["private"]["status"], found["host"]["status"]) == ("skipped", "ok")
    assert "--set base.network=host" in found["private"]["reason"]
    assert "unshare" not in found["host"]["recipe"]["shell"]


def test_a_rank_that_dies_fails_the_trial_with_its_own_log(bench):
    """Its peer waits for ever, and the timeout is longer than this suite may take."""
    reasons = {"raise": "rank 1 raised ZeroDivisionError", "kill": "rank 1 was killed by SIGKILL"}
    variants = {how: TWO | {"args.how": how} for how in reasons}
    found = by_name(bench.run(base=PLAIN, variants=variants, measure=ONCE | {"timeout": "1h"}))
    for how, reason in reasons.items():
        assert found[how]["reason"].startswith(reason)
        assert "/1/output.log:\n  last words of rank 1" in found[how]["reason"]
        assert all(is_gone(rank["pid"]) for rank in seen_by(bench, how))


def test_the_recipe_that_plan_prints_ends_all_ranks_when_one_fails(bench):
    command = ["sh", "-c", 'test {instance} = 1 && exit 3; exec sleep "$0"', "100000"]
    scenario = bench.scenario(base=TWO | {"command": command, "network": "host"})
    printed = bench.cli("plan", scenario).stdout
    launch = printed[printed.index("bash <<") : printed.rindex("LAUNCH")] + "LAUNCH"
    done = subprocess.run(["sh", "-c", launch], capture_output=True, timeout=600)
    assert (done.returncode, b"not found" in done.stderr) == (1, False)


def test_ranks_that_are_timed_as_whole_processes_count_as_one_job(bench):
    summary = bench.run(base={"command": "sleep 0.05"}, variants={"job": TWO}, measure=ONCE)
    job = by_name(summary)["job"]
    assert job["items_per_s"] == pytest.approx(fmean(1e3 / i["step_ms"] for i in job["instances"]))
    assert job["global_batch"] is None


def test_ten_steps_of_two_ranks_are_those_of_one_process_on_the_joined_batch(bench):
    """The printed recipe launches the ranks, and each loads its workload as a trial does."""
    require(shutil.which("ip"), "needs iproute2: make rigs")
    np.savez("rows.npz", np.random.default_rng(1).normal(size=(80, 6)).astype("float32"))
    model = {"model": "mlp", "mode": "training", "inputs": "rows.npz"}
    model["args"] = {"features": 6, "width": 5, "depth": 2}
    job = planned(**model, **TWO, batch=4, python=sys.executable)
    bench.write("specs.json", json.dumps([spec_of(job, rank) for rank in (0, 1)]))
    bench.write(
        "your_script.py",
        """
        import json, os, numpy
        from numabench.workloads.backends import backend_for
        from numabench.workloads.spec import Spec

        rank = json.loads(os.environ["TF_CONFIG"])["task"]["index"]
        spec = Spec(**json.load(open("specs.json"))[rank])
        workload = backend_for(spec).load(spec)
        for _ in range(10):
            workload.step()
        numpy.savez(f"weights-{rank}", *workload._network.owner.get_weights())
        """,
    )
    env = os.environ | {"PYTHONPATH": str(REPOSITORY), "http_proxy": "http://127.0.0.1:9"}
    launch = ["sh", "-c", recipe_for(job).shell]
    done = subprocess.run(launch, env=env, capture_output=True, timeout=600)
    assert done.returncode == 0, done.stderr

    joined = load_workload(**model, batch=8)
    before = joined._network.owner.get_weights()
    for _ in range(10):
        joined.step()
    after = joined._network.owner.get_weights()
    first, second = (np.load(f"weights-{rank}.npz").values() for rank in (0, 1))
    for old, wanted, one, other in zip(before, after, first, second, strict=True):
        assert np.array_equal(one, other)
        assert np.abs(one - wanted).max() < 1e-3 * np.abs(wanted - old).max()


@pytest.mark.preloads_tensorflow
def test_a_models_ranks_are_profiled_and_a_step_that_exchanges_nothing_cannot_win(bench):
    bench.write(
        "net.py",
        """
        import tensorflow as tf

        def build(own=False, averages=False):
            if averages:
                strategy = tf.distribute.MultiWorkerMirroredStrategy()
                average = lambda: tf.distribute.get_replica_context().all_reduce("MEAN", tf.ones(2))
                return tf.function(lambda: strategy.run(average))
            model = tf.keras.Sequential([tf.keras.Input((6,)), tf.keras.layers.Dense(3)])
            return (lambda: model(tf.ones((1, 6)))) if own else model
        """,
    )
    np.savez("rows.npz", np.random.default_rng(1).normal(size=(16, 6)).astype("float32"))
    base = {"model": "net.py:build", "mode": "training", "inputs": "rows.npz", "batch": 8}
    variants = {"ranks": TWO | {"batch": 4}, "apart": TWO | {"args.own": True}}
    variants["own-strategy"] = TWO | {"args.averages": True}
    found = by_name(bench.run(base=base, variants=variants, measure=ONCE))
    assert found["own-strategy"]["ranks"]["exchange_share"] > 0
    job = found["ranks"]
    assert (job["output"]["check"], job["global_batch"], job["faults"]) == ("passed", 8, [])
    assert 0 < job["ranks"]["exchange_share"] <= 1
    assert (
        job["ranks"]["exchange_shares"][job["ranks"]["slowest"]] == job["ranks"]["exchange_share"]
    )
    assert job["scaling_references"] == ["baseline"]
    assert "CollectiveReduceV2" in job["graph"]["change"]
    assert [fault["code"] for fault in found["apart"]["faults"]] == ["not-synced"]


DISTRIBUTED = """
    import json, os, sys, time
    import tensorflow as tf
    import numabench

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    rank = json.loads(os.environ["TF_CONFIG"])["task"]["index"]

    def read(number):
        tf.numpy_function(lambda: time.sleep(0.2), [], [])  # Far longer than any step.
        return tf.ones(4)

    # As on a busy machine, the pipeline has time to fill its buffers while the profiler starts.
    start_profiler = tf.profiler.experimental.start
    tf.profiler.experimental.start = lambda folder: (time.sleep(1.5), start_profiler(folder))

    dataset = lambda context: tf.data.Dataset.range(9).repeat().map(read)
    batches = iter(strategy.distribute_datasets_from_function(dataset))
    average = lambda x: tf.distribute.get_replica_context().all_reduce("MEAN", x)
    step = tf.function(lambda: strategy.run(average, [next(batches)]))
    for number in numabench.steps(range(10**9)):
        step()
        if rank == 1 and sys.argv[1:] and number == 2:
            print("last words of rank 1")
            time.sleep(1e6)
"""


@pytest.mark.rig
def test_a_users_distributed_script_runs_as_it_is_on_the_oldest_tensorflow(bench):
    """It fetches its batches inside a graph."""
    python = REPOSITORY / ".venv-old/bin/python"
    require(python.exists(), "needs an older TensorFlow: make rigs")
    bench.write("train.py", DISTRIBUTED)
    data = {"threads": 3, "prefetch": 2, "parallel_maps": 2}
    base = TWO | {"command": [str(python), "train.py"], "data": data}
    [job] = bench.run(base=base, measure=ONCE)["variants"]
    assert job["effect"]["tensorflow"]["data"].items() >= data.items()
    assert (job["input"]["slowest_stage"], job["no_effect"]) == ("map", [])
    assert job["input"]["ceiling"]["value"] > 1
    assert job["ranks"]["exchange_share"] > 0


def test_a_rank_that_hangs_is_told_from_the_one_that_waits_for_it(bench):
    bench.write("train.py", DISTRIBUTED)
    job = planned(**TWO, command=[sys.executable, "train.py", "hang"])
    with resident([job], bench.folder, read_topology()) as [trial]:
        assert trial.may_wait_for_input
        trial.resume()
        trial.kind.warm_up(0, 1)
        for instance in trial.instances:
            instance.process.timeouts = Timeouts(2, math.inf)
        with pytest.raises(HangError) as hang:
            trial.kind.warm_up(0, 100)
        reason = str(trial.cause_of(hang.value))
        pids = [process.pid for one in trial.instances for process in one.process.processes()]
    assert reason.startswith(f"rank 1, at {bench.folder}/train.py:25, made no progress")
    assert reason.endswith("last words of rank 1")
    wait_until(lambda: all(map(is_gone, pids)))
