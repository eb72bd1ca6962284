import json
import os
import shutil

import numpy as np
import pytest

from numabench.experiment.history import history_of, pin_runs
from numabench.store.run_index import read_run_index
from tests.support.bench import wait_until
from tests.support.stored import command, commit_of, store


def add(folder, *steps_ms, **options):
    """Runs on the next days, in folders whose names do not sort by time."""
    first = len(list(folder.glob("run-*")))
    return [
        store(folder / f"run-{99 - day}", {"baseline": ms}, day=day, **options)
        for day, ms in enumerate(steps_ms, first)
    ]


def pin(folder, *runs):
    pin_runs(read_run_index(folder), [str(run) for run in runs])


def outcome(folder):
    worst = history_of(read_run_index(folder)).worst
    return worst and worst.outcome


@pytest.mark.renders_plots
def test_a_change_of_level_is_named_by_commit_for_each_machine(tmp_path, capsys):
    name = "<b>[red]$x$"
    for day in range(12):
        store(tmp_path / f"a/{day}", {"baseline": 10, name: 8 if day < 7 else 10}, day=day)
    store(tmp_path / "b", {"baseline": 30}, day=5, host={"cpu": "Arm Test"})
    done = command(capsys, "history", tmp_path)
    line = f"The throughput of {name} fell by 20.0% at 0007cccc (a/7), from 125 to 100 items/s."
    assert (done.status, line in done.out) == (0, True)
    rows = [" ".join(row.split()) for row in done.out.splitlines()]
    assert f"{name} 2026-01-08 00:00 0007cccc 100 100 throughput -20.0%" in rows
    assert rows[-1].startswith("The runs show 1 lasting change.")

    page = (tmp_path / "history.html").read_text()
    assert (page.count('<img class="plot"'), len(list(tmp_path.glob("plots/*.png")))) == (2, 2)
    assert ("<b>" in page, "&lt;b&gt;[red]$x$ fell by 20.0%" in page) == (False, True)

    found = json.loads(command(capsys, "history", tmp_path, "--json").out)
    arm, intel = found["tracks"]
    assert (found["outcome"], arm["machine"]["cpu"], len(arm["runs"])) == (None, "Arm Test", 1)
    assert [run["commit"] for run in intel["runs"]] == [commit_of(day) for day in range(12)]
    changes = [(t["variant"], c["run"]) for t in intel["traces"] for c in t["changes"]]
    assert changes == [(name, 7)]


def test_slips_fail_once_they_add_up_until_the_pin_is_moved(tmp_path, capsys):
    [first] = add(tmp_path, 10)
    assert command(capsys, "history", tmp_path, "--pin", first).status == 0
    [kept] = tmp_path.glob("pins/*")
    content, outcomes = kept.read_bytes(), []
    for ms in (10.2, 10.4, 10.6):
        *_, before, last = [*sorted(tmp_path.glob("run-*"), reverse=True), *add(tmp_path, ms)]
        assert command(capsys, "compare", before, last).status == 0
        outcomes.append(outcome(tmp_path))
    assert outcomes == ["pass", "unclear", "regression"]

    shutil.rmtree(first)
    done = command(capsys, "history", tmp_path)
    assert (done.status, kept.read_bytes()) == (1, content)
    assert done.out.endswith("Regression: the throughput of baseline fell by 5.7% (limit -5%).\n")
    done = command(capsys, "history", tmp_path, "--pin", commit_of(3)[:7])
    assert (done.status, "no run since the pinned baseline" in done.out) == (0, True)


@pytest.mark.parametrize(("later_ms", "expected"), [(10, "pass"), (10.9, "regression")])
def test_on_a_noisy_machine_several_runs_decide_what_one_cannot(tmp_path, later_ms, expected):
    luck = np.exp(np.array([0, 4, -3, -1, 5, -5, -2, 3, 1, -2]) / 100)
    pin(tmp_path, *add(tmp_path, *10 * luck))
    add(tmp_path, later_ms)
    assert outcome(tmp_path) == "unclear"
    add(tmp_path, *later_ms * luck[1:], later_ms)
    assert outcome(tmp_path) == expected


def test_the_newest_run_outweighs_those_before_it(tmp_path):
    pin(tmp_path, *add(tmp_path, 10))
    add(tmp_path, *[10] * 8, 11)
    assert outcome(tmp_path) == "regression"
    add(tmp_path, 11, 11, 10)
    assert outcome(tmp_path) == "pass"
    add(tmp_path, 10, failed={"baseline": "it raised"}, rounds=0)
    assert outcome(tmp_path) == "regression"


def test_a_longer_history_does_not_blunt_the_gate_on_a_quiet_machine(tmp_path):
    pin(tmp_path, *add(tmp_path, 10))
    add(tmp_path, *[10] * 6, 10.2, 10.4, 10.55)
    assert outcome(tmp_path) == "regression"


def test_a_machine_without_a_pin_does_not_pass_in_silence(tmp_path):
    pin(tmp_path, *add(tmp_path, 10))
    [other] = add(tmp_path, 20, host={"cpu": "Arm Test"})
    assert outcome(tmp_path) == "not-comparable"
    pin(tmp_path, other)
    add(tmp_path, 12)
    add(tmp_path, 20, host={"cpu": "Arm Test"})
    assert outcome(tmp_path) == "regression"


def test_damaged_runs_are_named_and_the_rest_is_shown(tmp_path, capsys):
    runs = add(tmp_path, *[10] * 9)
    pin(tmp_path, runs[0])
    (runs[1] / "run.json").write_text("{")
    (runs[2] / "summary.json").write_text('{"complete": true, "variants": [1]}')
    os.truncate(runs[3] / "records.jsonl", 500)
    (runs[4] / "run.json").unlink()
    (runs[5] / "run.json").write_text('{"format": 99}')
    os.truncate(runs[6] / "steps.f32", 8)
    shutil.copytree(runs[1], tmp_path / ".arriving")
    done = command(capsys, "history", tmp_path, "--json", "-o", tmp_path / "page.html")
    found = json.loads(done.out)
    reasons = {run["folder"]: run["reason"] for run in found["left_out"]}
    assert (done.status, found["outcome"]) == (0, "pass")
    assert reasons.keys() == {run.name for run in runs[1:7]}
    assert all(reason in done.err for reason in reasons.values())
    assert "upgrade" in reasons[runs[5].name]
    assert not (tmp_path / "plots").exists()

    (runs[-1] / "summary.json").write_text("{")
    assert outcome(tmp_path) == "not-comparable"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent"], "no such folder"),
        (["empty"], "there is no run to show"),
        (["runs/run-99"], "this is one run"),
        (["runs", "--pin", "run-99", "--pin", "main"], "give a folder such as runs/run-98"),
        (["runs", "--pin", "run-98"], "this run measured nothing"),
    ],
)
def test_bad_input(bench, capsys, arguments, message):
    (bench.folder / "empty").mkdir()
    add(bench.folder / "runs", 10)
    add(bench.folder / "runs", 10, rounds=0)
    done = command(capsys, "history", *arguments)
    assert (done.status, message in done.err) == (2, True)
    assert not (bench.folder / "runs/pins").exists()


@pytest.mark.parametrize(("text", "advice"), [("[", "damaged"), ('{"format": 99}', "upgrade")])
def test_an_unreadable_pin_is_no_pass(tmp_path, capsys, text, advice):
    pin(tmp_path, *add(tmp_path, 10))
    next(tmp_path.glob("pins/*")).write_text(text)
    done = command(capsys, "history", tmp_path)
    assert (done.status, advice in done.err) == (2, True)


def test_jobs_add_to_one_folder_while_it_is_read(bench):
    scenario = bench.scenario(base={"model": "plain.py:fixed"})
    results = bench.folder / "results"
    results.mkdir()
    jobs, seen = [bench.start("run", scenario) for _ in range(3)], set()

    def all_ended():
        seen.update(run.unfinished for run in read_run_index(results).left_out)
        return all(job.poll() is not None for job in jobs)

    wait_until(all_ended)
    assert [(job.communicate(), job.returncode)[1] for job in jobs] == [0, 0, 0]
    assert seen == {True}
    [track] = json.loads(bench.cli("history", "results", "--json").stdout)["tracks"]
    assert track["traces"][0]["values"] == pytest.approx([100] * 3)
