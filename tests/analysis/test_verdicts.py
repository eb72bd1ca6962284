import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from numabench.analysis.evidence import Evidence
from numabench.analysis.scheduling.costs import round_cost
from numabench.analysis.scheduling.race import race_agenda
from numabench.analysis.stats.intervals import Interval, Risk, ratio_of_means, verdict_of
from numabench.report.text.decision import conclusions
from numabench.report.text.words import label, remarks
from numabench.store.records import Effect, GraphFacts, Placement, Stopped, TensorFlowEffect
from tests.support.synthetic import SyntheticRun

NOT_ASKED = "Confirmation under sustained load was not asked for ('measure.confirm')."


def run_with(step_ms, rounds=6, sections=None, **options):
    scenario = {"variants": {name: {} for name in step_ms if name != "baseline"}} | (sections or {})
    return SyntheticRun(scenario).add_rounds(lambda v: step_ms.get(v.name, 10), rounds, **options)


@pytest.mark.parametrize(
    ("low", "high", "verdict"),
    [
        (1.005, 1.02, "same"),
        (0.97, 1.03, "same"),
        (1.01, 1.07, "faster"),
        (0.9, 0.99, "slower"),
        (0.99, 1.05, "unclear"),
        (None, None, "unclear"),
    ],
)
def test_verdicts(low, high, verdict):
    assert verdict_of(Interval(1, low, high), 0.03) == verdict


@given(st.integers(1, 100))
def test_all_looks_the_end_and_all_extensions_together_spend_five_percent(comparisons):
    risk = Risk(comparisons)
    looks = sum(map(risk.at_look, range(risk.first_look, 4000)))
    ends = sum(Risk(comparisons, extensions=count).at_end() for count in range(1000))
    assert 0.0499 < comparisons * (looks + ends) <= 0.05


@given(st.lists(st.tuples(st.floats(0.1, 10), st.floats(0.1, 10)), min_size=2, max_size=20))
def test_swapping_the_sides_inverts_the_speedup(pairs):
    one, other = zip(*pairs, strict=True)
    forward, backward = ratio_of_means(one, other), ratio_of_means(other, one)
    assert forward.value * backward.value == pytest.approx(1)
    assert forward.error == pytest.approx(backward.error)


def test_a_stall_in_one_round_counts_in_full():
    run = SyntheticRun({"variants": {"stalls": {}}})
    for stall_ms in (0, 0, 0, 4000):
        times = np.full((10, 10), 10.0)
        times[3, 3] += stall_ms
        run.add_round([run.trial("baseline", np.full((10, 10), 10)), run.trial("stalls", times)])
    stalls = run.summary().variants[1]
    assert (stalls.speedup.value, stalls.step_ms.mean, stalls.step_ms.p50) == pytest.approx(
        (0.5, 20, 10)
    )


@pytest.mark.parametrize(
    ("steps", "given"),
    [(4, []), (28, ["p50"]), (298, ["p50", "p90"]), (300, ["p50", "p90", "p99"])],
)
def test_a_percentile_with_too_few_steps_is_withheld(steps, given):
    times = run_with({}, rounds=2, shape=(1, steps // 2)).summary().variants[0].step_ms
    assert [key for key in ("p50", "p90", "p99") if getattr(times, key)] == given


def test_one_round_gives_no_interval_and_no_verdict():
    summary = run_with({"fast": 5}, rounds=1).summary()
    assert (summary.variants[1].speedup.low, summary.variants[1].verdict) == (None, "unclear")
    assert summary.winner == "baseline"


def test_the_baseline_wins_unless_it_is_clearly_beaten():
    assert run_with({"a": 9.9, "b": 12}).summary().winner == "baseline"
    assert run_with({"a": 9, "b": 8, "c": 12}).summary().winner == "b"


def test_an_unclear_verdict_says_how_much_longer_and_that_is_about_right():
    run = run_with({"a": 10}, rounds=5, scatter=0.04)
    unclear = run.summary().variants[1]
    assert unclear.verdict == "unclear"
    round_s = round_cost(Evidence(run), run.variants).of(1)
    run.add_rounds(lambda _: 10, round(3 * unclear.settle_s / round_s), scatter=0.04)
    settled = run.summary().variants[1]
    assert (settled.verdict, settled.settle_s) == ("same", None)


def to_stop(evidence):
    return list(race_agenda(evidence).settled)


def test_what_cannot_win_stops_while_contenders_go_on():
    run = run_with(
        {"slow": 20, "good": 8, "best": 5, "rival": 5.001, "edge": 10},
        sections={"measure": {"threshold": "0.1%"}},
    )
    assert sorted(to_stop(Evidence(run))) == ["edge", "good", "slow"]


def test_everything_stops_once_all_is_settled_but_never_before_four_rounds():
    assert to_stop(Evidence(run_with({"a": 50}, rounds=3))) == []
    assert to_stop(Evidence(run_with({"a": 50}, rounds=4))) == ["baseline", "a"]


def test_a_variant_that_was_stopped_keeps_the_wider_interval():
    run = run_with({"a": 5})
    at_the_end = run.summary().variants[1].speedup
    run.add(Stopped(("a",)))
    assert run.summary().variants[1].speedup.low < at_the_end.low


def batches(goal):
    scenario = {"vary": {"batch": [4, 16]}, "goal": goal}
    return SyntheticRun(scenario).add_rounds(lambda v: 10 + 5 * v.settings.batch).summary()


@pytest.mark.parametrize(
    ("goal", "winner"),
    [
        ({}, "batch=16"),
        ({"limits": {"p99_ms": 50}}, "batch=4"),
        (
            {"limits": {"p50_ms": 30.02}},
            "baseline",
        ),  # The estimate is about 30; its interval is not.
        ({"optimize": "p99"}, "baseline"),
        ({"limits": {"peak_rss_mib": 50}}, None),
    ],
)
def test_the_goal_picks_the_winner(goal, winner):
    summary = batches(goal)
    assert summary.winner == winner
    assert [w.code for w in summary.warnings] == ([] if winner else ["limits-unmet"])
    assert ("no winner" in next(conclusions(summary))[0]) == (winner is None)


def test_a_variant_that_meets_the_limits_is_not_said_to_miss_them():
    goal = {"optimize": "p99", "limits": {"p50_ms": 20}}
    run = SyntheticRun({"variants": {"v": {}}, "goal": goal})
    for _ in range(4):
        run.add_round([run.trial("baseline", np.full((2, 5), 40)), run.trial("v", np.ones((2, 9)))])
    assert next(conclusions(run.summary()))[0] == (
        "There is no winner: the baseline cannot win (not shown to meet the limits), and no "
        "variant is shown to replace it."
    )


def test_a_percentile_goal_needs_enough_steps_on_both_sides():
    run = SyntheticRun({"variants": {"v": {}}, "goal": {"optimize": "p99"}})
    for _ in range(4):
        run.add_round(
            [run.trial("baseline", np.full((2, 5), 40)), run.trial("v", np.ones((2, 99)))]
        )
    summary = run.summary()
    assert (summary.winner, summary.variants[1].gain) == ("baseline", None)
    assert next(conclusions(summary))[0] == (
        "Keep the baseline: no variant is shown to beat it at p99. Too little was measured to say "
        f"how much better v could be. {NOT_ASKED}"
    )
    assert (
        next(remarks(summary))
        == "There is no p99 for baseline, since that takes at least 299 steps."
    )


def test_a_slower_variant_wins_if_only_it_meets_the_limits():
    goal = {"goal": {"limits": {"peak_rss_mib": 80}}}
    assert (
        run_with({"lean": 12}, sections=goal, fields={"lean": {"peak_mib": 50}}).summary().winner
        == "lean"
    )


def test_a_misplaced_variant_cannot_win():
    elsewhere = {"series": {"placement": Placement(frozenset({0}), 1, None, {})}}
    summary = run_with({"cheat": 5, "fair": 8}, fields={"cheat": elsewhere}).summary()
    assert summary.winner == "fair"
    assert [(w.code, w.variant) for w in summary.warnings] == [("misplaced", "cheat")]
    assert "cheat" not in next(conclusions(summary))[0]


def test_a_misplaced_variant_is_not_counted_as_unclear():
    elsewhere = {"series": {"placement": Placement(frozenset({0}), 1, None, {})}}
    summary = run_with({"cheat": 5, "fair": 8}, rounds=1, fields={"cheat": elsewhere}).summary()
    assert next(conclusions(summary))[0].endswith(f"how much better fair could be. {NOT_ASKED}")
    assert not any("cheat" in remark for remark in remarks(summary))


def test_each_rival_has_a_bound_on_how_much_better_than_the_winner_it_could_be():
    elsewhere = {"series": {"placement": Placement(frozenset({0}), 1, None, {})}}
    step_ms = {"best": 5, "close": 5.002, "far": 8, "cheat": 1, "large": 4}
    summary = run_with(
        step_ms,
        sections={"goal": {"limits": {"peak_rss_mib": 200}}},
        fields={"cheat": elsewhere, "large": {"peak_mib": 300}},
    ).summary()
    bounds = {variant.name: variant.could_beat_winner_by for variant in summary.variants}
    [rival] = {"best", "close"} - {summary.winner}
    assert [bounds[name] for name in (summary.winner, "cheat", "large")] == [None] * 3
    assert 0 < bounds[rival] < 0.01
    assert (bounds["baseline"], bounds["far"]) == pytest.approx((-1 / 2, -3 / 8), abs=0.01)
    sentence = next(conclusions(summary))[0]
    assert re.fullmatch(
        r"Use \w+: [12]\.\d+× \(.+\) within the limits\. "
        r"Nothing else measured can be more than 0\.\d% better\.",
        sentence.removesuffix(f" {NOT_ASKED}"),
    )
    assert summary.more_s is None


def test_an_unclear_variant_that_cannot_be_a_gain_or_cannot_win_reads_that_way():
    summary = run_with({"a": 10, "best": 5}).summary()
    unclear = replace(summary.variants[1], verdict="unclear")
    for high, bound, text in [(1.02, 0.02, "no gain"), (1.1, -0.4, "ruled out"), (1.1, 0.1, None)]:
        variant = replace(unclear, gain=Interval(1, 0.9, high), could_beat_winner_by=bound)
        assert label(variant, 0.03) == (text or "unclear")


def test_a_noisy_variant_keeps_its_wide_interval_and_leaves_the_others_narrow():
    run = SyntheticRun({"variants": {name: {} for name in ("a", "b", "c", "lucky")}})
    for luck in (1, 1.2, 0.9, 1.1):
        run.add_rounds(lambda variant, luck=luck: 10 * (luck if variant.name == "lucky" else 1), 1)
    *quiet, lucky = (v.speedup.high / v.speedup.low for v in run.summary().variants[1:])
    assert (max(quiet) < 1.04, lucky > 2) == (True, True)


def test_a_variant_that_ran_as_another_did_stops_after_its_first_trial():
    def read_back(intra_op, digest="plain"):
        state = TensorFlowEffect("2.22", None, True, intra_op, 16, False, {})
        effect = Effect("3.11", (), "system", False, state)
        return {"series": {"effect": effect}, "graph": GraphFacts(digest, {}, False, None)}

    fields = {
        **dict.fromkeys(["baseline", "intra_op=16", "onednn=false", "named"], read_back(16)),
        "intra_op=1": read_back(1),
        "grappler=false": read_back(16, "unoptimised"),
    }
    vary = {"intra_op": [1, 16], "onednn": [False], "grappler": [False]}
    run = SyntheticRun({"vary": vary, "variants": {"named": {"intra_op": 16}}})
    run.add_rounds(lambda _: 10, 1, fields=fields)
    assert sorted(to_stop(Evidence(run))) == ["intra_op=16", "onednn=false"]
    twins = {v.name: (v.same_as, v.verdict) for v in run.summary().variants if v.same_as}
    assert twins == dict.fromkeys(["intra_op=16", "onednn=false"], ("baseline", "same"))


def test_instances_add_their_throughput_and_share_their_libraries():
    summary = SyntheticRun({"vary": {"instances": 4}}).add_rounds(lambda _: 10).summary()
    four = summary.variants[1]
    assert (four.speedup.value, four.items_per_s, four.step_ms.mean) == pytest.approx(
        (4, 400, 10), rel=0.01
    )
    assert four.peak_rss_mib == 4 * 100 - 3 * 20
