"""Each warning, once provoked and once in the nearest case where it must stay silent."""

from dataclasses import replace

import pytest

from numabench.machine.identity.host import Tuning
from numabench.plan.records import Memory
from numabench.store.records import Effect, GraphFacts, Placement, TensorFlowEffect
from tests.support.machines import machine
from tests.support.synthetic import QUIET, SyntheticRun

TENSORFLOW = TensorFlowEffect("2.22", "3", True, 16, 16, False, {})
SOCKET_0 = machine().sockets[0]


def effect(openmp=False, allocator="system", **tensorflow):
    return {
        "series": {
            "effect": Effect("3.11", (), allocator, openmp, replace(TENSORFLOW, **tensorflow))
        }
    }


def placed(policy, mib):
    return {"series": {"placement": Placement(SOCKET_0, 4, policy, mib)}}


def noise(**counters):
    return {"noise": replace(QUIET, **counters)}


LOCAL = {"cpus": "socket:0", "memory": "local"}
BIND_0 = Memory("bind", frozenset({0}))
MOVING, STEADY = {"clock_mhz": (1200, 3000)}, {"clock_mhz": (2990, 3000)}
ONE_THREAD = {"intra_op": 1, "inter_op": 1}
CASES = [
    # The code, a command or setting that its message names, what provokes it, and what does not.
    ("throttled", "--cpuset-cpus", noise(periods=100, throttled_periods=30), noise(periods=100)),
    ("steal", "vmstat", noise(steal_s=16), noise(steal_s=0.5)),
    ("other-load", "ps -eo", noise(busy_s=40), noise(busy_s=160, own_s=159)),
    ("swapping", "swapoff", noise(swapped_pages=9000), noise(swapped_pages=3)),
    (
        "numa-balancing",
        "sysctl",
        {"tuning": Tuning(numa_balancing=True), **noise(migrated_pages=9000)},
        {"tuning": Tuning(numa_balancing=True)},
    ),
    (
        "huge-pages",
        "transparent_hugepage",
        {"tuning": Tuning(huge_pages="always"), **noise(compaction_stalls=99)},
        {"tuning": Tuning(huge_pages="always")},
    ),
    (
        "governor",
        "cpupower",
        {"tuning": Tuning(governors=("powersave",)), **MOVING},
        {"tuning": Tuning(governors=("powersave",)), **STEADY},
    ),
    (
        "turbo",
        "no_turbo",
        {"tuning": Tuning(turbo=True), **MOVING},
        {"tuning": Tuning(turbo=True), **STEADY},
    ),
    (
        "pools-over-quota",
        "intra_op=2",
        {"tuning": Tuning(cpu_quota=2), "trial": effect()},
        {"tuning": Tuning(cpu_quota=2), "trial": effect(intra_op=2, inter_op=1)},
    ),
    (
        "cpu-excess",
        "'cores'",
        {"settings": ONE_THREAD, "trial": effect(**ONE_THREAD) | {"cpu_use": 3}},
        {"settings": ONE_THREAD, "trial": effect(**ONE_THREAD) | {"cpu_use": 1.1}},
    ),
    (
        "ignored-variable",
        "intra_op",
        {"settings": {"env.OMP_NUM_THREADS": 2}, "trial": effect()},
        {"settings": {"env.OMP_NUM_THREADS": 2}, "trial": effect(openmp=True)},
    ),
    ("work-after-step", "wait", {"trial": {"backlog_s": 0.5}}, {}),
    ("unsettled", "faster", {"trial": {"settled": False}}, {"trial": {"steady_from": 3}}),
    ("retraced", "input_signature", {"trial": {"retraced": True}}, {}),
    (
        "memory-growth",
        "kept",
        {"trial": {"series": {"rss_mib": list(range(100, 180, 10))}}},
        {"trial": {"series": {"rss_mib": [100, 100, *[180] * 6]}}},
    ),
    (
        "overridden",
        "intra_op",
        {"settings": {"intra_op": 2}, "trial": effect()},
        {"settings": {"intra_op": 2}, "trial": effect(intra_op=2)},
    ),
    (
        "overridden",
        "remapping",
        {"settings": {"grappler.remapping": False}, "trial": effect()},
        {"settings": {"grappler.remapping": False}, "trial": effect(grappler={"remapping": "OFF"})},
    ),
    (
        "unreached",
        "no TensorFlow op",
        {"settings": {"onednn": False}, "trial": effect(ran_ops=False)},
        {"settings": {"onednn": False}, "trial": effect()},
    ),
    (
        "unreached",
        "jemalloc",
        {"settings": {"allocator": "jemalloc"}, "trial": effect()},
        {"settings": {"allocator": "jemalloc"}, "trial": effect(allocator="jemalloc")},
    ),
    (
        "unreached",
        "'batch'",
        {"settings": {"batch": 2}, "trial": {"unused": ("batch",)}},
        {"trial": {"unused": ("batch",)}},
    ),
    (
        "misplaced",
        "node 1",
        {"settings": LOCAL, "trial": placed(BIND_0, {0: 50, 1: 50})},
        {"settings": LOCAL, "trial": placed(BIND_0, {0: 99, 1: 1})},
    ),
    (
        "misplaced",
        "not bind:0",
        {"settings": LOCAL, "trial": placed(Memory(), {1: 9})},
        {"settings": {"cpus": "socket:0"}, "trial": placed(Memory(), {1: 9})},
    ),
]


def warnings_with(settings=None, trial=None, tuning=None, **options):
    run = SyntheticRun({"variants": {"v": settings or {}}}, tuning=tuning)
    return run.add_rounds(lambda _: 10, fields={"v": trial or {}}, **options).summary().warnings


@pytest.mark.parametrize(("code", "fix", "provoking", "harmless"), CASES, ids=[c[0] for c in CASES])
def test_warning(code, fix, provoking, harmless):
    [warning] = warnings_with(**provoking)
    assert warning.code == code
    assert fix in warning.message
    assert warnings_with(**harmless) == ()


@pytest.mark.parametrize("left", [0, 2])
def test_variables_that_freezing_left_are_reported(left):
    graph = GraphFacts("a", {}, False, None, variables_left=left)
    run = SyntheticRun({"variants": {"frozen": {"freeze": True}}})
    summary = run.add_rounds(lambda _: 10, fields={"frozen": {"graph": graph}}).summary()
    said = [one.message for one in summary.warnings if one.code == "partly-frozen"]
    assert ["2 variables" in message for message in said] == [True] * bool(left)
