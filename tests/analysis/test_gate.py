"""How often the gate is wrong, in simulated checks that stop as soon as they may."""

from collections import Counter

import numpy as np
import pytest

from numabench.analysis.regression.gate import judge, outcome_of
from numabench.analysis.stats.intervals import FIRST_LOOK, Risk, ratio_of_means

CHECKS, ROUNDS = 400, 25


def outcomes(true_ratio, scatter):
    random, risk, found = np.random.default_rng(0), Risk(1), Counter()
    for _ in range(CHECKS):
        old, new = random.lognormal(0, scatter, (2, ROUNDS))
        looks = [(n, risk.at_look(n)) for n in range(FIRST_LOOK, ROUNDS)] + [
            (ROUNDS, risk.at_end())
        ]
        for rounds, level in looks:
            ratio = ratio_of_means(true_ratio * new[:rounds], old[:rounds])
            if (outcome := judge("v", "throughput", ratio, 0.05, level, 2).outcome) != "unclear":
                break
        found[outcome] += 1 / CHECKS
    return found


@pytest.mark.parametrize("scatter", [0.01, 0.03, 0.15])
def test_false_alarms_and_false_passes_stay_within_five_percent(scatter):
    assert outcomes(1, scatter)["regression"] <= 0.05
    assert outcomes(0.949, scatter)["pass"] <= 0.05


def test_at_usual_noise_it_decides():
    assert outcomes(1, 0.03)["pass"] >= 0.95
    assert outcomes(1 / 1.1, 0.03)["regression"] >= 0.95


def test_comparing_nothing_is_no_pass():
    assert outcome_of(()) == "not-comparable"
