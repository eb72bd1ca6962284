"""The limit on quality, on invented scores."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from numabench.analysis.checks.quality import quality_of
from numabench.analysis.evidence import Evidence
from numabench.analysis.ranking.rebase import rebased
from numabench.analysis.regression.compare import compare
from numabench.analysis.regression.gate import judge_check
from numabench.analysis.regression.snapshot import snapshot_of
from numabench.analysis.stats.intervals import Interval
from numabench.analysis.stats.kept import PairedRows, kept_share, rows_to_show
from numabench.report.plots import draw_plots
from numabench.report.text.decision import conclusions
from numabench.report.text.gate import undecided_advice
from numabench.scenario.settings import Gate
from numabench.store.records import Check
from numabench.workloads.runtimes.int8 import INT8_RECIPES, Kernel, default_recipe
from tests.support.scored import JUST_UNDER, faster_models, share_of_wins, with_scores
from tests.support.synthetic import SyntheticRun, plan_of

RIGHT = np.r_[np.ones(790), np.zeros(82)]


def changed(lost=0, gained=0):
    rows = RIGHT.copy()
    rows[:lost], rows[790 : 790 + gained] = 0, 1
    return rows


def sentence_of(run):
    return next(conclusions(run.summary()))[0]


@pytest.mark.parametrize("wrong", [0, 1, 5, 40])
def test_agreement_has_the_exact_binomial_bounds(wrong):
    own = np.r_[np.zeros(wrong), np.ones(1000 - wrong)]
    found, exact = kept_share(PairedRows(own, np.ones(1000)), 0.025), binomtest(1000 - wrong, 1000)
    assert (found.low, found.high) == pytest.approx(tuple(exact.proportion_ci()), abs=1e-4)


@pytest.mark.parametrize(("lost", "gained"), [(1, 1), (4, 0), (5, 4), (30, 25)])
def test_the_lower_bound_is_that_of_drawing_the_bootstrap(lost, gained):
    counts = [790 - lost, lost + 1, gained]
    both, only_old, only_new = np.random.default_rng(0).gamma(counts, size=(200_000, 3)).T
    drawn = np.quantile((both + only_new) / (both + only_old), 0.025)
    assert kept_share(PairedRows(changed(lost, gained), RIGHT), 0.025).low == pytest.approx(
        drawn, abs=2e-4
    )


@given(st.lists(st.tuples(st.floats(0, 1), st.floats(0.01, 1)), min_size=1, max_size=40))
def test_the_interval_holds_its_value_and_widens_with_less_risk(rows):
    own, baseline = np.transpose(rows)
    usual, careful = (kept_share(PairedRows(own, baseline), risk) for risk in (0.025, 0.005))
    assert 0 <= careful.low <= usual.low + 1e-6
    assert usual.low <= usual.value <= usual.high <= careful.high + 1e-6


def test_the_rows_that_are_said_to_be_enough_are_just_enough():
    needed = rows_to_show(PairedRows(np.ones(50), np.ones(50)), 0.99, 0.025)
    fewer, enough = (
        kept_share(PairedRows(np.ones(n), np.ones(n)), 0.025).low for n in (needed - 1, needed)
    )
    assert fewer < 0.99 <= enough
    assert rows_to_show(PairedRows(changed(lost=9), RIGHT), 0.99, 0.025) is None


@pytest.mark.parametrize(
    ("loss", "rows", "variants"), [("only losses", 872, 1), ("rare bad rows", 500, 1)]
)
def test_a_variant_just_under_the_limit_rarely_wins(loss, rows, variants):
    assert share_of_wins(loss, rows, variants, JUST_UNDER, runs=150) <= 0.05


def test_a_variant_that_loses_nothing_usually_wins():
    assert share_of_wins("few flips", 5000, 1, 1, runs=10) >= 0.9


def test_models_that_may_pass_by_chance_share_the_risk_and_hopeless_ones_do_not():
    def low(*others):
        rows = {f"v{n}": one for n, one in enumerate([changed(3, 3), *others])}
        run = with_scores(faster_models(len(rows)), {"baseline": RIGHT, **rows})
        return quality_of(run, "v0").kept.low

    assert low(*[changed(8)] * 5) < low() == low(*[changed(300)] * 5)
    run = with_scores(faster_models(1), {"baseline": RIGHT, "v0": changed(3, 3)})
    searched = replace(run.variants["v0"].scores, models_searched=6)
    run.variants["v0"] = replace(run.variants["v0"], scores=searched)
    assert quality_of(run, "v0").kept.low == low(*[changed(8)] * 5)


def test_the_decision_gives_speed_and_quality_and_the_plot_shows_both():
    run = with_scores(
        faster_models(2), {"baseline": RIGHT, "v0": changed(1, 1), "v1": changed(400)}
    )
    assert sentence_of(run).startswith("Use v0: 2.00")
    assert ", keeping 100.0% (99.4–100.6) of its accuracy on 872 rows." in sentence_of(run)
    assert "quality" in [plot.name for plot in draw_plots(run.summary(), Evidence(run))]


@pytest.mark.parametrize(
    ("rows", "why"),
    [
        (changed(400), "it keeps 49.4% (45.8–53.0) of its accuracy, which is under the limit"),
        (
            changed(4),
            "872 rows do not show that it is above the limit of 99%; about 850 more would",
        ),
    ],
)
def test_the_decision_says_why_a_faster_variant_does_not_win(rows, why):
    sentence = sentence_of(with_scores(faster_models(1), {"baseline": RIGHT, "v0": rows}))
    assert sentence.startswith("Keep the baseline. v0 measured 2.00×, but ")
    assert why in sentence


@pytest.mark.parametrize(("lost", "outcome"), [(0, "pass"), (4, "unclear"), (20, "regression")])
def test_a_gate_passes_only_what_is_shown_to_keep_enough(lost, outcome):
    run = with_scores(faster_models(1), {"baseline": RIGHT, "v0": changed(lost)})
    run.header = replace(run.header, check=Check("s.yaml", None, (), (), ()))
    assert judge_check(Evidence(run)).outcome == outcome
    assert ("give more rows" in undecided_advice(run.summary(), run)) == bool(lost)


def test_stored_runs_fail_on_a_lower_score():
    def stored(rows):
        return [snapshot_of(with_scores(faster_models(0), {"baseline": rows}), "run")]

    def outcomes(rows):
        findings = compare(stored(RIGHT), stored(rows), Gate()).findings
        return [finding.outcome for finding in findings if finding.metric == "quality"]

    assert (outcomes(RIGHT), outcomes(changed(20))) == ([], ["regression"])


def test_another_baseline_for_speed_leaves_quality_against_the_original():
    run = with_scores(faster_models(2), {"baseline": RIGHT, "v0": changed(99), "v1": changed(99)})
    evidence = rebased(run, "v0")
    assert quality_of(evidence.run, "v1").kept.high < 0.99
    assert quality_of(evidence.run, "baseline").kept == Interval(1, 1, 1)


@pytest.mark.parametrize(
    ("scenario", "why"),
    [
        ({"variants": {"v": {"runtime": "openvino", "precision": "int8"}}}, "what int8 costs"),
        (
            {"variants": {"v": {"model": "mlp"}}, "measure": {"by": []}},
            "mlp is as good as resnet50",
        ),
    ],
)
def test_without_scores_neither_int8_nor_another_model_wins(scenario, why):
    run = SyntheticRun(scenario).add_rounds(lambda variant: 10 if variant.is_baseline else 5)
    assert run.summary().winners == {"baseline": "baseline"}
    assert why in sentence_of(run)
    assert "give real rows as 'inputs', and add a 'quality' section" in sentence_of(run)


def test_launches_of_an_int8_baseline_need_no_scores():
    base = {"runtime": "openvino", "precision": "int8"}
    run = SyntheticRun({"base": base, "variants": {"v": {"intra_op": 1}}})
    assert run.add_rounds(lambda one: 10 if one.is_baseline else 5).summary().winner == "v"


def test_a_named_model_is_not_compared_with_itself():
    variants = {"small": {"model": "mlp"}, "bound": {"model": "mlp", "smt": False}}
    baselines = {name: one.baseline for name, one in plan_of({"variants": variants}).items()}
    assert baselines == {"baseline": "baseline", "small": "small", "bound": "small"}


def test_a_recipe_implies_int8_unless_a_precision_is_stated_with_it_or_after_it():
    def planned(base, variant):
        plan = plan_of({"base": {"runtime": "onnxruntime"} | base, "variants": {"v": variant}})
        return plan["v"].settings.precision, plan["v"].settings.int8_recipe

    static, in_float = {"int8_recipe": "static"}, {"precision": "float32"}
    assert planned(in_float, static) == planned(static, {"smt": False}) == ("int8", "static")
    assert planned(static, in_float) == planned({}, static | in_float) == ("float32", "auto")


@pytest.mark.parametrize(
    ("variant", "reason"),
    [
        ({"precision": "int8"}, "int8 needs another 'runtime': onnxruntime, openvino, litert"),
        ({"runtime": "litert", "int8_recipe": "transformer"}, "recipe; it has dynamic, static"),
    ],
)
def test_a_recipe_that_cannot_apply_skips_only_its_variant(variant, reason):
    plan = plan_of({"variants": {"v": variant}})
    assert (plan["baseline"].status, plan["v"].status) == ("ok", "skipped")
    assert reason in plan["v"].reason


@pytest.mark.parametrize(
    ("offered", "is_convolution", "flag", "recipe"),
    [
        (INT8_RECIPES, True, "avx512_vnni", "static"),
        (INT8_RECIPES, True, "avx2", "static-reduced-range"),
        (INT8_RECIPES, False, "avx_vnni", "dynamic"),
        (INT8_RECIPES, False, "avx2", "dynamic-reduced-range"),
        (["static", "transformer"], False, "avx2", "transformer"),
    ],
)
def test_the_default_recipe_suits_the_model_and_the_cpu(offered, is_convolution, flag, recipe):
    assert default_recipe(offered, [Kernel(is_convolution, False)], {flag}) == recipe
