"""What a real queue cannot be made to do quickly. tests/rigs/test_slurm.py has the rest."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from numabench.experiment.cluster.compute_node import SubmittedScenario
from numabench.experiment.cluster.job_status import describe_queue
from numabench.experiment.cluster.slurm import Listing, SlurmError, sbatch_options
from numabench.experiment.cluster.submission import JobSet, shares
from numabench.scenario.reading import read_mapping
from numabench.spans import covered_s
from numabench.store.job_files import Ticket, job_folders


class SmallQueue:
    """Takes two jobs from a user, and has a controller that can be away."""

    def __init__(self):
        self.listed = {}
        self.away = False

    def submit(self, job, ticket, work):
        if len(self.listed) == 2:
            raise SlurmError("sbatch: error: QOSMaxSubmitJobPerUserLimit")
        return self.listed.setdefault(job.number, Listing(f"{100 + job.number}", "PENDING"))

    def look(self, numbers):
        if self.away:
            raise SlurmError("squeue: error: Socket timed out")
        return self.listed


@pytest.fixture
def rig(tmp_path):
    queue, warnings = SmallQueue(), []
    scenario = read_mapping({"base": {}, "slurm": {"retries": 1}})
    fleet = JobSet(tmp_path, SubmittedScenario("s.yaml", (), (), scenario), queue, warnings.append)
    return SimpleNamespace(fleet=fleet, queue=queue, warnings=warnings)


def test_a_limit_on_jobs_is_kept_to(rig, tmp_path):
    rig.fleet.waiting.extend([Ticket(1)] * 3)
    rig.fleet.submit()
    rig.fleet.submit()
    [warning] = rig.warnings
    assert "QOSMaxSubmitJobPerUserLimit" in warning.message
    assert (len(job_folders(tmp_path)), len(rig.fleet.waiting)) == (2, 1)
    del rig.queue.listed[1]
    rig.fleet.jobs[0].close()
    rig.fleet.submit()
    assert ([job.listing.id for job in rig.fleet.active], *rig.fleet.waiting) == (["102", "103"],)


@pytest.mark.parametrize("away", [True, False])
def test_a_job_is_gone_only_if_slurm_answers_without_it(rig, away):
    rig.fleet.waiting.append(Ticket(1))
    rig.fleet.submit()
    rig.queue.listed, rig.queue.away = {}, away
    rig.fleet.refresh()
    assert rig.fleet.jobs[0].gone is not away
    assert ("Socket timed out" in rig.fleet.state) is away


@pytest.mark.parametrize(
    ("state", "rounds", "tries", "again"),
    [
        ("NODE_FAIL", 1, 1, [Ticket(2, tries=2)]),
        ("NODE_FAIL", 1, 2, []),
        ("TIMEOUT", 1, 2, [Ticket(2, tries=2)]),
        ("TIMEOUT", 0, 2, []),
    ],
)
def test_a_lost_job_is_replaced_for_what_it_left_undone(rig, state, rounds, tries, again):
    rig.fleet.waiting.append(Ticket(3, tries=tries))
    rig.fleet.submit()
    [job] = rig.fleet.jobs
    job.run = SimpleNamespace(rounds=rounds)
    job.note(Listing("101", state, "node7"))
    rig.fleet.try_again(job)
    assert (list(rig.fleet.waiting), bool(rig.fleet.given_up)) == (again, not again)
    assert f"job 101 on node7 ended as {state}" in rig.warnings[0].message
    assert ("raise 'slurm.time'" in rig.warnings[0].message) == (state == "TIMEOUT" and not again)


@given(st.integers(0, 500), st.integers(1, 50))
def test_shares_are_even_and_add_up(rounds, jobs):
    dealt = shares(rounds, jobs)
    assert (sum(dealt), len(dealt)) == (rounds, min(rounds, jobs))
    assert max(dealt, default=0) - min(dealt, default=0) <= 1


@given(st.lists(st.tuples(st.integers(0, 50), st.integers(0, 50))))
def test_the_budget_counts_each_second_in_which_a_job_measures_once(spans):
    assert covered_s(spans) == len({second for span in spans for second in range(*span)})


def test_the_queue_is_described_with_slurms_reasons():
    waiting = [Listing("1", "PENDING", "", reason) for reason in ("Priority", "Priority", "None")]
    listings = [*waiting, Listing("4", "RUNNING", "node2", "None")]
    assert describe_queue(listings) == "1 running (node2), 3 pending (Priority)"


def options(**sections):
    scenario = read_mapping({"base": {}} | sections)
    return sbatch_options(scenario.slurm, scenario.measure)


def test_a_job_asks_for_a_whole_node_and_enough_time():
    whole = {"time": "20", "no-requeue": True, "exclusive": True, "mem": "0"}
    assert options() == whole
    assert options(measure={"rounds": 3})["time"] == "60"
    assert options(slurm={"time": "61s", "account": "x"}) == whole | {"time": "2", "account": "x"}
    assert "mem" not in options(slurm={"options": {"mem-per-cpu": "2G"}})
    shared = {"exclusive": False, "options": {"contiguous": True, "hold": False}}
    assert options(slurm=shared) == {"time": "20", "no-requeue": True, "contiguous": True}


def test_what_is_missing_is_named_before_anything_is_written(bench):
    bench.scenario(base={"model": "plain.py:fixed"})
    done = bench.cli("run", "s.yaml", "--slurm", env=os.environ | {"PATH": str(bench.folder)})
    assert (done.returncode, "sbatch: command not found" in done.stderr) == (2, True)

    without = "import sys; sys.modules['submitit'] = None; from numabench.cli import main; main()"
    command = [sys.executable, "-c", without, "run", "s.yaml", "--slurm"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, "pip install 'numabench[slurm]'" in done.stderr) == (2, True)
    assert not (bench.folder / "results").exists()
