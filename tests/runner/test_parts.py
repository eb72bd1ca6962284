"""The pure parts of the runner."""

from random import Random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from numabench.machine.conditions.free_resources import FreeResources
from numabench.plan.records import Memory
from numabench.readback.procfs import parse_numa_maps
from numabench.runner.group_size import MOST_TRIALS, ResourceNeed, even_size, fits
from numabench.runner.trials.steady_state import steady_from
from numabench.runner.turns import step_counts, turn_seconds
from numabench.store.records import Pages
from tests.support.synthetic import plan_of

LEVELS = st.lists(st.floats(0.95, 1.05), min_size=12, max_size=60)


@given(LEVELS, st.lists(st.floats(1.5, 9), max_size=20))
def test_the_steady_state_begins_after_the_slow_turns(steady, slow):
    assert len(slow) <= steady_from(slow + steady) <= len(slow) + bool(slow) * len(steady) * 3 // 4


@given(LEVELS, st.data())
def test_a_slow_turn_later_on_is_not_warm_up(levels, data):
    levels[data.draw(st.integers(1, len(levels) - 1))] = 50
    assert steady_from(levels) == 0


@pytest.mark.parametrize(
    ("step_s", "cold", "turn_s"),
    [(20e-6, True, 0.03), (0.02, True, 0.04), (0.1, False, 0.1), (60, True, 60)],
)
def test_turns_are_as_short_as_their_steps_allow(step_s, cold, turn_s):
    assert turn_seconds(step_s, 2, short=True, cold=cold) == pytest.approx(turn_s)


@given(st.integers(1, 5000))
def test_groups_are_as_few_as_can_be(variants):
    assert even_size(variants) <= MOST_TRIALS
    assert -(-variants // even_size(variants)) == -(-variants // MOST_TRIALS)


@pytest.mark.parametrize(
    ("room", "expected"),
    [
        (FreeResources(9000, {0: 4000, 1: 4000}, 999), True),
        (FreeResources(3000, {0: 4000, 1: 4000}, 999), False),
        (FreeResources(9000, {0: 8000, 1: 2000}, 999), False),
        (FreeResources(9000, {0: 4000, 1: 4000}, 150), False),
    ],
)
def test_a_group_must_fit_the_machine_each_bound_node_and_the_thread_limit(room, expected):
    plan = plan_of({"variants": {"v": {"memory": "node:1", "instances": 2}}})
    assert fits(list(plan.values()), {"baseline": ResourceNeed(1000, 50)}, room) is expected


@pytest.mark.parametrize(
    ("policy", "memory"),
    [
        ("default", Memory()),
        ("local", Memory()),
        ("bind:4", Memory("bind", frozenset({4}))),
        ("bind=balancing:0,2", Memory("bind", frozenset({0, 2}))),
        ("interleave:0,2-4", Memory("interleave", frozenset({0, 2, 3, 4}))),
        ("prefer (many):2-3", Memory("preferred", frozenset({2, 3}))),
    ],
)
def test_numa_maps(policy, memory):
    text = f"""\
55b7 {policy} file=/usr/lib/libc.so.6 mapped=512 N3=512 kernelpagesize_kB=4
55b8 {policy} file=/usr/lib/my\\040lib.so anon=1 dirty=1 mapped=513 N0=1 N3=512 kernelpagesize_kB=4
55b9 {policy} heap anon=768 dirty=768 active=0 N0=256 N2=512 kernelpagesize_kB=4
7f00 {policy} file=/anon_hugepage\\040(deleted) huge anon=2 dirty=2 N2=2 kernelpagesize_kB=2048
7f01 {policy}
"""
    assert parse_numa_maps(text) == [Pages(memory, {0: 1, 2: 6})]


def test_numa_maps_keep_the_pages_of_each_policy_apart():
    text = """\
55b9 bind:1 anon=256 dirty=256 N1=256 kernelpagesize_kB=4
7f00 default anon=256 dirty=256 N0=256 kernelpagesize_kB=4
7f01 local anon=256 dirty=256 N1=256 kernelpagesize_kB=4
"""
    bound = Memory("bind", frozenset({1}))
    assert parse_numa_maps(text) == [Pages(Memory(), {0: 1, 1: 1}), Pages(bound, {1: 1})]


@given(st.floats(0.25, 1e4), st.booleans())
def test_a_long_step_is_a_turn_by_itself(step_s, shared):
    turn_s = turn_seconds(step_s, 0.1, short=shared, cold=shared)
    assert step_counts(turn_s, shared, Random(0))(step_s) == (0, 1)
