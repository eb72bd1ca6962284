"""Trials that go wrong, and runners that are interrupted, killed or out of disk."""

import math
import signal
import subprocess
import sys

import psutil
import pytest

from numabench.experiment.clock import Clock
from numabench.runner.processes.trial_process import Timeouts
from numabench.scenario.settings import Measure
from tests.support.bench import BRIEF, by_name, is_gone, require, wait_until

FAULTS = {
    "raise": "raised ZeroDivisionError: division by zero",
    "segfault": "SIGSEGV",
    "exit": "exited early with status 0",
    "_exit": "exited early with status 0",
}


@pytest.mark.parametrize("schedule", ["interleaved", "exclusive"])
def test_a_faulty_trial_fails_alone(bench, schedule):
    moments = {"loading": -1, "first step": 0, "turn": 12}
    variants = {
        f"{how} in {moment}": {"args": {"how": how, "at": at}}
        for how in FAULTS
        for moment, at in moments.items()
    }
    scenario = bench.scenario(
        base={"model": "plain.py:faulty"},
        variants=variants | {"fine": {}},
        measure=BRIEF | {"schedule": schedule},
    )
    assert bench.cli("run", scenario, "-o", "out").returncode == 1
    results = by_name(bench.summary())
    for name in variants:
        how = name.split()[0]
        assert results[name]["status"] == "failed"
        assert FAULTS[how] in results[name]["reason"]
        assert f"about to {how}" in results[name]["reason"]
    assert (results["fine"]["status"], results["fine"]["rounds"]) == ("ok", 2)
    assert bench.summary()["complete"]


def test_a_hang_fails_alone_and_waiting_for_it_is_no_timeout(bench):
    summary = bench.run(
        base={"model": "plain.py:faulty"},
        variants={"hangs": {"args": {"how": "hang", "at": 12}}, "fine": {}},
        measure=BRIEF | {"timeout": "10s"},
    )
    assert [variant["status"] for variant in summary["variants"]] == ["ok", "failed", "ok"]
    assert "no progress for 10 s" in summary["variants"][1]["reason"]
    assert "about to hang" in summary["variants"][1]["reason"]


def test_a_variant_that_would_eat_the_budget_is_skipped(bench, monkeypatch):
    monkeypatch.setattr("numabench.runner.group.LEAST_WAIT_S", 0)
    timeouts = Timeouts(timeout_s=300, deadline=math.inf, share_s=12)
    monkeypatch.setattr("numabench.experiment.clock.Clock.timeouts", lambda *_: timeouts)
    monkeypatch.setattr("numabench.runner.trials.instance.procfs.read_cpu_s", lambda _: 1e9)
    variants = {"crawls": {"args": {"how": "crawl", "at": 0}}, "fine": {}}
    summary = bench.run(
        base={"model": "plain.py:faulty"}, variants=variants, measure=BRIEF | {"budget": "10m"}
    )
    assert [variant["status"] for variant in summary["variants"]] == ["ok", "skipped", "ok"]
    assert "too slow for this budget" in summary["variants"][1]["reason"]


def test_a_failed_baseline_stops_the_run(bench):
    base = {"model": "plain.py:faulty", "args": {"how": "raise"}}
    done = bench.cli(
        "run", bench.scenario(base=base, variants={"v": {"args.how": None}}), "-o", "out"
    )
    assert done.returncode == 1
    assert "baseline failed: raised ZeroDivisionError" in done.stderr
    summary = bench.summary()
    assert (summary["complete"], summary["winner"]) == (False, None)
    assert by_name(summary)["v"]["reason"] == "its baseline failed"


def test_a_late_failure_of_the_baseline_keeps_its_rounds_and_can_be_resumed(bench):
    base = {"model": "plain.py:gated", "args": {"after": 4, "then": "raise"}}
    variants = {"v": {"args.after": 99}}
    bench.scenario(base=base, variants=variants, measure=BRIEF | {"rounds": 3, "min_time": 0.5})
    assert bench.cli("run", "s.yaml", "-o", "out").returncode == 1
    results = [(v["status"], v["rounds"], v["verdict"]) for v in bench.summary()["variants"]]
    assert results == [("failed", 2, None), ("ok", 2, "same")]
    bench.write("open", "")
    assert bench.cli("run", "s.yaml", "-o", "out", "--resume").returncode == 0
    assert (bench.summary()["complete"], bench.summary()["rounds"]) == (True, 3)


def test_a_short_budget_shortens_the_default_timeout_but_not_a_stated_one():
    def timeout_s(usual_s, **measure):
        return Clock(Measure(**measure), 0, 0).timeouts(3).tightened(usual_s).once_forked_s

    assert (timeout_s(0.1, budget=30), timeout_s(2, budget=30), timeout_s(9, budget=30)) == (
        10,
        40,
        60,
    )
    assert timeout_s(0.1, budget=30, timeout=25) == 25


def test_a_slow_launch_gets_the_whole_timeout(bench, monkeypatch):
    """Importing TensorFlow can take far longer than a trial that is forked afterwards."""
    monkeypatch.setattr(Timeouts, "once_forked_s", 10)
    slow = bench.write("slow", f'#!/bin/sh\nsleep 11\nexec {sys.executable} "$@"\n')
    slow.chmod(0o755)
    summary = bench.run(
        base={"model": "plain.py:faulty", "python": str(slow)}, measure=BRIEF | {"rounds": 1}
    )
    assert summary["variants"][0]["status"] == "ok"


def stuck_in_round_three(bench):
    """A run of four rounds, in which a trial of the third waits while the other is stopped."""
    base = {"model": "plain.py:gated", "args": {"after": 4}}
    scenario = bench.scenario(
        base=base, variants={"v": {}}, measure=BRIEF | {"rounds": 4, "min_time": 0.5}
    )
    runner = bench.start("run", scenario, "-o", "out")
    waiting = bench.folder / "waiting"
    wait_until(lambda: runner.poll() is not None or (waiting.exists() and waiting.read_text()))
    return runner, psutil.Process(runner.pid).children(recursive=True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupt_writes_the_report_of_the_finished_rounds(bench, number):
    runner, descendants = stuck_in_round_three(bench)
    runner.send_signal(number)
    out, err = runner.communicate()
    assert runner.returncode == 130
    assert "--resume" in err
    assert "Traceback" not in err
    assert "2 rounds" in out
    assert (bench.summary()["complete"], bench.summary()["rounds"]) == (False, 2)
    assert (bench.out / "report.html").exists()
    assert all(is_gone(process.pid) for process in descendants)


def test_nothing_survives_a_killed_runner_and_resuming_repeats_no_round(bench):
    runner, descendants = stuck_in_round_three(bench)
    wait_until(lambda: psutil.STATUS_STOPPED in [process.status() for process in descendants])
    assert int((bench.folder / "waiting").read_text()) in [process.pid for process in descendants]
    for arguments in ([], ["--resume"]):
        second = bench.cli("run", "s.yaml", "-o", "out", *arguments)
        assert (second.returncode, "another run is using" in second.stderr) == (2, True)
    runner.kill()
    runner.communicate()
    wait_until(lambda: all(is_gone(process.pid) for process in descendants))

    finished = bench.records("group")
    with (
        (bench.out / "records.jsonl").open("a") as records,
        (bench.out / "steps.f32").open("ab") as steps,
    ):
        records.write('{"round":3,"schedule":"inter')
        steps.write(b"\1\2\3")
    bench.write("open", "")
    assert bench.cli("run", "s.yaml", "-o", "out", "--resume").returncode == 0
    assert bench.records("group")[:2] == finished
    assert [group["round"] for group in bench.records("group")] == [1, 2, 3, 4]
    assert len((bench.folder / "pids").read_text().split()) == 2 * (4 + 1)
    assert (bench.summary()["complete"], bench.summary()["rounds"]) == (True, 4)
    assert bench.summary()["variants"][0]["step_ms"]["p90"] == pytest.approx(10)


def test_a_full_disk_gives_a_clear_error_and_loses_no_round(bench):
    unshare = ["unshare", "--map-root-user", "--mount"]
    require(subprocess.run([*unshare, "true"]).returncode == 0, "needs a mount namespace")
    base = {"model": "plain.py:gated", "args": {"after": 4, "then": "fill"}}
    bench.scenario(base=base, variants={"v": {}}, measure=BRIEF | {"rounds": 6, "min_time": 3})
    script = """
        mkdir disk && mount -t tmpfs -o size=4m tmpfs disk || exit
        "$0" -m numabench run s.yaml -o disk/out 2>full.txt; echo "$?" >status.txt
        cp disk/out/records.jsonl before.jsonl; rm disk/filler; touch open
        "$0" -m numabench run s.yaml -o disk/out --resume && cp -r disk/out out
    """
    subprocess.run([*unshare, "sh", "-c", script, sys.executable], check=True, capture_output=True)
    message = (bench.folder / "full.txt").read_text()
    assert (bench.folder / "status.txt").read_text() == "2\n"
    assert "the disk is full" in message
    assert "Traceback" not in message
    before = (bench.folder / "before.jsonl").read_text().rpartition("\n")[0]
    assert before.count('"kind":"round"') >= 2
    assert (bench.out / "records.jsonl").read_text().startswith(before)
    assert bench.summary()["rounds"] == 6
