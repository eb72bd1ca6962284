"""The statistics of a loaded queue, against long simulations of that queue."""

import math

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from numabench.analysis.checks.trust import unheld_reason
from numabench.analysis.stats.intervals import QueuedEstimate, pooled_figure
from numabench.queueing.capacity import replayed_quantiles
from numabench.queueing.load_test import CONFIDENCE, cannot_hold, fewest_requests, holds
from numabench.queueing.replay import Service
from numabench.scenario.values.requests import Batching
from numabench.store.records import LoadTest
from tests.support import queue_theory
from tests.support.bench import by_name
from tests.support.synthetic import SyntheticRun

P99 = 0.99


def queue(random, count, load, scatter, lanes=1):
    """The steps and the latencies of a queue that starts empty, worked out request by request."""
    steps = random.gamma(1 / scatter**2, scatter**2, count)
    free, latencies = [0.0] * lanes, []
    for arrival, step in zip(
        np.cumsum(random.exponential(1 / load / lanes, count)), steps, strict=True
    ):
        lane = free.index(min(free))
        free[lane] = max(free[lane], arrival) + step
        latencies.append(free[lane] - arrival)
    return steps, np.array(latencies)


def service_of(steps, lanes=1):
    return Service.measured(Batching(), [1], steps, np.ones(len(steps), int), lanes)


@pytest.mark.parametrize("scatter", [0.05, 0.5])
def test_the_interval_of_a_p99_at_high_load_is_rarely_wholly_too_low(scatter):
    random, too_low = np.random.default_rng(1), []
    truth = np.quantile(queue(random, 600_000, 0.8, scatter)[1], P99)
    for run in range(80):
        steps, trials = zip(*(queue(random, 150, 0.8, scatter) for _ in range(6)), strict=True)
        plain = pooled_figure(np.quantile(trials, P99), np.quantile(trials, P99, axis=1))
        replays = (
            replayed_quantiles([P99], 0.8, service_of(one), 1, 6 * run + n)
            for n, one in enumerate(steps)
        )
        queued = QueuedEstimate.of(plain, [p99 for [p99] in replays])
        too_low.append([(one.interval(0.025).high or truth) < truth for one in (plain, queued)])
    plain_share, queued_share = np.mean(too_low, axis=0)
    assert plain_share > 0.1
    assert queued_share <= 0.025


@pytest.mark.parametrize("load", [0.5, 0.8, 0.9])
def test_a_rate_that_just_misses_its_limit_rarely_passes_and_one_with_room_mostly_does(load):
    random, shortest = np.random.default_rng(2), math.ceil(fewest_requests({P99: 1}, load))
    long_run = queue(random, 600_000, load, 0.3)[1]
    just_missed, with_room = np.quantile(long_run, [0.988, 0.9999])
    from_empty = (queue(random, max(shortest, 690), load, 0.3)[1] for _ in range(150))
    assert np.mean([holds(one, {P99: just_missed}) for one in from_empty]) <= 0.15
    assert np.mean([holds(one, {P99: with_room}) for one in long_run.reshape(-1, 20_000)]) > 0.5


@given(st.lists(st.floats(0.01, 2), min_size=2, max_size=400), st.sampled_from([0.5, P99]))
@example([0.5] * 200, P99)
@example([*[0.5] * 49, 2] * 40, P99)
def test_no_attempt_passes_with_too_few_requests_or_too_many_misses(latencies, quantile):
    limits = {quantile: 1}
    if holds(latencies, limits):
        assert quantile ** len(latencies) <= 1 - CONFIDENCE
        assert np.mean(np.array(latencies) > 1) < 1 - quantile
        assert not cannot_hold(latencies, len(latencies), limits)


def test_the_replay_of_several_lanes_is_near_a_real_queue_of_them():
    steps, latencies = queue(np.random.default_rng(3), 200_000, 0.8, 0.2, lanes=4)
    [replayed] = replayed_quantiles([P99], 3.2, service_of(steps, lanes=4), 1, 0)
    assert replayed == pytest.approx(np.quantile(latencies, P99), rel=0.15)


def test_a_step_function_is_confirmed_near_what_a_slower_machine_holds(bench):
    """Its clock does not drift, so the headroom is the least one, of 15%."""
    measure = {"rounds": 3, "min_time": 5, "confirm": True}
    base = {"model": "plain.py:serving", "rate": "max"}
    bench.scenario(base=base, goal={"limits": {"p99_ms": 50}}, measure=measure)
    done = bench.cli("run", "s.yaml", "-o", "out", "--strict")
    confirmed = by_name(bench.summary())["baseline"]["requests"]["confirmed"]
    assert (done.returncode, confirmed["through"]) == (0, "queue")
    assert 0.8 < confirmed["rate_per_s"] / queue_theory.capacity(0.0115, 0.05) < 1
    assert "a step function cannot be served" in " ".join(done.stdout.split())


def test_a_winner_that_does_not_hold_its_rate_gives_way_to_the_next_best(bench):
    source = """
        import itertools, os, plain
        def build(ms=10, lasts=None):
            step, count = plain.serving(ms), itertools.count()
            return lambda: os._exit(3) if next(count) == lasts else step()
    """
    bench.write("work.py", source)
    measure = {"rounds": 3, "min_time": 5, "confirm": True, "long_trial": 100}
    variants = {"brittle": {"args": {"ms": 5, "lasts": 4000}}}
    base, goal = {"model": "work.py:build", "rate": "max"}, {"limits": {"p99_ms": 50}}
    summary = bench.run(base=base, variants=variants, goal=goal, measure=measure)
    [fault] = by_name(summary)["brittle"]["faults"]
    assert (fault["code"], "status 3" in fault["message"]) == ("failed-load-test", True)
    assert summary["winner"] == "baseline"
    assert by_name(summary)["baseline"]["requests"]["confirmed"]


def test_a_fixed_rate_without_room_for_drift_has_no_winner(bench):
    measure = {"rounds": 6, "min_time": 300, "confirm": True}
    rate = round(0.96 * queue_theory.capacity(0.01, 0.05))
    base = {"model": "plain.py:serving", "rate": rate}
    summary = bench.run(base=base, goal={"limits": {"p99_ms": 50}}, measure=measure)
    assert "it held only" in summary["variants"][0]["faults"][0]["message"]
    assert summary["winner"] is None


def test_a_load_test_that_ran_out_of_time_leaves_its_variant_without_a_rate():
    run = SyntheticRun({"base": {"rate": "max"}, "goal": {"limits": {"p99_ms": 50}}})
    run.confirms = True
    run.add(LoadTest("baseline", "queue", 1.15, attempts=(), failure=None))
    assert "ended before baseline had held a rate" in unheld_reason(run, "baseline")
