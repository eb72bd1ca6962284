"""What a release stored still opens, and what was written against it still works."""

import json
import shutil
from pathlib import Path

import pytest
from pydantic import TypeAdapter

import numabench
from numabench.machine.discovery.sysfs import read_topology
from numabench.machine.identity.host import Host, describe_host
from numabench.store.reading import read_run
from tests.support.bench import require_two_cpus
from tests.support.stored import command
from tests.support.surface import json_fields, surface

RELEASES = sorted(Path(__file__).parent.glob("format-*"))
MEASURED = ("name", "status", "rounds", "steps", "step_ms", "items_per_s", "startup", "placement")


@pytest.fixture(params=RELEASES, ids=lambda folder: folder.name)
def release(request, tmp_path, monkeypatch):
    """A copy of what one release stored, as the current folder."""
    folder = shutil.copytree(request.param, tmp_path / "release")
    monkeypatch.chdir(folder)
    return json.loads((folder / "surface.json").read_text())


def summary_of(folder):
    return json.loads(Path(folder, "summary.json").read_text())


def test_every_command_option_key_and_python_name_remains(release):
    for part, names in surface().items():
        assert set(release[part]) - set(names) == set(), part


def test_every_printed_json_field_remains(release, capsys):
    require_two_cpus()
    for line, fields in release["json"].items():
        printed = json.loads(command(capsys, *line.split()).out)
        # The distances of a topology are keyed by node, and its lists depend on the machine.
        promised = {field for field in fields if "topology" not in line or "[]" not in field}
        assert promised - set(json_fields(printed)) == set(), line


@pytest.mark.parametrize("folder", ["run", "interrupted", "check", "search"])
@pytest.mark.renders_plots
def test_a_stored_run_opens_whole(release, capsys, folder):
    then = summary_of(folder)
    Path(folder, "summary.json").unlink()
    assert command(capsys, "report", folder).status == 0
    now = summary_of(folder)
    assert set(json_fields(then)) - set(json_fields(now)) == set()
    for key in ("complete", "rounds", "machine"):
        assert now[key] == then[key], key
    # Narrower intervals may settle what was unclear, and change nothing that was settled.
    unclear = [old["name"] for old in then["variants"] if old["verdict"] == "unclear"]
    assert now["winner"] in (then["winner"], *unclear)
    for old, new in zip(then["variants"], now["variants"], strict=True):
        assert {key: new[key] for key in MEASURED} == {key: old[key] for key in MEASURED}
        assert old["verdict"] in (new["verdict"], "unclear")
        if old["speedup"]:
            assert new["speedup"]["value"] == pytest.approx(old["speedup"]["value"])
    assert len(numabench.load(folder).steps) >= sum(old["steps"] for old in then["variants"]) > 0


def test_stored_long_trials_and_confirming_rounds_both_count_as_confirmations(tmp_path, capsys):
    folder = shutil.copytree(
        Path(__file__).with_name("format-1-9b44e31") / "confirmed", tmp_path / "run"
    )
    then = summary_of(folder)
    assert command(capsys, "report", folder).status == 0
    now = summary_of(folder)
    assert set(json_fields(then)) - set(json_fields(now)) == set()
    assert (now["winner"], now["rounds"]) == (then["winner"], then["rounds"]) == ("fair", 3)
    assert {one["variant"]: one["agrees"] for one in now["confirmations"]} == {
        "stalling": False,
        "fair": True,
    }
    for old, new in zip(then["variants"], now["variants"], strict=True):
        assert new["verdict"] == old["verdict"]
        assert new["speedup"]["value"] == pytest.approx(old["speedup"]["value"], rel=0.02)
    stored = sum(
        series.total_steps
        for group in read_run(folder).groups
        for trial in group.trials
        for series in trial.instances
    )
    assert (
        len(numabench.load(folder).all_steps) == stored == (folder / "steps.f32").stat().st_size / 4
    )


def test_a_stored_check_and_a_pinned_history_keep_their_outcomes(release, capsys):
    assert "<failure" in command(capsys, "export", "check", "--format", "junit").out
    assert command(capsys, "history", "history").status == 1
    shutil.rmtree("history/3")
    shutil.rmtree("history/1")  # A pin outlives its run.
    assert command(capsys, "history", "history").status == 0


def test_an_interrupted_run_is_resumed(release):
    """Its header is given this machine's description, since a run resumes only where it began."""
    before = read_run(Path("interrupted"))
    topology = read_topology()
    stored = json.loads(Path("interrupted/run.json").read_text())
    stored["host"] = TypeAdapter(Host).dump_python(describe_host(topology), mode="json")
    for variant in stored["variants"]:
        variant["instances"][0]["cpus"] = sorted(topology.allowed_cpus)
    Path("interrupted/run.json").write_text(json.dumps(stored))

    numabench.run("interrupted.yaml", output="interrupted", resume=True)
    after = read_run(Path("interrupted"))
    assert (before.rounds, after.rounds, after.ended) == (2, 4, True)
    assert after.groups[:2] == before.groups
