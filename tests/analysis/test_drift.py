"""Seeded simulations of runs that did not take turns."""

from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.signal import lfilter

from numabench.analysis.regression.change_points import SHORTEST, drift_of, find_levels, partition
from numabench.analysis.regression.compare import judge_runs
from numabench.analysis.regression.gate import judge
from numabench.analysis.stats.intervals import RISK, Estimate
from numabench.store.snapshot import StoredFigure

PAIRS, HISTORIES = 2000, 400


def wander(random, count, memory):
    """Noise of unit variance, in which each value keeps a share of the one before."""
    shocks = random.normal(size=count + 100) * np.sqrt(1 - memory**2)
    return lfilter([1], [1, -memory], shocks)[-count:]


def simulated_run(random, level, rounds, within, between, memory):
    logs = between * random.normal() + within * wander(random, rounds, memory)
    return StoredFigure(level * np.exp(logs.mean()), logs.std(ddof=1), rounds)


def outcome(old, new, drift=None):
    return judge_runs("baseline", "throughput", [old], [new], drift, 0.05, 2).outcome


def outcomes(true_ratio, *machine, outcome=outcome):
    random = np.random.default_rng(0)
    pairs = ([simulated_run(random, x, *machine) for x in (1, true_ratio)] for _ in range(PAIRS))
    found = Counter(outcome(*pair) for pair in pairs)
    return Counter({name: count / PAIRS for name, count in found.items()})


@pytest.mark.parametrize("rounds", [2, 5, 20])
@pytest.mark.parametrize(
    ("within", "between", "memory"),
    [
        (0.005, 0.02, 0),
        (0.005, 0.05, 0),
        (0.03, 0.03, 0),
        (0.08, 0.08, 0),
        (0.08, 0, 0.6),
        (0.05, 0.03, 0.3),
    ],
)
def test_drift_is_seldom_called_a_regression(rounds, within, between, memory):
    assert outcomes(1, rounds, within, between, memory)["regression"] <= 0.05


def test_taking_rounds_as_independent_would_cry_wolf():
    def naive(old, new):
        error = np.hypot(old.scatter, new.scatter) / np.sqrt(old.rounds)
        ratio = Estimate(new.value / old.value, error, 2 * old.rounds - 1)
        return judge("baseline", "throughput", ratio, 0.05, RISK, 2).outcome

    assert outcomes(1, 20, 0.08, 0.08, 0, outcome=naive)["regression"] > 0.2


def test_a_quiet_machine_gives_clear_answers():
    assert outcomes(1, 5, 0.005, 0.005, 0)["pass"] > 0.95
    assert outcomes(0.8, 5, 0.01, 0.01, 0)["regression"] > 0.95
    assert outcomes(0.9, 5, 0.01, 0.01, 0)["pass"] == 0
    assert outcomes(0.92, 5, 0.03, 0.03, 0)["pass"] < 0.05


@pytest.mark.parametrize("length", [10, 50])
def test_a_history_replaces_the_assumed_drift_with_the_machines_own(length):
    def share_called_a_regression(true_ratio, between):
        random, found = np.random.default_rng(0), Counter()
        for _ in range(HISTORIES):
            runs = [simulated_run(random, 1, 5, 0.005, between, 0) for _ in range(length - 1)]
            runs.append(simulated_run(random, true_ratio, 5, 0.005, between, 0))
            drift = drift_of([run.value for run in runs])
            found[outcome(runs[0], runs[-1], drift)] += 1
        return found["regression"] / HISTORIES

    assert share_called_a_regression(1, between=0.05) <= 0.05
    assert share_called_a_regression(1, between=0.15) <= 0.05
    assert share_called_a_regression(0.9, between=0.01) > 0.8


@pytest.mark.parametrize("length", [4, 5, 7])
def test_a_short_history_is_seldom_taken_for_a_quiet_one(length):
    random, found = np.random.default_rng(0), Counter()
    for _ in range(PAIRS):
        runs = [simulated_run(random, 1, 5, 0.005, 0.05, 0) for _ in range(length)]
        found[outcome(runs[0], runs[-1], drift_of([run.value for run in runs]))] += 1
    assert found["regression"] / PAIRS <= 0.05


NOISES = {
    "normal": lambda random, count: random.normal(size=count),
    "heavy tails": lambda random, count: random.standard_t(3, count),
    "slow runs": lambda random, count: (
        random.normal(size=count) - 10 * (random.random(count) < 0.03)
    ),
    "slow days": lambda random, count: wander(random, count, 0.5),
}


@pytest.mark.parametrize("length", [8, 30, 200])
@pytest.mark.parametrize("noise", NOISES)
def test_noise_is_seldom_called_a_change_of_level(noise, length):
    random = np.random.default_rng(0)
    series = (np.exp(0.03 * NOISES[noise](random, length)) for _ in range(HISTORIES))
    assert np.mean([len(find_levels(values)) > 1 for values in series]) <= 0.05


@pytest.mark.parametrize("noise", ["normal", "slow runs"])
def test_a_change_of_three_times_the_noise_is_found_where_it_is(noise):
    random, found = np.random.default_rng(0), 0
    for _ in range(HISTORIES):
        levels = find_levels(
            np.exp(0.03 * NOISES[noise](random, 60) - 0.09 * (np.arange(60) >= 40))
        )
        found += len(levels) == 2 and abs(levels[1].start - 40) <= 2
    assert found / HISTORIES >= 0.9


@given(st.lists(st.integers(SHORTEST, 12), min_size=1, max_size=2), st.sampled_from([0.5, 1.02]))
def test_an_exact_step_is_found_exactly(lengths, step):
    values = [step**level for level, length in enumerate(lengths) for _ in range(length)]
    found = [(level.start, level.value) for level in find_levels(values)]
    assert found == [(0, 1), (lengths[0], step)][: len(lengths)]


@pytest.mark.parametrize("values", [[5], [5] * 9 + [5.02] * 9, [5] * 9 + [9, 9] + [5] * 9])
def test_a_tiny_step_or_a_short_excursion_is_no_level(values):
    assert len(find_levels(values)) == 1


@given(st.lists(st.floats(-5, 5), min_size=3, max_size=10), st.floats(0.1, 9))
def test_no_partition_into_levels_costs_less_than_the_one_found(values, penalty):
    def cost(starts):
        levels = np.split(np.array(values), starts)
        fits = all(len(level) >= SHORTEST for level in levels)
        return sum(penalty + level.var() * len(level) for level in levels) if fits else np.inf

    others = (list(one) for n in range(3) for one in combinations(range(1, len(values)), n))
    assert cost(partition(np.array(values), penalty)) <= min(map(cost, others)) + 1e-9
