"""`run --slurm` beside a real Slurm of two nodes, which are both this machine."""

import json
import os
import shutil
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

import numabench
from tests.support.bench import (
    BRIEF,
    NUMABENCH,
    by_name,
    heed_interrupts,
    require,
    require_two_cpus,
    wait_until,
    warnings_of,
)

pytestmark = pytest.mark.rig
RUN = ["run", "s.yaml", "-o", "out", "--slurm"]
SCENARIO = {"base": {"model": "work.py:work"}, "variants": {"quick": {"args.ms": 5}}}
WORK = """
    import os, time
    from pathlib import Path
    import plain

    def work(ms=10, slow_node=None):
        '''While the file `hold` exists, the trials of a job's second round wait.'''
        node, job = (os.environ.get(name) for name in ("SLURMD_NODENAME", "SLURM_JOB_ID"))
        with open(f"trials-{job}", "a") as file:
            file.write(".")
        while Path("hold").exists() and len(Path(f"trials-{job}").read_text()) > 2:
            Path(f"held-{node}").write_text(job)
            time.sleep(0.1)
        return plain.fixed(ms * (2 if slow_node and node == slow_node else 1))
"""
# Two jobs wait for each other, so that neither node gets to do all the work.
MEET = "touch up-$SLURMD_NODENAME; until [ -e up-node1 -a -e up-node2 ]; do sleep 0.1; done"


class Cluster:
    def __init__(self, bench, pid, conf):
        self.bench = bench
        self.prefix = ["nsenter", f"--net=/proc/{pid}/ns/net", "env", f"SLURM_CONF={conf}"]
        self.started = []

    def call(self, *command):
        return subprocess.check_output([*self.prefix, *command], text=True).split()

    def run(self, *arguments):
        return self.bench.cli(*RUN, *arguments, prefix=self.prefix, timeout=300)

    def start(self, *arguments):
        command = [*self.prefix, *NUMABENCH, *RUN, *arguments]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        self.started.append(subprocess.Popen(command, preexec_fn=heed_interrupts, **pipes))
        return self.started[-1]

    def start_held(self, rounds):
        """Returns once each node has had a round merged, and waits in its second."""
        measure = BRIEF | {"rounds": rounds}
        self.bench.scenario(**SCENARIO, measure=measure, slurm={"jobs": 2, "setup": MEET})
        self.bench.write("hold", "")
        process = self.start()
        wait_until(lambda: process.poll() is not None or len(self.bench.records("round")) == 2)
        assert process.poll() is None, process.stderr.read()
        wait_until(lambda: len(list(Path().glob("held-*"))) == 2)
        return process

    def states(self):
        listed = self.call("squeue", "--noheader", "--states=all", "--format=%i %T")
        return dict(zip(listed[::2], listed[1::2], strict=True))

    def hosts(self):
        return Counter(group["host"] for group in self.bench.records("group"))


@pytest.fixture
def cluster(bench):
    require(shutil.which("slurmctld", path="/usr/sbin"), "needs Slurm: make rigs")
    require(os.geteuid() == 0, "Slurm's daemons need root")
    bench.write("work.py", WORK)
    command = [Path(__file__).with_name("with-slurm"), "sh", "-c", 'echo $$ "$SLURM_CONF"; cat']
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as rig:
        cluster = Cluster(bench, *rig.stdout.readline().split())
        yield cluster
        for process in cluster.started:
            process.kill()
            process.communicate()


def shape(value):
    if isinstance(value, dict):
        return {key: shape(inner) for key, inner in value.items()}
    return "number" if type(value) in (int, float) else type(value).__name__


def test_a_run_spreads_over_both_nodes_and_survives_a_cancelled_job(bench, cluster):
    process = cluster.start_held(rounds=4)
    [victim] = cluster.call("squeue", "--noheader", "--nodelist=node2", "--format=%i")
    cluster.call("scancel", victim)
    wait_until(lambda: cluster.states()[victim] == "CANCELLED")
    Path("hold").unlink()
    out, err = process.communicate(timeout=300)
    assert process.returncode == 0, err
    assert "2 running (node1, node2)" in err
    assert f"job {victim} on node2 ended as CANCELLED; trying again" in err
    assert "on node1" in out

    summary = bench.summary()
    assert (summary["complete"], summary["rounds"], summary["winner"]) == (True, 4, "quick")
    assert by_name(summary)["quick"]["speedup"]["value"] == pytest.approx(2)
    assert cluster.hosts().keys() == {"node1", "node2"}
    assert [len(group["trials"]) for group in bench.records("group")] == [2] * 4
    assert json.loads(Path("out/jobs/3/ticket.json").read_text())["rounds"] == 1
    seeds = [json.loads(path.read_text())["seed"] for path in bench.out.glob("jobs/*/run/run.json")]
    assert len(set(seeds)) == len(seeds) == 3
    steps = numabench.load("out").steps.groupby("variant")["step_ms"]
    assert steps.max().to_dict() == pytest.approx({"baseline": 10, "quick": 5})

    local = json.loads((numabench.run("s.yaml").folder / "summary.json").read_text())
    assert shape(summary) == shape(local)
    assert shape(by_name(summary)["quick"]) == shape(by_name(local)["quick"])
    assert (bench.out / "report.html").exists()


def test_jobs_get_the_secrets_that_none_of_their_files_holds(bench, cluster):
    stated, typed, set_up = (f"{place}-Zq7madeUp41xW" for place in ("stated", "typed", "setup"))
    bench.write("needs.sh", 'env; test "${A_TOKEN%%-*} ${B_TOKEN%%-*} ${C_TOKEN%%-*}" = "$1"')
    base = {"command": ["sh", "needs.sh", "stated typed setup"], "env": {"A_TOKEN": stated}}
    bench.scenario(base=base, slurm={"jobs": 1, "setup": f"set -x; export C_TOKEN='{set_up}'"})
    refused = cluster.run("--set", f"slurm.options.export=ALL,B_TOKEN={typed}")
    assert (refused.returncode, "holds the secret B_TOKEN" in refused.stderr) == (2, True)

    done = cluster.run("--set", f"base.env.B_TOKEN={typed}")
    assert (done.returncode, bench.summary()["rounds"]) == (0, 2), done.stderr
    assert "C_TOKEN=***" in Path("out/jobs/1/output.log").read_text()
    files = [path for path in bench.out.rglob("*") if path.is_file()]
    assert [path for path in files if b"madeUp" in path.read_bytes()] == []
    assert "madeUp" not in done.stdout + done.stderr + refused.stderr
    assert cluster.run("--set", f"base.env.B_TOKEN={typed}", "--resume").returncode == 0


def test_an_interrupt_cancels_only_our_jobs_and_the_run_resumes(bench, cluster):
    process = cluster.start_held(rounds=4)
    ours = cluster.states()
    [other] = cluster.call("sbatch", "--parsable", "--hold", "-J", "numabench", "--wrap", "true")
    process.send_signal(signal.SIGINT)
    _, err = process.communicate(timeout=300)
    assert (process.returncode, "-o out --resume" in err) == (130, True), err
    wait_until(lambda: all(cluster.states()[job] == "CANCELLED" for job in ours))
    assert cluster.states()[other] == "PENDING"
    assert (bench.summary()["complete"], bench.summary()["rounds"]) == (False, 2)

    Path("hold").unlink()
    resumed = cluster.run("--resume", "--set", "slurm.jobs=1")
    assert (resumed.returncode, "trying again" in resumed.stderr) == (0, False), resumed.stderr
    assert (bench.summary()["complete"], bench.summary()["rounds"]) == (True, 4)


def test_jobs_outlive_a_lost_login_and_are_picked_up_again(bench, cluster):
    process = cluster.start_held(rounds=4)
    assert "another run is using this folder" in cluster.run("--resume").stderr
    process.kill()
    process.wait()
    changed = cluster.run("--resume", "--set", "base.batch=2")
    assert (changed.returncode, "(base.batch)" in changed.stderr) == (2, True)
    with pytest.raises(numabench.NumabenchError, match="add --slurm"):
        numabench.run("s.yaml", output="out", resume=True)

    process = cluster.start("--resume")
    assert "2 of 4 rounds done; jobs: 2 running" in process.stderr.readline()
    Path("hold").unlink()
    assert process.wait(timeout=300) == 0
    assert (cluster.hosts(), len(cluster.states())) == ({"node1": 2, "node2": 2}, 2)


def test_a_settled_run_stops_its_jobs_and_confirms_the_winner(bench, cluster):
    measure = {"budget": "1h", "min_time": 0.1, "confirm": True}
    bench.scenario(**SCENARIO, measure=measure, slurm={"jobs": 3})
    done = cluster.run()
    assert done.returncode == 0, done.stderr
    assert "1 pending" in done.stderr
    summary = bench.summary()
    assert (summary["complete"], summary["rounds"], summary["winner"]) == (True, 4, "quick")
    [confirmation] = summary["confirmations"]
    assert (confirmation["rounds"], confirmation["agrees"]) == (1, True)
    assert confirmation["speedup"]["value"] == pytest.approx(2)
    wait_until(lambda: set(cluster.states().values()) <= {"CANCELLED", "COMPLETED"})


def test_a_slow_node_is_named(bench, cluster):
    base = SCENARIO["base"] | {"args.slow_node": "node2"}
    bench.scenario(base=base, measure=BRIEF | {"rounds": 4}, slurm={"jobs": 2, "setup": MEET})
    done = cluster.run()
    [warning] = warnings_of(bench.summary(), "odd-host")
    assert "node2 disagrees with node1: baseline ran 0.50 times as fast" in warning["message"]
    assert warning["message"] in done.stderr


def test_each_job_plans_for_its_node_and_unlike_ones_are_kept_apart(bench, cluster):
    first, second = require_two_cpus()
    narrow = f"case $SLURMD_NODENAME in node1) c={first};; *) c={second};; esac; taskset -pc $c $$"
    variants = {"pinned": {"cpus": str(first)}}
    bench.scenario(base=SCENARIO["base"], variants=variants, slurm={"setup": [narrow, MEET]})
    done = cluster.run()
    assert done.returncode == 0, done.stderr
    [other] = bench.out.glob("machines/*/summary.json")
    summaries = [bench.summary(), json.loads(other.read_text())]
    assert {
        tuple(summary["machine"]["topology"]["allowed_cpus"]): by_name(summary)["pinned"]["status"]
        for summary in summaries
    } == {(first,): "ok", (second,): "skipped"}
    assert [(summary["rounds"], summary["complete"]) for summary in summaries] == [(1, True)] * 2
    assert "allowed CPUs" in warnings_of(summaries[0], "unlike-machines")[0]["message"]
    assert "1 round on node1" in done.stdout
    assert "1 round on node2" in done.stdout


def test_a_refused_partition_gives_slurms_message_and_leaves_the_folder_free(bench, cluster):
    bench.scenario(**SCENARIO, slurm={"partition": "nowhere"})
    done = cluster.run()
    assert (done.returncode, done.stderr.count("invalid partition specified: nowhere")) == (2, 1)
    assert list(bench.out.iterdir()) == []


def test_a_job_that_always_fails_is_tried_a_bounded_number_of_times(bench, cluster):
    bench.scenario(**SCENARIO, slurm={"jobs": 1, "retries": 1, "setup": ["echo no module; false"]})
    done = cluster.run()
    assert (done.returncode, "on try 2 of 2" in done.stderr) == (1, True), done.stderr
    assert "\n  no module" in done.stderr
    assert list(cluster.states().values()) == ["FAILED", "FAILED"]


def test_what_the_node_refuses_is_bad_input_and_is_not_tried_again(bench, cluster):
    bench.scenario(base=SCENARIO["base"] | {"cpus": "socket:99"}, slurm={"jobs": 1})
    done = cluster.run()
    assert (done.returncode, ": the baseline cannot run here" in done.stderr) == (2, True)
    assert len(cluster.states()) == 1


def test_the_scenario_comes_before_the_users_sbatch_variables(bench, cluster, monkeypatch):
    """A variable for what the scenario leaves open still holds."""
    variables = {"TIMELIMIT": "3", "MEM_PER_CPU": "1", "ARRAY_INX": "0-3", "ACCOUNT": "mine"}
    for name, value in variables.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    bench.scenario(**SCENARIO, slurm={"jobs": 1, "time": "20m"})
    done = cluster.run()
    assert done.returncode == 0, done.stderr
    listed = cluster.call("squeue", "--noheader", "--states=all", "--format=%l %a %K")
    assert listed == ["20:00", "mine", "N/A"]
