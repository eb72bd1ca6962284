"""The tolerance for trained weights follows the precision, and how the model magnifies rounding."""

import pytest

from numabench.store.records import Output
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
