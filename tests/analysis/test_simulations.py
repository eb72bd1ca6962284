"""Seeded simulations of whole runs. `benchmarks.coverage` has more runs, and more shapes of run."""

from statistics import median

import numpy as np
import pytest
from scipy.stats import binom

from numabench.analysis.evidence import Evidence
from numabench.analysis.scheduling.race import race_agenda
from numabench.analysis.stats.intervals import Estimate, Risk
from numabench.analysis.stats.pooling import PooledVariance
from numabench.store.records import Stopped
from tests.support.simulation import (
    NOISES,
    Truth,
    drift,
    heavy_tails,
    one_unbound,
    restless,
    simulate,
    two_levels,
    unequal,
)
from tests.support.synthetic import SyntheticRun


def most(runs):
    """What a true rate of exactly 5% exceeds once in a hundred times."""
    return binom.ppf(0.99, runs, 0.05)


def is_clearly_below(limit, runs, count, done):
    """Whether a `count` after `done` of the `runs` is so low that the rest need not be simulated.

    A test that stops so asks for a count below `limit`, where one that made all its runs would
    allow `limit` itself. That makes up for the stopping, as the first test below shows.
    """
    return binom.cdf(count, done, limit / runs) < 0.02


def assert_rare(limits, noise, variants, rounds, runs, **options):
    """Each count of the tally that `limits` names stays below its limit."""

    def is_clear(tally):
        counts = ((limit, getattr(tally, name)) for name, limit in limits.items())
        return all(is_clearly_below(limit, runs, count, tally.runs) for limit, count in counts)

    tally = simulate(noise, variants, rounds, runs, until=is_clear, **options)
    for name, limit in limits.items():
        assert getattr(tally, name) < limit, name


def assert_common(name, noise, variants, rounds, runs, **options):
    """That count of the tally comes to more than a true rate of 5% would explain."""

    def exceeds(tally):
        return getattr(tally, name) > most(runs)

    assert exceeds(simulate(noise, variants, rounds, runs, until=exceeds, **options))


@pytest.mark.parametrize("runs", [30, 60, 150, 200, 300])
def test_stopping_early_catches_a_high_rate_as_often_as_making_all_runs(runs):
    """The odds are exact: `going` has those of each count in a test that has not yet stopped."""
    rates, counts, limit = np.linspace(0.01, 0.3, 30), np.arange(runs + 1), most(runs)
    going, passed = np.outer(counts == 0, np.ones_like(rates)), 0
    for done in range(1, runs + 1):
        going = going * (1 - rates) + np.roll(going, 1, axis=0) * rates
        stops = is_clearly_below(limit, runs, counts, done)
        passed += going[stops].sum(axis=0)
        going[stops] = 0
    passed += going[counts < limit].sum(axis=0)
    assert max(passed - binom.cdf(limit, runs, rates)) < 0.001


@pytest.mark.parametrize("noise", NOISES)
@pytest.mark.parametrize(
    ("variants", "rounds", "stop_early", "runs"),
    [(2, 12, True, 150), (7, 4, True, 200), (6, 4, False, 200), (25, 4, True, 30)],
)
def test_intervals_and_bounds_hold_together(noise, variants, rounds, stop_early, runs):
    limits = dict.fromkeys(["wrong_interval", "wrong_bound", "false_alarm"], most(runs))
    assert_rare(limits, noise, variants, rounds, runs, stop_early=stop_early)


@pytest.mark.parametrize("noise", [drift, heavy_tails, two_levels])
def test_a_planted_change_is_found_and_covered(noise):
    tally = simulate(noise, 2, 20, 100, first=Truth(1.1))
    assert tally.found >= 95
    assert tally.wrong_interval <= most(100)


def test_a_variant_whose_processes_fall_on_two_levels_rarely_wins():
    assert_rare({"won": 0.05 * 300, "false_alarm": most(300)}, one_unbound, 2, 12, 300)


def test_the_simulation_catches_stopping_on_a_run_of_luck(monkeypatch):
    monkeypatch.setattr("numabench.analysis.scheduling.race.outweighs_luck", lambda *_: True)
    assert_common("false_alarm", one_unbound, 2, 12, 300, confirm=False)


def test_confirmation_keeps_a_true_winner_on_a_machine_that_drifts_by_a_tenth():
    assert simulate(restless, 2, 40, 100, first=Truth(1.1)).won >= 98


@pytest.mark.parametrize("truth", [Truth(1.26, 0.63), Truth(1.2, 0.95, waits=True)])
def test_confirmation_overturns_a_false_winner_on_that_machine(truth):
    assert_rare({"won": most(60)}, restless, 2, 40, 60, first=truth)
    assert simulate(restless, 2, 40, 20, first=truth, confirm=False).won == 20


def test_the_simulation_catches_stopping_at_a_fixed_risk(monkeypatch):
    monkeypatch.setattr(Risk, "at_look", lambda *_: 0.1)
    assert_common("wrong_interval", unequal, 2, 20, 150)


def test_the_simulation_catches_one_variance_for_all_variants(monkeypatch):
    def pooled_outright(own, pool, turn_variance):
        return Estimate(own.value, np.sqrt(pool.variance / own.rounds), pool.freedom + 1)

    monkeypatch.setattr("numabench.analysis.metrics.moderated", pooled_outright)
    assert_common("wrong_interval", unequal, 7, 4, 100, stop_early=False)


def test_pooling_narrows_the_intervals_of_few_rounds_by_a_third(monkeypatch):
    pooled = median(simulate(drift, 7, 4, 30).half_widths)
    monkeypatch.setattr(Evidence, "pooled_variance", lambda *_: PooledVariance())
    assert pooled < 2 / 3 * median(simulate(drift, 7, 4, 30).half_widths)


def test_the_whole_analysis_holds_for_speed_percentiles_and_memory():
    random, runs = np.random.default_rng(0), 150
    missed = dict.fromkeys(["speedup", "p50_ms", "p99_ms", "peak_rss_mib"], 0)
    sigma = np.hypot(0.03, 0.2)
    truth = {"speedup": 1, "p50_ms": 10, "p99_ms": 10 * np.exp(2.326 * sigma), "peak_rss_mib": 500}
    for done in range(1, runs + 1):
        run = SyntheticRun({"variants": {"a": {}, "b": {}}})
        evidence = Evidence(run)
        while run.rounds < 8 and (
            going := [name for name in run.variants if name not in run.stopped]
        ):
            steps = [
                10 * random.lognormal(0, 0.03) * random.lognormal(0, 0.2, (8, 15)) for _ in going
            ]
            pairs = zip(going, steps, strict=True)
            run.add_round(
                [run.trial(name, ms, peak_mib=random.normal(500, 9)) for name, ms in pairs]
            )
            evidence.update()
            run.add(Stopped(race_agenda(evidence).settled))
        intervals = [v.intervals | {"speedup": v.speedup} for v in run.summary().variants[1:]]
        for key, value in truth.items():
            missed[key] += any(not one[key].low <= value <= one[key].high for one in intervals)
        if is_clearly_below(most(runs), runs, max(missed.values()), done):
            break
    assert max(missed.values()) < most(runs), missed
