"""`--resume` pools rounds only of the same code, and a seed gives the same order."""

import subprocess
from pathlib import Path

import pytest

import numabench
from numabench.experiment.header import workload_files
from numabench.machine.discovery.tools import Tools
from numabench.plan.planner import make_plan
from numabench.scenario.reading import read_mapping
from numabench.sources.digests import changed_files
from numabench.store.reading import read_run
from tests.support.bench import BRIEF
from tests.support.machines import machine
from tests.support.project import save_with_external_weights
from tests.support.shortcuts import shortcuts


@pytest.mark.parametrize(
    ("base", "edited"),
    [
        ({"model": "saved/"}, "saved/variables/data"),
        ({"model": "saved/saved_model.pb"}, "saved/variables/data"),
        ({"model": "~/net.py:build"}, "home/net.py"),
        ({"model": "mlp", "inputs": "rows.npz"}, "rows.npz"),
        ({"command": "python -u train.py"}, "train.py"),
    ],
)
def test_a_change_anywhere_in_a_named_file_is_seen(bench, monkeypatch, base, edited):
    monkeypatch.setenv("HOME", str(bench.folder / "home"))
    bench.write("saved/saved_model.pb", "")
    path = bench.write(edited, "x" * 2**21)
    monkeypatch.setattr("numabench.scenario.checks.Checker.check", lambda *_: None)
    scenario = read_mapping({"base": base})
    plan = make_plan(scenario, machine(), Tools())
    before = workload_files(scenario, plan)
    assert changed_files(before, workload_files(scenario, plan)) == []
    path.write_text("x" * (2**21 - 1) + "y")
    assert len(changed_files(before, workload_files(scenario, plan))) == 1


def test_an_imported_module_and_the_commit_must_be_unchanged(bench):
    def commit():
        identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
        subprocess.run(["git", *identity, "commit", "-qm", "test", "--allow-empty"], check=True)

    subprocess.run(["git", "init", "-q"], check=True)
    commit()
    bench.write("work.py", "import costs, plain\nbuild = lambda: plain.fixed(costs.MS)")
    bench.write("costs.py", "MS = 10")
    bench.run(base={"model": "work.py:build"})
    bench.write("costs.py", "MS = 5")
    with pytest.raises(numabench.NumabenchError, match=r"has changed .*\(costs\.py\)"):
        numabench.run("s.yaml", output="out", resume=True)
    bench.write("costs.py", "MS = 10")
    assert numabench.run("s.yaml", output="out", resume=True).winner == "baseline"
    commit()
    with pytest.raises(numabench.NumabenchError, match=r"has changed .*\(commit\)"):
        numabench.run("s.yaml", output="out", resume=True)


def test_a_file_that_the_step_read_must_be_unchanged_but_not_one_that_it_wrote(bench):
    source = """
        import pathlib, plain
        def build():
            log = pathlib.Path("log.txt")
            log.write_text(log.read_text() + "started")
            return plain.fixed(int(open("ms.txt").read()))
    """
    for name, text in {"work.py": source, "ms.txt": "10", "log.txt": ""}.items():
        bench.write(name, text)
    bench.run(base={"model": "work.py:build"})
    assert numabench.run("s.yaml", output="out", resume=True).winner == "baseline"
    bench.write("ms.txt", "5")
    with pytest.raises(numabench.NumabenchError, match=r"has changed .*\(ms\.txt\)"):
        numabench.run("s.yaml", output="out", resume=True)


def test_the_external_weights_of_an_onnx_model_must_be_unchanged(bench):
    save_with_external_weights(bench.folder / "big/model.onnx")
    bench.run(base={"model": "big/model.onnx"}, measure=BRIEF | {"rounds": 1})
    weights = bench.folder / "big/weights.data"
    weights.write_bytes(weights.read_bytes()[::-1])
    with pytest.raises(numabench.NumabenchError, match=r"has changed .*\(big/weights\.data"):
        numabench.run("s.yaml", output="out", resume=True)


def test_the_stored_seed_repeats_the_order_of_trials_however_long_they_take_to_start(bench):
    bench.write(
        "late.py",
        """
        import time, plain

        def build(ms=10, late=()):
            time.sleep(0.5 if ms in late else 0)
            return plain.fixed(ms=ms)
        """,
    )

    def order(folder, seed, late=()):
        base = {"model": "late.py:build", "args": {"late": list(late)}}
        scenario = {"base": base, "vary": {"args.ms": [5, 6, 7, 8]}}
        with shortcuts():
            numabench.run(scenario | {"measure": BRIEF | {"seed": seed}}, output=folder)
        run = read_run(Path(folder))
        return run.header.seed, [[trial.variant for trial in group.trials] for group in run.groups]

    seed, first = order("first", None)
    assert order("second", seed, late=[5, 8]) == (seed, first)
