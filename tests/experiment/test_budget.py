"""Spending the budget in real runs. Their steps keep their own clock, so only decisions count."""

import shlex

import pytest

from tests.support.bench import BRIEF, by_name, warnings_of
from tests.support.stored import command


def test_a_run_stops_once_its_verdicts_are_settled(bench):
    variants = {"fast": {"args.ms": 5}, "same": {}, "slow": {"args.ms": 20}}
    summary = bench.run(
        base={"model": "plain.py:fixed"}, variants=variants, measure={"confirm": False}
    )
    assert [variant["verdict"] for variant in summary["variants"]] == [
        None,
        "faster",
        "same",
        "slower",
    ]
    rounds = {variant["name"]: variant["rounds"] for variant in summary["variants"]}
    assert (rounds["slow"], rounds["same"], summary["winner"]) == (3, 6, "fast")
    assert warnings_of(summary, "short-budget") == []


def test_a_budget_that_is_too_short_is_named_before_the_first_round_ends(bench):
    measure = {"budget": "2m", "min_time": "1m", "confirm": False}
    summary = bench.run(
        base={"model": "plain.py:fixed", "args": {"ms": 500}}, variants={"v": {}}, measure=measure
    )
    [warning] = warnings_of(summary, "short-budget")
    assert warning["message"].startswith("a budget of 2m may be too short for a verdict")
    assert "budget=" not in warning["message"]  # Only a run's last line advises on time.
    assert '"kind":"warning"' in (bench.out / "records.jsonl").read_text().splitlines()[0]


def test_a_run_that_is_unsure_ends_in_the_command_that_adds_more(bench, capsys):
    scenario = bench.scenario(
        base={"model": "plain.py:fixed"}, vary={"args.ms": [5, 6]}, measure=BRIEF | {"rounds": 1}
    )
    done = bench.cli("run", scenario, "-o", "out", "--only", "args.ms=5")
    _, *arguments, more = shlex.split(done.stdout.splitlines()[-1])
    assert (arguments[-2:], more) == (["--resume", "--more"], "30s")
    assert "at least --more" in bench.cli(*arguments, "0.1s").stderr
    assert "add --resume" in bench.cli("run", scenario, "--more", "1m").stderr

    # However slow the machine, the added rounds are ended here by their number.
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("numabench.analysis.scheduling.scheduler.most_rounds", lambda _: 6)
        assert command(capsys, *arguments, "10m").status == 0
    summary = bench.summary()
    assert (summary["rounds"], summary["complete"], summary["more_s"]) == (6, True, None)
    assert summary["winner"] == "args.ms=5"


def test_each_baseline_has_its_own_winner(bench):
    summary = bench.run(
        base={"model": "plain.py:fixed", "args": {"per_item_ms": 1}},
        sweep={"batch": [1, 10], "args.ms": [5]},
        measure=BRIEF | {"by": "batch"},
    )
    assert summary["winners"] == {
        "baseline": "args.ms=5,batch=1",
        "baseline[batch=10]": "args.ms=5,batch=10",
    }
    assert by_name(summary)["args.ms=5,batch=10"]["speedup"]["value"] == pytest.approx(20 / 15)


def test_a_batch_that_cannot_reach_the_function_is_no_gain(bench):
    summary = bench.run(base={"model": "plain.py:stalling"}, sweep={"batch": 8, "env.A": 1})
    assert (summary["winner"], summary["variants"][1]["no_effect"]) == ("baseline", ["batch"])
    assert summary["variants"][1]["items_per_s"] == pytest.approx(100)
