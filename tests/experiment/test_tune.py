"""`numabench tune` on workloads whose optimum is planted."""

import json
import time

import pytest

from numabench.experiment.search.space import Space, default_space
from numabench.machine.discovery.tools import Tools
from numabench.plan.records import Notice
from numabench.report.text.decision import resume_command
from numabench.scenario.reading import read_mapping
from numabench.scenario.starter import read_bare
from numabench.store.reading import read_run
from tests.support.bench import BRIEF, by_name, wait_until, warnings_of
from tests.support.machines import machine
from tests.support.stored import command

PLANTED = """
    import os, plain

    def build(a=0, b=0, idle=0, mib=0):
        fault = os.environ.get("FAULT")
        if fault == "crash":
            raise RuntimeError("planted")
        ms = 10 * [1, 0.8, 1.3][a] * [1, 0.9][b] * (0.5 if mib or fault else 1)
        tick = plain.fixed(ms, hold_mib=mib)
        return lambda: (tick(), [1.0, 2.0 + bool(fault)])[1]
"""
SPACE = {"args.a": [1, 2], "args.b": [1], "args.idle": [1]}


@pytest.fixture
def planted(bench):
    bench.write("planted.py", PLANTED)

    def scenario(**sections):
        bench.scenario(base={"model": "planted.py:build"}, measure=BRIEF, **sections)
        return "tune", "s.yaml", "-o", "out"

    return scenario


def tried(bench):
    lines = (bench.out / "search/records.jsonl").read_text().splitlines()
    return [r["variant"]["name"] for r in map(json.loads, lines) if r["kind"] == "added"]


@pytest.mark.renders_plots
def test_the_optimum_is_found_trimmed_and_proved(bench, planted):
    done = bench.cli(*planted(sweep=SPACE, vary={"env.FAULT": ["crash", "wrong"]}))
    assert done.returncode == 0, done.stderr
    summary = bench.summary()
    winner = by_name(summary)[summary["winner"]]
    assert winner["name"] == "args.a=1,args.b=1"
    assert (winner["speedup"]["value"], summary["rounds"]) == (pytest.approx(1 / 0.72), 2)
    lines = [line.split() for line in done.stdout.splitlines() if line.endswith("kept")]
    assert {line[0]: float(line[1]) for line in lines} == {"args.a=1": 1.25, "args.b=1": 1.111}
    faulty = [name for name in tried(bench) if "FAULT" in name]
    assert faulty == ["env.FAULT=crash", "env.FAULT=wrong"]
    assert len(set(tried(bench))) == len(tried(bench))
    assert (bench.out / "plots/search.png").exists()
    assert (bench.out / "recipe.txt").read_text() == "# Build the model with a=1, b=1.\n"

    searched = bench.cli("report", "out/search")
    assert (searched.returncode, "the rounds of a search" in searched.stderr) == (0, True)

    [best] = json.loads(bench.cli("plan", "out/best.yaml", "--json").stdout)["variants"]
    assert best["settings"]["args"] == {"a": 1, "b": 1}


def test_a_limit_rules_out_the_fastest(bench, planted):
    goal = {"limits": {"peak_rss_mib": 200}}
    command = planted(vary={"args.mib": [250], "args.b": [1]}, goal=goal)
    assert bench.cli(*command, "--set", "measure.rounds=4").returncode == 0
    summary = bench.summary()
    assert summary["winner"] == "args.b=1"
    plain, tuned = (variant["peak_rss_mib"] for variant in summary["variants"])
    assert tuned == pytest.approx(plain, rel=0.1)  # The baseline's second answer does not count.


def test_where_nothing_matters_the_defaults_stand(bench, planted):
    done = bench.cli(*planted(vary={"args.idle": [1, 2]}))
    assert (bench.summary()["winner"], "Keep the baseline" in done.stdout) == ("baseline", True)


def test_a_killed_search_goes_on_where_it_was(bench, planted):
    command = planted(sweep=SPACE)
    process = bench.start(*command)
    records = bench.out / "search/records.jsonl"
    wait_until(lambda: records.exists() and records.read_text().count('"kind":"round"') >= 2)
    process.kill()
    process.communicate()
    assert bench.cli("run", "s.yaml", "-o", "out").returncode == 2
    assert "has changed" in bench.cli(*command, "--resume", "--set", "vary.batch=[2]").stderr
    assert bench.cli(*command, "--resume").returncode == 0
    assert bench.summary()["winner"] == "args.a=1,args.b=1"
    assert len(set(tried(bench))) == len(tried(bench))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--budget", "5s"], "--budget 40s would do"),
        (["--set", "vary.mode=[training]"], "tune them one at a time"),
        (["--set", "vary.args.a=null", "--set", "vary.cpus=['socket:99']"], "nothing to search"),
    ],
)
def test_what_cannot_be_tuned_is_refused_at_once(bench, planted, arguments, message):
    done = bench.cli(*planted(vary={"args.a": [1]}), *arguments)
    assert (done.returncode, message in done.stderr, bench.out.exists()) == (2, True, False)


def test_a_budget_without_room_for_the_goals_percentile_is_refused(bench, planted):
    command = planted(vary={"args.a": [1]}, goal={"limits": {"p99_ms": 1000}})
    done = bench.cli(*command, "--set", "base.model=plain.py:fixed", "--set", "base.args.ms=500")
    assert (done.returncode, "p99 needs 299 steps of 500 ms" in done.stderr) == (2, True)


def space_of(scenario, overrides=()):
    return Space(read_mapping({"base": {}} | scenario, overrides), machine(), Tools())


def test_a_space_of_millions_is_never_listed():
    space = space_of({"sweep": {f"env.V{n}": list(range(10)) for n in range(9)}})
    assert space.plan((3,) * 9).settings.env == {f"V{n}": "2" for n in range(9)}


def test_changes_that_cannot_alter_the_launch_are_left_out():
    space = space_of({"vary": {"xla": ["jit"], "grappler.remapping": [False], "cores": [999]}})
    assert space.shortest((1, 1, 0)) == (1, 0, 0)
    assert space.launch((0, 1, 0)) != space.launch(space.origin)
    assert space.launch((0, 0, 1)) is None


@pytest.mark.parametrize("allowed", [False, True])
def test_the_default_space_lowers_the_precision_only_if_allowed(allowed):
    space = space_of({}, default_space(machine(), read_bare("mlp"), lower_precision=allowed))
    planned = filter(None, map(space.plan, space.neighbours(space.origin)))
    assert any(variant.settings.precision != "float32" for variant in planned) is allowed


def test_a_search_keeps_the_plans_warnings_and_takes_more_time(bench, planted, monkeypatch, capsys):
    def warn_of_all(variants, topology):
        return [Notice("mixed-cores", variant.name, "planted") for variant in variants]

    monkeypatch.setattr("numabench.plan.planner._mixed_cores", warn_of_all)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    monkeypatch.setattr("numabench.cli.commands.tune.COMMAND_BEGAN", time.monotonic())
    assert command(capsys, *planted(vary={"args.a": [1]})).status == 0
    assert len(warnings_of(bench.summary(), "mixed-cores")) == 2

    monkeypatch.setattr("numabench.analysis.scheduling.scheduler.most_rounds", lambda _: 3)
    _, *resume = resume_command(read_run(bench.out))
    done = command(capsys, *resume, "--more", "5m")
    assert done.status == 0, done.err
    assert (bench.summary()["rounds"] > 2, bench.summary()["winner"]) == (True, "args.a=1")
