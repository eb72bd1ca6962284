"""The tolerance for trained weights follows the precision, and how the model magnifies rounding."""

import pytest

from numabench.store.records import GraphFacts, Output
from tests.support.synthetic import SyntheticRun


def answer(update, jitter):
    weights = Output([100, update], 1, True, False, jitter)
    return {"answer": {"weights": weights}}


@pytest.mark.parametrize(
    ("precision", "jitter", "error", "check"),
    [
        ("float32", 1e-5, 0.01, "passed"),
        ("float32", 1e-5, 0.03, "failed"),
        ("float32", 0.01, 0.03, "passed"),
        ("float32", 0.01, 0.1, "failed"),
        ("bfloat16", 1e-5, 0.3, "passed"),
        ("bfloat16", 1e-5, 1, "failed"),
        ("bfloat16", 0.01, 1, "unchecked"),
    ],
)
def test_weights(precision, jitter, error, check):
    scenario = {"base": {"mode": "training"}, "variants": {"other": {"precision": precision}}}
    fields = {"baseline": answer(1, jitter), "other": answer(1 + error, jitter)}
    summary = SyntheticRun(scenario).add_rounds(lambda _: 10, fields=fields).summary()
    assert summary.variants[1].output.check == check


@pytest.mark.parametrize(
    ("random", "rounds", "check"),
    [(True, 1, "unchecked"), (True, 2, "failed"), (False, 1, "failed")],
)
def test_a_random_step_is_wrong_only_once_the_baseline_has_repeated_itself(random, rounds, check):
    graph = {"graph": GraphFacts("a", {}, random, None)}
    fields = {"baseline": answer(1, 0) | graph, "other": answer(2, 0) | graph}
    run = SyntheticRun({"variants": {"other": {"inter_op": 1}}})
    summary = run.add_rounds(lambda _: 10, rounds, fields=fields).summary()
    assert summary.variants[1].output.check == check
