"""A workload may bind its own pages and threads, as long as they end up where they should."""

from dataclasses import replace

import pytest

from numabench.plan.records import Memory
from numabench.store.records import Confinement, Pages, Placement
from tests.support.machines import machine
from tests.support.synthetic import SyntheticRun

TWO_SOCKETS = machine(cores=2, adjacent=True)
"""The CPUs 0 and 1 are a core, and 0 to 3 are socket 0."""


def bind(*nodes):
    return Memory("bind", frozenset(nodes))


def reason_of(settings, *changes, topology=TWO_SOCKETS):
    """Why a fast variant does not win. Each of `changes` makes the placement of one trial."""
    run = SyntheticRun({"variants": {"v": settings}}, topology)
    [instance] = run.variants["v"].instances
    for change in changes:
        placement = replace(Placement(instance.cpus, 9, instance.memory, {}), **change)
        fields = {"v": {"series": {"placement": placement}}}
        run.add_rounds(lambda v: 10 if v.is_baseline else 5, 6 // len(changes), fields=fields)
    summary = run.summary()
    reason = summary.variants[1].placement.reason
    assert summary.winner == ("baseline" if reason else "v")
    return reason


def with_weights(node, rest, mib=40):
    total = rest | {node: rest.get(node, 0) + mib}
    return {"anonymous_mib": total, "other_pages": (Pages(bind(node), {node: mib}),)}


@pytest.mark.parametrize(
    ("memory", "pages", "words"),
    [
        ("default", {"memory": bind(0), "anonymous_mib": {0: 99}}, None),
        ("default", with_weights(0, {0: 10, 1: 50}), None),
        ("default", with_weights(1, {0: 60}), "40 MiB too much on node 1"),
        ("local", {"memory": Memory(), "anonymous_mib": {0: 99}}, None),
        ("remote", with_weights(0, {1: 60}), "bind:0, not bind:1"),
        ("preferred:1", {"anonymous_mib": {0: 50, 1: 50}}, None),
        ("preferred:1", with_weights(0, {1: 60}), "40 MiB too much on node 0"),
        ("interleave", with_weights(0, {0: 30, 1: 30}), "20 MiB too much on node 0"),
        ("interleave", with_weights(0, {0: 30, 1: 30}, mib=3), None),
        ("interleave", {"anonymous_mib": {0: 14, 1: 8}}, None),
        ("interleave", {"memory": bind(0, 1), "anonymous_mib": {0: 50, 1: 50}}, None),
        ("interleave", {"memory": bind(0), "anonymous_mib": {0: 80, 1: 20}}, "30 MiB too much"),
    ],
)
def test_memory_is_judged_by_where_its_pages_are(memory, pages, words):
    reason = reason_of({"cpus": "socket:0", "memory": memory}, pages)
    assert words in reason if words else reason is None


def test_weights_that_are_bound_to_the_only_node_are_in_place():
    pages = {"memory": bind(0), "anonymous_mib": {0: 99}}
    assert reason_of({"intra_op": 1}, pages, topology=machine(sockets=1)) is None


def confined(threads, *cpus):
    return {"confinement": Confinement(frozenset(cpus), threads)}


ON_ONE_SOCKET = confined(4, 0, 1, 2, 3)


@pytest.mark.parametrize(
    ("settings", "threads", "words"),
    [
        ({"intra_op": "cores"}, ON_ONE_SOCKET, "2 of those 4 cores"),
        ({"intra_op": 8}, confined(8, 0, 2, 4, 6), "4 of those 8 CPUs"),
        ({"intra_op": "cores"}, confined(4, 0, 2, 4, 6), None),
        ({"intra_op": "cores"}, confined(5, 0, 2, 4, 6), None),
        ({"intra_op": "cores"}, confined(1, 0), None),
        ({"intra_op": 2}, confined(2, 0, 2), None),
        ({"intra_op": 1}, confined(2, 0), None),
        ({"env": {"KMP_AFFINITY": "compact"}}, ON_ONE_SOCKET, None),
    ],
)
def test_threads_are_misplaced_if_they_share_cpus_while_others_idle(settings, threads, words):
    reason = reason_of(settings, threads)
    assert words in reason if words else reason is None


def test_threads_that_were_crowded_in_few_trials_are_in_place():
    assert reason_of({"intra_op": 4}, ON_ONE_SOCKET, {}, {}) is None
    assert reason_of({"intra_op": 4}, ON_ONE_SOCKET, ON_ONE_SOCKET, {})
