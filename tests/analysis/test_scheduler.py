"""What the scheduler measures, and for how long, with a fake runner and its clock."""

from collections import Counter
from dataclasses import replace
from itertools import islice

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from numabench.analysis.regression.gate import judge_check
from numabench.analysis.scheduling.costs import round_cost
from numabench.analysis.scheduling.gating import gate_agenda
from numabench.analysis.scheduling.race import race_agenda
from numabench.analysis.scheduling.scheduler import confirming_round, schedule
from numabench.report.text.decision import conclusions
from numabench.store.records import Check, Failure
from tests.support.simulation import FakeRunner, Truth, drift, one_unbound, restless, template_of
from tests.support.synthetic import SyntheticRun


def follow(truths, variants=None, noise=drift, seed=0, **measure):
    template = template_of(variants or len(truths) + 1, **measure)
    return FakeRunner(template, truths, noise, seed).follow()


def racing_rounds(runner):
    return [one for one in runner.rounds if not one.confirming]


def last_sentence(runner):
    return next(conclusions(runner.run.summary()))[0]


@settings(max_examples=15, deadline=None)
@given(st.integers(60, 150), st.integers(2, 6), st.floats(0.05, 1.5), st.booleans())
def test_an_unsettled_run_uses_its_budget_and_no_more(budget, variants, start_s, confirm):
    truths = {name: Truth(start_s=start_s) for name in template_of(variants).variants}
    runner = follow(truths, variants, budget=budget, threshold="0.01%", confirm=confirm)
    assert 0.85 * budget <= runner.run.elapsed_s <= budget


def test_a_settled_run_ends_with_one_confirming_round():
    runner = follow({"v1": Truth(2), "v2": Truth(0.5)})
    assert [one.confirming for one in runner.rounds][-2:] == [False, True]
    assert runner.rounds[-1].names == ("baseline", "v1")
    assert runner.run.elapsed_s < 100
    assert "confirmed alone under sustained load" in last_sentence(runner)


def test_min_time_is_kept_even_if_rounds_are_few():
    assert min(one.trial_s for one in follow({}, 4, budget=90, min_time=5).rounds) >= 5


def test_only_a_stated_budget_cuts_fixed_rounds_short():
    assert len(follow({}, 4, rounds=5, min_time=100).rounds) == 5
    assert len(follow({}, 4, rounds=5, min_time=100, budget=900).rounds) == 2


def test_contenders_that_start_quickly_get_more_rounds_than_losers_that_do_not():
    slow = {name: Truth(start_s=5) for name in ("baseline", "v3", "v4", "v5")}
    runner = follow(slow | {"v1": Truth(1.6), "v2": Truth(1.6)}, 6, budget=300, threshold="0.1%")
    rounds = Counter(name for one in racing_rounds(runner) for name in one.names)
    assert min(rounds["v1"], rounds["v2"]) >= 3 * max(rounds[name] for name in slow)
    summary = runner.run.summary()
    assert all(variant.speedup.low for variant in summary.variants)
    assert [
        variant.confirmed for variant in summary.variants if variant.name == summary.winner
    ] == [True]


def test_rounds_without_the_baseline_tighten_the_bound_and_choose_the_winner():
    truths = {"baseline": Truth(start_s=20), "v1": Truth(1.6), "v2": Truth(1.616)}
    runner = follow(truths, 3, budget=500, threshold="0.1%", confirm=False)
    summary = runner.run.summary()
    assert sum("baseline" not in one.names for one in runner.rounds) > 20
    assert (summary.winner, summary.variants[1].could_beat_winner_by < 0.01) == ("v2", True)


def test_a_trial_that_hung_does_not_make_later_rounds_seem_dear():
    runner = follow({}, 3, rounds=1, min_time=1)
    before = round_cost(runner.evidence, ["baseline", "v1"])
    runner.evidence.groups[0] = replace(runner.evidence.groups[0], wall_s=300)
    assert round_cost(runner.evidence, ["baseline", "v1"]) == before
    assert before.of(1) == pytest.approx(3, abs=0.5)


def test_the_next_best_is_confirmed_in_place_of_an_overturned_winner():
    summary = follow({"v1": Truth(1.5, 0.7), "v2": Truth(1.1), "v3": Truth(1.0)}).run.summary()
    agreed = {one.variant: one.agrees for one in summary.confirmations}
    assert (summary.winner, agreed) == ("v2", {"v1": False, "v2": True})
    assert summary.variants[1].speedup.low < 0.7 < summary.variants[1].speedup.high < 1


def test_a_baseline_that_gains_from_pauses_puts_every_variant_in_doubt():
    truths = {"baseline": Truth(1, 0.5, waits=True), "v1": Truth(1.1, 0.6, True), "v2": Truth(0.9)}
    summary = follow(truths, 3).run.summary()
    assert summary.winner == "v2"
    assert summary.variants[2].speedup.value == pytest.approx(1.8, rel=0.15)


def test_a_winner_that_there_was_no_time_to_confirm_is_called_unconfirmed():
    runner = follow({"v1": Truth(2)}, rounds=3, min_time=5, budget=34, confirm=True)
    summary = runner.run.summary()
    assert (summary.winner, summary.variants[1].confirmed) == ("v1", False)
    assert last_sentence(runner).endswith("of v1 could be measured alone and without pauses.")
    assert summary.more_s > 10


def test_no_winner_is_called_confirmed_by_a_figure_below_one():
    for seed in range(20):
        summary = follow(
            {"v1": Truth(1.1, 0.9)}, noise=restless, seed=seed, budget=90
        ).run.summary()
        assert not summary.variants[1].confirmed or summary.confirmations[0].speedup.value >= 1


def test_a_failed_baseline_ends_the_confirmation_of_its_variants():
    runner = FakeRunner(template_of(2, rounds=3, min_time=1, confirm=True), {"v1": Truth(1.5, 0.7)})
    rounds = schedule(
        lambda: race_agenda(runner.evidence), runner.evidence, runner.left_s, runner.run.add
    )
    for one in islice(rounds, 4):
        runner.measure(one)
    agenda = race_agenda(runner.evidence)
    assert confirming_round(runner.evidence, agenda, 600)
    runner.run.add(Failure("baseline", "it raised"))
    assert confirming_round(runner.evidence, agenda, 600) is None


def test_a_tail_that_only_sustained_trials_have_takes_a_win_at_p99_away():
    run = SyntheticRun({"variants": {"v": {}}, "goal": {"optimize": "p99"}})
    run.add_rounds(lambda v: 6 if v.name == "v" else 10, shape=(8, 50))
    assert run.summary().winner == "v"
    with_tail = np.tile([6] * 49 + [20], (8, 1))
    for _ in range(2):
        run.add_round(
            [run.trial("baseline", np.full((8, 50), 10)), run.trial("v", with_tail)],
            confirming=True,
        )
    summary = run.summary()
    assert (summary.winner, summary.confirmations[0].agrees) == ("baseline", False)


@pytest.mark.parametrize(("steps", "confirmed"), [(10, False), (150, True)])
def test_an_unbroken_first_round_confirms_only_if_it_was_long_enough(steps, confirmed):
    run = SyntheticRun({"variants": {"v": {}}})
    run.confirms = True
    run.add_rounds(lambda v: 5 if v.name == "v" else 10, shape=(8, steps))
    run.groups[0] = replace(run.groups[0], schedule="exclusive")
    assert run.summary().variants[1].confirmed is confirmed


def test_a_run_without_confirmation_says_so():
    runner = follow({"v1": Truth(2)}, rounds=3, min_time=1)
    assert not any(one.confirming for one in runner.rounds)
    assert last_sentence(runner).endswith("was not asked for ('measure.confirm').")


def check(truth, noise=drift, seed=0, **measure):
    template = template_of(2, **measure)
    template.header = replace(template.header, check=Check("s.yaml", "HEAD", (), (), ()))
    runner = FakeRunner(template, {"v1": truth}, noise, seed).follow(gate_agenda)
    return judge_check(runner.evidence), runner


@pytest.mark.parametrize(
    ("truth", "outcome"),
    [
        (Truth(), "pass"),
        (Truth(0.7), "regression"),
        (Truth(1.3, 0.6), "regression"),
        (Truth(0.65, 1.4), "pass"),
    ],
)
def test_a_check_ends_with_what_holds_under_sustained_load(truth, outcome):
    judgement, runner = check(truth)
    assert (judgement.outcome, runner.rounds[-1].confirming) == (outcome, True)


def test_a_pass_that_there_was_no_time_to_confirm_is_unclear():
    judgement, runner = check(Truth(1.5), rounds=3, min_time=5, budget=34, confirm=True)
    unclear = [finding.metric for finding in judgement.findings if finding.outcome == "unclear"]
    assert (judgement.outcome, unclear) == ("unclear", ["confirmation"])
    assert runner.run.summary().more_s > 10


def test_a_run_of_unlucky_processes_is_rarely_a_regression():
    outcomes = Counter(
        check(Truth(), one_unbound, seed, budget=40)[0].outcome for seed in range(60)
    )
    assert outcomes["regression"] <= 3
