"""How often steps and memory that hold their level are taken to be changing, and the reverse."""

import numpy as np
import pytest

from numabench.analysis.checks.trust import find_faults, is_confirmed
from numabench.analysis.evidence import Evidence
from tests.support.synthetic import SyntheticRun

RUNS, TURNS = 100, 24


def fault_codes(step_ms, rounds, rss_mib=None, **scenario):
    """`step_ms` gives the turns of a trial of the variant. Its baseline is steady."""
    run = SyntheticRun({"variants": {"v": {}}} | scenario)
    for _ in range(rounds):
        memory = {name: {"rss_mib": list(sizes)} for name, sizes in (rss_mib or {}).items()}
        steady = run.trial("baseline", np.full((TURNS, 1), 10), series=memory.get("baseline"))
        run.add_round([steady, run.trial("v", step_ms()[:, None], series=memory.get("v"))])
    return [fault.code for fault in find_faults(Evidence(run), "v")]


@pytest.mark.parametrize("rounds", [1, 4])
@pytest.mark.parametrize("sigma", [0.1, 1])
def test_independent_random_steps_are_barred_in_at_most_one_run_in_a_hundred(rounds, sigma):
    random = np.random.default_rng(0)
    runs = (fault_codes(lambda: random.lognormal(2, sigma, TURNS), rounds) for _ in range(RUNS))
    assert sum(map(bool, runs)) <= RUNS / 100


@pytest.mark.parametrize(("last_ms", "code"), [(25, "slowing"), (4, "unsettled")])
@pytest.mark.parametrize("rounds", [1, 4])
def test_steps_that_keep_changing_are_barred(rounds, last_ms, code):
    random = np.random.default_rng(0)
    trend = np.linspace(10, last_ms, TURNS)
    assert fault_codes(lambda: trend * random.lognormal(0, 0.03, TURNS), rounds) == [code]


def test_growing_memory_is_a_fault_unless_the_baseline_shares_it_and_no_limit_is_set():
    def codes(baseline_mib, **scenario):
        sizes = {
            "v": np.linspace(100, 130, TURNS),
            "baseline": np.linspace(100, baseline_mib, TURNS),
        }
        return fault_codes(lambda: np.full(TURNS, 10), 2, sizes, **scenario)

    assert codes(100) == codes(125, goal={"limits": {"peak_rss_mib": 500}}) == ["memory-growth"]
    assert codes(125) == []


def test_memory_that_grows_in_one_trial_of_several_is_no_fault():
    run, steps_ms = SyntheticRun({"variants": {"v": {}}}), np.full((TURNS, 1), 10)
    for last_mib in (130, 100, 100, 100):
        growing = {"rss_mib": np.linspace(100, last_mib, TURNS).tolist()}
        run.add_round([run.trial("baseline", steps_ms), run.trial("v", steps_ms, series=growing)])
    assert find_faults(Evidence(run), "v") == ()


@pytest.mark.parametrize(("last_mib", "confirmed"), [(100, True), (130, False)])
def test_memory_that_grows_in_the_only_confirming_trial_needs_a_second(last_mib, confirmed):
    run, steps_ms = SyntheticRun({"variants": {"v": {}}}), np.full((TURNS, 1), 10)
    for _ in range(4):
        run.add_round([run.trial("baseline", steps_ms), run.trial("v", steps_ms / 2)])
    growing = {"rss_mib": np.linspace(100, last_mib, TURNS).tolist()}
    trials = [run.trial("baseline", steps_ms), run.trial("v", steps_ms / 2, series=growing)]
    run.add_round(trials, confirming=True)
    evidence = Evidence(run)
    assert (find_faults(evidence, "v"), is_confirmed(evidence, "v")) == ((), confirmed)
