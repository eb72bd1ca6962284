from dataclasses import replace

import numpy as np
import pytest

from numabench.analysis.checks.odd_hosts import disagreements, host_warnings
from numabench.analysis.evidence import Evidence
from tests.support.synthetic import SyntheticRun


def messages(step_ms_by_host, rounds):
    """Each host has the step times of the baseline and of one variant."""
    run = SyntheticRun({"variants": {"other": {"inter_op": 1}}})
    for host, (baseline_ms, other_ms) in step_ms_by_host.items():
        times = {"baseline": baseline_ms, "other": other_ms}
        run.add_rounds(lambda variant, times=times: times[variant.name], rounds)
        run.groups[-rounds:] = [replace(group, host=host) for group in run.groups[-rounds:]]
    return [notice.message for notice in host_warnings(Evidence(run))]


def test_hosts_that_agree_to_within_the_threshold_are_not_named():
    assert messages({"a": (10, 5), "b": (10.2, 5.1), "c": (10, 5)}, rounds=6) == []
    assert messages({"a": (10, 5)}, rounds=6) == []


@pytest.mark.parametrize("rounds", [1, 5])
def test_only_the_odd_host_is_named_even_after_one_round_each(rounds):
    [message] = messages(dict.fromkeys("abcde", (10, 5)) | {"odd": (20, 10)}, rounds)
    assert message.startswith("odd disagrees with a, b, c, d, e: baseline ran 0.50 times as fast")
    assert "speed-up" not in message


def test_a_host_can_disagree_about_one_variant_alone():
    [message] = messages({"a": (10, 5), "b": (10, 5), "odd": (10, 4)}, rounds=4)
    assert "odd disagrees with a, b: the speed-up of other was 2.5" in message


def test_one_round_on_each_of_two_hosts_shows_nothing():
    assert messages({"a": (10, 5), "b": (20, 5)}, rounds=1) == []


@pytest.mark.parametrize(("hosts", "rounds"), [(2, 4), (8, 1), (4, 3)])
def test_noise_is_seldom_taken_for_a_disagreement(hosts, rounds):
    random = np.random.default_rng(0)
    runs = [
        {f"{host}": list(random.normal(0, 0.1, rounds)) for host in range(hosts)}
        for _ in range(400)
    ]
    assert sum(any(disagreements(run, 0.03, 0.05)) for run in runs) <= 0.05 * len(runs)
