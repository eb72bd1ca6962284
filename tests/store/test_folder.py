import errno
import fcntl
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

import numabench
from numabench.store.folder import file_name, new_folder
from tests.support.bench import require_two_cpus

FIXED = {"model": "plain.py:fixed"}


def test_a_run_never_overwrites_another(bench):
    summary = bench.run(base=FIXED)
    with pytest.raises(numabench.NumabenchError, match="a run is stored here already"):
        bench.run(base=FIXED)
    with pytest.raises(numabench.NumabenchError, match="not empty"):
        numabench.run("s.yaml", output=".")
    assert bench.summary() == summary
    assert len({new_folder("name") for _ in range(3)}) == 3


def test_a_file_system_without_locks_will_do(bench, monkeypatch):
    def flock(file, operation):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", flock)
    assert bench.run(base=FIXED)["complete"]


def test_resuming_refuses_a_changed_scenario_workload_or_machine(bench):
    first, _ = require_two_cpus()
    folder = numabench.run(bench.scenario(base=FIXED)).folder
    with pytest.raises(numabench.NumabenchError, match=r"the scenario has changed .*\(baseline\)"):
        numabench.run("s.yaml", set=["base.batch=2"], resume=True)
    narrowed = bench.cli("run", "s.yaml", "--resume", prefix=["taskset", "-c", str(first)])
    assert (narrowed.returncode, "the machine has changed" in narrowed.stderr) == (2, True)

    bench.write("s.yaml", "# A comment changes nothing.\n" + (bench.folder / "s.yaml").read_text())
    resumed = numabench.run("s.yaml", resume=True)
    assert (resumed.folder, resumed.steps["round"].max()) == (folder, 2)
    bench.write("plain.py", "def fixed(): ...")
    with pytest.raises(numabench.NumabenchError, match=r"\(plain.py\)"):
        numabench.run("s.yaml", resume=True)


def test_a_damaged_or_newer_run_is_named(bench):
    bench.run(base=FIXED)

    def refusal(name, change):
        path = bench.out / name
        original = path.read_bytes()
        path.write_bytes(change(original))
        with pytest.raises(numabench.NumabenchError) as error:
            numabench.load("out")
        path.write_bytes(original)
        return str(error.value)

    assert "records.jsonl:1: this record is damaged" in refusal("records.jsonl", lambda b: b[9:])
    assert "cut short" in refusal("steps.f32", lambda b: b[:8])
    assert "damaged" in refusal("run.json", lambda b: b[:50])
    assert "upgrade" in refusal("run.json", lambda b: json.dumps({"format": 99}).encode())
    with pytest.raises(numabench.NumabenchError, match="not the folder of a run"):
        numabench.load(".")


@pytest.mark.renders_plots
def test_secrets_in_the_environment_are_not_stored(bench, monkeypatch):
    monkeypatch.setenv("TF_VAR_password", "hunter2")
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert bench.run(base=FIXED)["machine"]["env"]["OMP_NUM_THREADS"] == "3"
    assert not any(
        b"hunter2" in path.read_bytes() for path in bench.out.rglob("*") if path.is_file()
    )


@given(st.text(min_size=1), st.text(min_size=1))
def test_any_name_gives_one_safe_part_of_a_path(name, other):
    assert "/" not in file_name(name)
    assert not file_name(name).startswith(".")
    assert len(file_name(name).encode()) < 255
    assert (file_name(name) == file_name(other)) == (name == other)
