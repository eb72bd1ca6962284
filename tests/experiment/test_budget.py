"""Spending the budget. The runs here use invented times, so only their decisions are tested."""

import shlex
from types import SimpleNamespace

import pytest

from numabench.analysis.evidence import Evidence
from numabench.experiment.clock import Clock
from numabench.experiment.next_round import Question, rounds_of_a_run
from numabench.experiment.trial_length import trial_seconds
from numabench.machine.noise import Noise
from tests.support.bench import BRIEF, by_name, warnings_of
from tests.support.stored import command
from tests.support.synthetic import SyntheticRun


def spend(measure, variants=4, scatter=0.002):
    """The length of each round's trials, when a trial costs half a second and what it measures."""
    run = SyntheticRun({"variants": {f"v{n}": {} for n in range(1, variants)}, "measure": measure})
    evidence, lengths = Evidence(run), []
    while run.rounds < measure.get("rounds", 999):
        trial_s = trial_seconds(evidence, variants, run.header.measure.budget_s - run.elapsed_s)
        if trial_s is None:
            break
        lengths.append(trial_s)
        run.add_rounds(
            lambda _: 10, 1, scatter=scatter, trial_s=trial_s, noise=Noise(variants * trial_s)
        )
        evidence.update()
    return lengths, run.elapsed_s


@pytest.mark.parametrize(("budget", "variants"), [(30, 2), (60, 5), (100, 5), (600, 12), (900, 2)])
def test_rounds_fill_the_budget_and_no_more(budget, variants):
    lengths, elapsed_s = spend({"budget": budget}, variants)
    assert 0.95 * budget <= elapsed_s <= budget + 1e-6
    assert (len(lengths) - 1) * (variants - 1) >= min(10, 7 * (variants - 1))


def test_noisy_turns_get_longer_trials_than_noisy_processes():
    turns, processes = (spend({"budget": 300}, scatter=scatter)[0] for scatter in (0, 0.05))
    assert turns[10] > 1.3 * processes[10]


def test_min_time_is_kept_even_if_rounds_are_few():
    assert min(spend({"budget": 60, "min_time": 5})[0]) >= 5


def test_only_a_stated_budget_cuts_fixed_rounds_short():
    assert len(spend({"rounds": 5, "min_time": 100})[0]) == 5
    assert len(spend({"rounds": 5, "min_time": 100, "budget": 900})[0]) == 2


@pytest.mark.parametrize(("rounds", "trials"), [(2, 10), (3, 2)])
def test_only_a_third_round_takes_time_from_the_long_trial(monkeypatch, rounds, trials):
    """A round takes at least 6 s. Of the 8 s that are left, 4 are kept for the long trial."""
    measure = {"budget": 20, "confirm": False}
    run = SyntheticRun({"variants": {f"v{n}": {} for n in range(9)}, "measure": measure})
    step_ms = {"v0": 5}
    run.add_rounds(lambda v: step_ms.get(v.name, 10), rounds, trial_s=0.2, noise=Noise(2))
    monkeypatch.setattr(Clock, "left_s", 8)
    writer = SimpleNamespace(run=run, append=run.add)
    nothing_stops = Question(to_stop=lambda _: [])
    plan = next(rounds_of_a_run(writer, Evidence(run), Clock(run.measure, 0, 0), nothing_stops))
    assert (len(plan.variants), bool(plan.length.least_steps)) == (trials, trials == 2)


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
    assert (summary["rounds"], summary["winner"]) == (4, "fast")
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
        patch.setattr("numabench.experiment.next_round.most_rounds", lambda _: 6)
        assert command(capsys, *arguments, "10m").status == 0
    summary = bench.summary()
    assert (summary["rounds"], summary["complete"], summary["more_s"]) == (6, True, None)
    assert summary["winner"] == "args.ms=5"


def test_the_winner_is_confirmed_under_the_exclusive_schedule(bench):
    summary = bench.run(
        base={"model": "plain.py:fixed"},
        vary={"args.ms": [5, 20]},
        measure=BRIEF | {"confirm": True},
    )
    [confirmation] = summary["confirmations"]
    assert (confirmation["variant"], confirmation["agrees"]) == ("args.ms=5", True)
    assert confirmation["speedup"]["value"] == pytest.approx(2)
    last = bench.records("group")[-1]
    assert (last["schedule"], len(last["trials"]), summary["rounds"]) == ("exclusive", 2, 2)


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
