"""Rounds, groups and turns, with real processes."""

import json
import re
from itertools import groupby

import pytest

import numabench
from numabench.machine.conditions.free_resources import FreeResources
from tests.support.bench import BRIEF, by_name, require_two_cpus, warnings_of

LOGGING = {"model": "plain.py:logging", "args": {"name": "a"}}
OTHERS = {name: {"args.name": name} for name in "bc"}


def order_of_turns(bench):
    return "".join(name for name, _ in groupby((bench.folder / "order").read_text()))


def test_trials_take_turns_in_shuffled_order(bench):
    bench.run(base=LOGGING, variants=OTHERS, measure=BRIEF | {"rounds": 1, "min_time": 3})
    order = order_of_turns(bench)
    assert min(map(order.count, "abc")) > 20
    assert {order[n : n + 2] for n in range(len(order) - 1)} == {"ab", "ba", "ac", "ca", "bc", "cb"}


def test_under_the_exclusive_schedule_each_trial_runs_through(bench):
    bench.run(base=LOGGING, variants=OTHERS, measure=BRIEF | {"rounds": 1, "schedule": "exclusive"})
    assert sorted(order_of_turns(bench)) == ["a", "b", "c"]


def test_background_threads_and_children_cannot_run_in_anothers_turn(bench):
    busy = {"busy": {"args": {"name": "b", "background": True}}}
    bench.run(base=LOGGING, variants=busy, measure=BRIEF | {"rounds": 1, "min_time": 3})
    log = (bench.folder / "order").read_text()
    assert len(re.findall("b!+b", log)) > 20
    # A stop takes effect within the first step of the next turn, which is set aside.
    turns = re.findall("a[a!]*a", log[log.index("b") :])
    [series] = next(t for t in bench.records("group")[0]["trials"] if t["variant"] == "baseline")[
        "instances"
    ]
    assert len(turns) > 20
    assert sum(turn.count("a!") for turn in turns) <= len(series["steps"])


def test_every_step_is_kept_and_a_stall_counts_in_full(bench):
    summary = bench.run(
        base={"model": "plain.py:stalling"},
        vary={"args.every": [5]},
        measure=BRIEF | {"rounds": 4, "min_time": 30},
    )
    stalls = summary["variants"][1]
    assert stalls["speedup"]["value"] == pytest.approx(0.5, rel=0.02)
    assert (stalls["step_ms"]["p50"], stalls["step_ms"]["p99"]) == pytest.approx((10, 60))
    steps = numabench.load("out").all_steps.query("variant == 'args.every=5' and round == 1")
    assert list(steps["step_ms"].round()) == [10 if n % 5 else 60 for n in range(1, len(steps) + 1)]


def test_warm_up_is_found_and_reported_apart(bench):
    summary = bench.run(
        base={"model": "plain.py:warming"},
        vary={"args.steps": [150]},
        measure=BRIEF | {"rounds": 3, "min_time": 3},
    )
    steady, warming = summary["variants"]
    assert warming["speedup"]["value"] == pytest.approx(1, abs=0.01)
    assert warming["warmup_s"] > 2.5 > 0.2 > steady["warmup_s"]
    assert warnings_of(summary, "unsettled") == []


def test_trials_that_never_settle_or_keep_growing_are_flagged(bench):
    """Turns have random lengths, and two trials of only ten turns show a trend just by luck."""
    variants = {
        "slowing": {"model": "plain.py:slowing", "args.rate": 0.01},
        "leaking": {"model": "plain.py:leaking", "args.kib": 512},
    }
    summary = bench.run(
        base={"model": "plain.py:fixed"}, variants=variants, measure=BRIEF | {"min_time": 6}
    )
    for code, name in [("unsettled", "slowing"), ("memory-growth", "leaking")]:
        assert {w["variant"] for w in warnings_of(summary, code)} == {
            name,
            by_name(summary)[name]["baseline"],
        }


def test_a_far_slower_variant_does_not_lengthen_the_others_turns(bench):
    bench.run(base={"model": "plain.py:fixed"}, vary={"args.ms": [5, 3000]})
    groups = [{trial["variant"] for trial in group["trials"]} for group in bench.records("group")]
    assert groups[1:] == [{"baseline", "args.ms=5"}, {"baseline", "args.ms=3000"}]


def test_memory_is_each_trials_own(bench):
    lean, large = bench.run(base={"model": "plain.py:fixed"}, vary={"args.hold_mib": 300})[
        "variants"
    ]
    assert lean["peak_rss_mib"] < 30
    for figure in ("peak_rss_mib", "steady_rss_mib"):
        assert large[figure] - lean[figure] == pytest.approx(300, rel=0.02)
    assert large["intervals"]["peak_rss_mib"]["low"] <= large["peak_rss_mib"]


def test_many_variants_run_in_groups_each_with_the_baseline(bench):
    bench.run(base={"model": "plain.py:fixed"}, vary={"args.ms": list(range(11, 25))})
    groups = [
        sorted(trial["variant"] for trial in group["trials"]) for group in bench.records("group")
    ]
    assert [(len(group), group[-1]) for group in groups] == [(8, "baseline")] * 4
    assert len({name for group in groups[:2] for name in group}) == 15


@pytest.mark.parametrize(
    ("room_mib", "schedule", "size"), [(480, "interleaved", 3), (200, "exclusive", 2)]
)
def test_groups_shrink_to_the_memory_that_is_free(bench, monkeypatch, room_mib, schedule, size):
    monkeypatch.setattr(
        "numabench.runner.round.read_free_resources", lambda: FreeResources(room_mib, {}, 1000)
    )
    base = {"model": "plain.py:fixed", "args": {"hold_mib": 100}}
    summary = bench.run(base=base, vary={"args.ms": [1, 2, 4, 5]})
    assert {(g["schedule"], len(g["trials"])) for g in bench.records("group")} == {(schedule, size)}
    assert [v["speedup"]["value"] for v in summary["variants"]] == pytest.approx([1, 10, 5, 2.5, 2])
    assert len(warnings_of(summary, "no-room")) == (schedule == "exclusive")


def test_instances_are_measured_only_while_all_are_running(bench):
    first, second = require_two_cpus()
    base = {"model": "plain.py:stamping", "cpus": f"{first},{second}", "instances": 2}
    [variant] = bench.run(base=base, measure=BRIEF | {"rounds": 1, "min_time": 2})["variants"]
    own_ms = [10 + 10 * (cpu % 2) for cpu in (first, second)]
    assert [one["step_ms"] for one in variant["instances"]] == pytest.approx(own_ms)
    assert variant["step_ms"]["mean"] == pytest.approx(max(own_ms))
    assert variant["items_per_s"] == pytest.approx(sum(1000 / ms for ms in own_ms))
    assert variant["peak_rss_mib"] < sum(one["peak_rss_mib"] for one in variant["instances"]) - 2
    # The faster one went on stepping, untimed, until the slower one had finished.
    stepped = sum(len(path.read_text().splitlines()) for path in bench.folder.glob("stamps-*"))
    assert stepped > len(numabench.load("out").all_steps) + 2
    assert variant["recipe"]["shell"].count("numactl --physcpubind") == 2


def test_one_failed_instance_fails_the_variant(bench):
    require_two_cpus()
    command = ["sh", "-c", "test {instance} = 0"]
    summary = bench.run(base={"command": command}, vary={"instances": 2})
    assert [variant["status"] for variant in summary["variants"]] == ["ok", "failed"]


def test_bindings_are_read_back_and_a_workload_that_rebinds_is_caught(bench):
    first, second = require_two_cpus()
    variants = {
        "bound": {"cpus": first, "memory": "local", "args.name": "bound"},
        "rebinds": {"cpus": first, "args.rebind": second},
    }
    scenario = bench.scenario(base={"model": "plain.py:placed"}, variants=variants)
    done = bench.cli("run", scenario, "-o", "out", "--strict")
    assert (done.returncode, done.stderr.splitlines()[-1]) == (
        1,
        "--strict: skipped or not to be trusted: rebinds",
    )
    results = by_name(bench.summary())
    view = json.loads((bench.folder / f"view-bound-{first}.json").read_text())
    assert (view["cpus"], view["policy"][:5]) == ([first], "bind:")
    assert (view["tensorflow"], view["libraries"]) == (False, [])
    placement = results["bound"]["placement"]
    assert (placement["ok"], placement["cpus"], placement["local_share"]) == (True, [first], 1)
    assert sum(placement["memory_mib"].values()) > 32
    assert (results["rebinds"]["placement"]["ok"], results["rebinds"]["placement"]["cpus"]) == (
        False,
        [second],
    )
