"""Steps that deceive short trials. They keep their own clock, so confirming takes no time."""

import json

import pytest

from tests.support.bench import by_name, warnings_of
from tests.support.stored import command

SHORT = {"rounds": 3, "min_time": 0.3, "confirm": True}
BASE = {"model": "plain.py:deceptive"}


def against_steady(bench, base=None, **args):
    summary = bench.run(base=BASE | (base or {}), variants={"v": {"args": args}}, measure=SHORT)
    return summary, by_name(summary)["v"]


def test_a_stall_that_only_a_confirming_trial_meets_takes_the_win_away(bench):
    summary, variant = against_steady(bench, kind="stalling", ms=15)
    assert (summary["winner"], variant["verdict"], summary["rounds"]) == ("baseline", "slower", 3)
    assert variant["speedup"]["low"] < 20 / 35 < variant["speedup"]["high"]
    assert variant["step_ms"]["mean"] == pytest.approx(35, rel=0.1)
    assert variant["longest_trial_steps"] >= 1000
    assert "1.33 in short trials" in warnings_of(summary, "short-trials-misled")[0]["message"]
    assert "about 4 s each" in warnings_of(summary, "stalls")[0]["message"]


def test_a_baseline_that_stalls_loses_to_a_variant_that_seemed_slower(bench):
    stalling = {"args": {"kind": "stalling", "ms": 15}}
    summary, _ = against_steady(bench, stalling, kind="steady", ms=20)
    assert summary["winner"] == "v"
    assert by_name(summary)["baseline"]["step_ms"]["mean"] == pytest.approx(35, rel=0.1)


def test_the_next_best_gets_its_own_confirmation(bench):
    variants = {"stalling": {"args": {"kind": "stalling", "ms": 12}}, "fair": {"args.ms": 16}}
    summary = bench.run(base=BASE, variants=variants, measure=SHORT)
    assert summary["winner"] == "fair"
    assert by_name(summary)["fair"]["longest_trial_steps"] >= 1000


def test_an_honest_winner_keeps_its_short_trials_and_the_result_says_how_long_it_looked(bench):
    bench.scenario(base=BASE, variants={"v": {"args.ms": 10}}, measure=SHORT)
    done = bench.cli("run", "s.yaml", "-o", "out")
    assert [group["confirming"] for group in bench.records("group")] == [False] * 3 + [True]
    assert "ran at least 1,0" in done.stdout
    assert "Use v: 2.000" in done.stdout
    assert "confirmed alone under sustained load" in " ".join(done.stdout.split())
    [confirmation] = bench.summary()["confirmations"]
    assert (confirmation["variant"], confirmation["agrees"]) == ("v", True)
    assert confirmation["speedup"]["value"] == pytest.approx(2)
    assert bench.records("group")[-1]["schedule"] == "exclusive"
    assert not warnings_of(bench.summary(), "short-trials-misled")


def test_a_variant_that_keeps_slowing_cannot_win(bench):
    summary, variant = against_steady(bench, kind="slowing", ms=10)
    assert (summary["winner"], variant["faults"][0]["code"]) == ("baseline", "slowing")
    assert "slower" in warnings_of(summary, "unsettled")[0]["message"]


def test_a_slow_leak_cannot_win_or_pass(bench):
    summary, _ = against_steady(bench, kind="leaking", ms=15)
    assert [warning["variant"] for warning in warnings_of(summary, "memory-growth")] == ["v"]
    assert summary["winner"] == "baseline"
    bench.scenario(base=BASE | {"args.kind": "leaking"}, measure=SHORT)
    done = bench.cli("check", "s.yaml", "--against-set", "args.kind=steady")
    assert (done.returncode, "memory kept growing" in done.stdout) == (1, True)


def test_a_step_that_gains_from_pauses_loses_and_is_not_exported(bench):
    summary = bench.run(
        base={"model": "plain.py:cooling"}, variants={"v": {"args.hot_ms": 16}}, measure=SHORT
    )
    variant = by_name(summary)["v"]
    assert (summary["winner"], variant["verdict"]) == ("baseline", "slower")
    assert variant["speedup"]["value"] == pytest.approx(10 / 16, rel=0.05)
    assert "1.43 in short trials" in warnings_of(summary, "short-trials-misled")[0]["message"]
    assert "variant baseline" in bench.cli("export", "out", "--format", "systemd").stdout


def test_an_unconfirmed_winner_is_named_everywhere_and_fails_strict(bench, capsys, monkeypatch):
    monkeypatch.setattr("numabench.analysis.scheduling.scheduler.confirming_round", lambda *_: None)
    scenario = bench.scenario(base=BASE, variants={"v": {"args.ms": 10}}, measure=SHORT)
    done = command(capsys, "run", scenario, "-o", bench.out, "--strict")
    assert (done.status, "--strict: unconfirmed: v" in done.err) == (1, True)
    assert "This result is unconfirmed" in " ".join(done.out.split())
    assert "unconfirmed" in (bench.out / "report.html").read_text()
    for form in ("csv", "markdown", "junit", "bmf", "github", "systemd", "compose", "kubernetes"):
        assert "unconfirmed" in command(capsys, "export", bench.out, "--format", form).out, form


@pytest.mark.parametrize(
    ("kind", "reason"), [("late_nan", "NaN"), ("late_change", "is off by 100")]
)
def test_an_answer_that_goes_wrong_late_is_wrong(bench, kind, reason):
    bench.write("late.py", "import os, plain\nbuild = lambda: plain.deceptive(os.environ['KIND'])")
    base = {"model": "late.py:build", "env.KIND": "steady"}
    summary = bench.run(base=base, variants={"v": {"env.KIND": kind}}, measure=SHORT)
    output = by_name(summary)["v"]["output"]
    assert output["check"] == "failed"
    assert reason in output["reason"]
    assert "after many steps" in output["reason"]


def test_a_gate_fails_on_a_rare_stall(bench):
    bench.scenario(base=BASE | {"args.kind": "stalling"}, measure=SHORT)
    done = bench.cli("check", "s.yaml", "--against-set", "args.kind=steady", "--json")
    result = json.loads(done.stdout)
    ratio = result["findings"][0]["ratio"]
    assert (done.returncode, result["longest_trial_steps"] >= 1000) == (1, True)
    assert ratio["low"] < 0.5 < ratio["high"] < 0.95


def test_a_huge_gain_wins_only_with_an_answer_to_show(bench):
    variants = {"quick": {"args.ms": 0.5}, "plausible": {"args.ms": 2}}
    summary = bench.run(base={"model": "plain.py:fixed"}, variants=variants)
    assert [w["variant"] for w in warnings_of(summary, "implausible-gain")] == ["quick"]
    assert summary["winner"] == "plausible"
    bench.out = bench.folder / "answering"
    assert bench.run(base=BASE, variants={"quick": {"args.ms": 1}})["winner"] == "quick"


def test_a_backlog_is_a_fault_and_a_spinning_pool_is_not(bench):
    variants = {"backlog": {"args.seconds": 0.15}, "spinning": {"args.spin_s": 0.2}}
    summary = bench.run(base={"model": "plain.py:unfinished"}, variants=variants)
    faults = {v["name"]: [fault["code"] for fault in v["faults"]] for v in summary["variants"]}
    assert faults == {"baseline": [], "backlog": ["work-after-step"], "spinning": []}


def test_the_same_function_has_the_same_memory_as_baseline_and_as_variant(bench):
    summary = bench.run(base=BASE, variants={"v": {}}, measure={"rounds": 3, "min_time": 0.1})
    baseline, variant = (one["peak_rss_mib"] for one in summary["variants"])
    assert variant == pytest.approx(baseline, abs=1)
