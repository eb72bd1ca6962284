"""The replayed queue against theory, and against the loop that really serves requests."""

import time
from random import Random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from numabench.queueing.capacity import capacity_of, load_curve
from numabench.queueing.replay import Service, arrivals_at_one_a_second
from numabench.scenario.values.requests import Batching
from numabench.worker.messages import ServeRequests
from numabench.worker.serving.requests import Server
from tests.support import queue_theory

FIXED = Service.measured(Batching(), [0.01], [0.01], [1])


@pytest.mark.parametrize("load", [0.5, 0.8])
def test_fixed_steps_give_the_latencies_of_theory(load):
    latencies = FIXED.latencies(arrivals_at_one_a_second(10**6, 1, 0) * 0.01 / load)
    assert latencies.mean() == pytest.approx(queue_theory.mean_latency(0.01, load), 0.02)
    assert np.quantile(latencies, 0.99) == pytest.approx(queue_theory.p99_latency(0.01, load), 0.02)


@pytest.mark.parametrize("limit_s", [0.025, 0.04, 0.1, 0.3])
def test_fixed_steps_give_the_capacity_of_theory(limit_s):
    curves = [load_curve(FIXED, 1, {0.99: limit_s}, seed) for seed in range(6)]
    assert capacity_of(curves) == pytest.approx(queue_theory.capacity(0.01, limit_s), 0.025)


def test_there_is_no_capacity_if_one_step_exceeds_the_limit():
    assert capacity_of([load_curve(FIXED, 1, {0.5: 0.009}, 0)]) is None


def serve(batching, rate, totals, instance=0, instances=1):
    """Returns the latencies. An hour passes between turns."""
    now_ns, latencies = [0], []

    def sleep(seconds):
        now_ns[0] += max(1, round(1e9 * seconds))

    sizes = batching.prepared_sizes
    server = Server({size: lambda size=size: sleep(0.004 + size / 1e3) for size in sizes})
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(time, "perf_counter_ns", lambda: now_ns[0])
        patch.setattr(time, "sleep", sleep)
        for total in totals:
            order = ServeRequests(total, 1, rate, instance, instances, "seed", batching.wait_s)
            latencies += server.serve(order).latencies_ns
            sleep(3600)
    return np.array(latencies) / 1e9


def scheduled(rate, count):
    random = Random("seed")
    return np.cumsum([random.expovariate(rate) for _ in range(count)])


@given(
    st.integers(1, 9),
    st.sampled_from([0, 0.002, 0.02]),
    st.integers(20, 2000),
    st.lists(st.integers(1, 200), min_size=1, max_size=5).map(sorted),
    st.integers(1, 3),
)
def test_the_serving_loop_agrees_with_the_replay_whatever_its_pauses(
    size, wait_s, rate, totals, instances
):
    batching = Batching(size, wait_s)
    latencies = serve(batching, rate, totals, instances - 1, instances)
    prepared_s = [0.004 + size / 1e3 for size in batching.prepared_sizes]
    arrivals = scheduled(rate, 1000 * instances)[instances - 1 :: instances]
    replayed = Service.measured(batching, prepared_s, prepared_s[:1], [1]).latencies(arrivals)
    assert len(latencies) >= totals[-1]
    assert latencies == pytest.approx(replayed[: len(latencies)], abs=1e-6)
