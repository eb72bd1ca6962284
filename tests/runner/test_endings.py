"""A run that loses its terminal, its reader or its workload keeps the rounds that it has."""

import signal

import pytest

import numabench
from numabench.runner.processes.failures import OutOfTimeError
from numabench.runner.round import Runner
from tests.support.bench import BRIEF, is_gone, wait_until

ENDLESS = {
    "base": {"model": "plain.py:gated", "args.after": 2},
    "measure": {"rounds": 5, "min_time": 0.5},
}


def test_a_hang_up_ends_a_run_as_sigterm_does(bench):
    run = bench.start("run", bench.scenario(**ENDLESS), "-o", "out")
    wait_until((bench.folder / "waiting").exists)
    run.send_signal(signal.SIGHUP)
    assert "--resume" in run.communicate()[1]
    assert (run.returncode, bench.summary()["rounds"]) == (130, 2)
    assert all(is_gone(int(pid)) for pid in (bench.folder / "pids").read_text().split())


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_closed_pipe_is_no_regression(bench, stream):
    scenario = bench.scenario(base={"model": "plain.py:fixed"})
    with bench.start("check", scenario, "--against-set", "args.ms=10", "-o", "out") as check:
        getattr(check, stream).close()
        assert check.wait() == 130
    assert (bench.out / "report.html").exists()


def test_a_round_that_the_budget_cuts_short_is_checked_for_edits_too(bench, monkeypatch):
    def edit_and_run_out(*_):
        bench.write("plain.py", "edited")
        raise OutOfTimeError

    monkeypatch.setattr(Runner, "measure", edit_and_run_out)
    with pytest.raises(numabench.NumabenchError, match=r"plain\.py changed during round 1"):
        bench.run(base={"model": "plain.py:fixed"})


def test_a_workload_that_is_edited_during_a_run_is_noticed(bench):
    bench.write("costs.py", "MS = 10\n")
    bench.write(
        "work.py",
        """
        import costs, pathlib, plain

        def build():
            if pathlib.Path("out/trials/baseline/3").exists():
                pathlib.Path("costs.py").write_text("MS = 5  # edited")
            return plain.fixed(costs.MS)
        """,
    )
    scenario = bench.scenario(base={"model": "work.py:build"}, measure=BRIEF | {"rounds": 5})
    done = bench.cli("run", scenario, "-o", "out")
    assert (done.returncode, bench.summary()["rounds"]) == (2, 2)
    assert "costs.py changed during round 3" in done.stderr
