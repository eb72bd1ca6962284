"""`numabench check` on real repositories, with the change in a module that the workload imports."""

import signal
import subprocess
import sysconfig

import pytest

from tests.support.bench import BRIEF, by_name, wait_until, warnings_of
from tests.support.project import BY_FINDER, BY_PATH


@pytest.mark.parametrize("install", [BY_PATH, BY_FINDER], ids=["path", "finder"])
def test_an_uncommitted_slowdown_in_an_installed_module_is_a_regression(project, install):
    project.install(install)
    project.costs(ms=12.5)
    before = project.state()
    status, result, findings = project.check()
    assert (status, result["outcome"]) == (1, "regression")
    assert findings["throughput"]["ratio"]["value"] == pytest.approx(0.8)
    assert findings["memory"]["outcome"] != "regression"
    assert project.state() == before
    assert "throughput of baseline fell by 20.0%" in (project.bench.out / "report.html").read_text()


def test_unchanged_code_passes_as_soon_as_that_is_clear(project):
    project.scenario(measure={"min_time": 0.1}, gate={"p99": "20%", "memory": "50%"})
    status, result, findings = project.check("--against", "main")
    assert (status, result["outcome"], set(findings)) == (
        0,
        "pass",
        {"throughput", "memory", "p99"},
    )
    assert project.bench.summary()["rounds"] < 10


def test_more_memory_is_a_regression(project):
    project.scenario(measure=BRIEF | {"rounds": 4})
    project.costs(mib=60)
    status, _, findings = project.check()
    outcomes = findings["memory"]["outcome"], findings["throughput"]["outcome"]
    assert (status, outcomes) == (1, ("regression", "pass"))


def test_a_command_gets_the_old_modules_and_the_ignored_data(project):
    project.bench.write("data/steps.txt", "2000")
    script = """
        import numabench, work
        step = work.build()
        for _ in numabench.steps(range(int(open("data/steps.txt").read()))):
            step()
    """
    project.bench.write("train.py", script)
    project.scenario({"command": "python train.py"})
    project.commit()
    status, _, findings = project.check()
    assert status == 3
    assert "without data, which git ignores; list what both" in findings["status"]["reason"]
    project.scenario({"command": "python train.py"}, gate={"shared": "data/"})
    project.costs(ms=20)
    status, _, findings = project.check()
    assert (status, findings["throughput"]["ratio"]["value"]) == (1, pytest.approx(0.5))


def test_failing_only_on_the_new_side_is_a_regression(project):
    project.costs(ms="1 / 0")
    status, _, findings = project.check()
    assert (status, "ZeroDivisionError" in findings["status"]["reason"]) == (1, True)


@pytest.mark.parametrize(
    "change",
    [
        lambda project: project.scenario(variants={"added": {"args.unheard": 1}}),
        lambda project: project.scenario(variants={"added": {"python": "gone/python"}}),
        lambda project: project.bench.write("work.py", "build = lambda: lambda: [float('nan')]"),
    ],
    ids=["a new variant crashes", "a new variant cannot be planned", "the output is NaN"],
)
def test_what_stops_working_is_a_regression(project, change):
    project.install(f"{BY_PATH}\n{sysconfig.get_path('purelib')}")  # Answers need NumPy.
    change(project)
    status, _, findings = project.check()
    assert (status, findings["status"]["outcome"]) == (1, "regression")


def test_absolute_paths_lead_to_the_old_files_even_in_a_git_hook(project, monkeypatch):
    source = "import plain\nbuild = lambda path: plain.fixed(int(open(path).read()))"
    model, path = project.bench.write("read.py", source), project.bench.write("ms.txt", "10")
    project.scenario({"model": f"{model}:build", "args": {"path": str(path)}})
    project.commit()
    path.write_text("20")
    monkeypatch.setenv("GIT_DIR", "elsewhere")
    _, _, findings = project.check()
    assert findings["throughput"]["ratio"]["value"] == pytest.approx(0.5)
    assert findings["memory"]["ratio"]["value"] == pytest.approx(1, rel=0.05)


def test_the_old_side_has_the_old_scenario(project):
    project.scenario(variants={"kept": {"args.scale": 1}, "gone": {"args.scale": 3}})
    project.commit()
    project.scenario(variants={"kept": {"args.scale": 2}, "new": {"args.scale": 3}})
    status, result, _ = project.check()
    assert (status, result["added"], result["removed"]) == (1, ["new"], ["gone"])
    worse = {
        (f["variant"], f["metric"]) for f in result["findings"] if f["outcome"] == "regression"
    }
    assert worse == {("kept", "throughput")}
    assert [w["variant"] for w in warnings_of(project.bench.summary(), "other-settings")] == [
        "kept"
    ]


@pytest.mark.parametrize(("flags", "wanted"), [((), 3), (("--allow-unclear",), 0)])
def test_settings_are_compared_without_git_and_one_round_decides_nothing(bench, flags, wanted):
    bench.scenario(base={"model": "plain.py:fixed"}, measure=BRIEF | {"rounds": 1})
    done = bench.cli("check", "s.yaml", "--against-set", "args.ms=5", *flags)
    assert (done.returncode, "is 0.50 (no interval)" in done.stdout) == (wanted, True), done.stdout


def test_a_revision_is_a_setting_like_any_other(project):
    project.git("tag", "1.10")
    project.costs(ms=5)
    done = project.bench.cli("run", "s.yaml", "-o", "out", "--set", "vary.revision=[1.10]")
    assert done.returncode == 0, done.stderr
    speedup = by_name(project.bench.summary())["revision=1.10"]["speedup"]
    assert speedup["value"] == pytest.approx(0.5)


def test_ctrl_c_leaves_nothing_behind(project, tmp_path_factory, monkeypatch):
    scratch = tmp_path_factory.mktemp("scratch")
    monkeypatch.setenv("TMPDIR", str(scratch))
    project.scenario(measure=BRIEF | {"rounds": 1000})
    before = project.state()
    process = project.bench.start("check", "s.yaml", "-o", "out")
    wait_until(lambda: project.bench.records("round"))
    assert list(scratch.iterdir())
    process.send_signal(signal.SIGINT)
    process.communicate()
    assert (process.returncode, list(scratch.iterdir()), project.state()) == (130, [], before)


def test_bad_input_says_what_to_do(project, tmp_path_factory):
    def refusal(scenario, *arguments):
        done = project.bench.cli("check", scenario, *arguments)
        assert done.returncode == 2
        return done.stderr

    assert "has no revision 'mian'" in refusal("s.yaml", "--against", "mian")
    assert "--against is empty" in refusal("s.yaml", "--against", "")
    assert "is not in HEAD" in refusal(project.bench.write("new.yaml", "base: {model: mlp}"))
    elsewhere = tmp_path_factory.mktemp("elsewhere")
    (elsewhere / "s.yaml").write_text("base: {model: mlp}")
    assert "not in a git repository" in refusal(elsewhere / "s.yaml")

    project.git("switch", "-c", "feature")
    project.git("clone", "--depth=1", project.bench.folder.as_uri(), str(elsewhere / "clone"))
    clone = elsewhere / "clone"
    fetch = refusal(clone / "s.yaml", "--against", "origin/main").partition("run: ")[2]
    subprocess.run(fetch, shell=True, cwd=clone, check=True)
    project.git("-C", str(clone), "rev-parse", "--verify", "origin/main")


def test_an_undecided_check_names_the_options_that_decide_it(project):
    project.costs(ms=20)
    project.scenario(measure=BRIEF | {"rounds": 1})
    done = project.bench.cli("check", "s.yaml", "-o", "out")
    advice = "repeat the command with -o out --resume --more 30s;"
    assert (done.returncode, advice in " ".join(done.stderr.split())) == (3, True)
    assert "add --resume" in project.bench.cli("check", "s.yaml", "--more", "1m").stderr
    status, _, findings = project.check("--resume", "--more", "10m")
    assert (status, findings["throughput"]["ratio"]["value"]) == (1, pytest.approx(0.5))
    assert project.bench.summary()["rounds"] == 4

    project.costs(ms=30)
    refused = project.bench.cli("check", "s.yaml", "-o", "out", "--resume", "--more", "1m")
    assert (refused.returncode, "costs.py" in refused.stderr) == (2, True)
