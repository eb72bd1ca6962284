"""Runs with a `rate`. The workload keeps its own clock, so theory gives the right figures."""

import json
from contextlib import closing

import pytest

import numabench
from numabench import NumabenchError
from numabench.experiment.cluster.merge import JobRecords, Merger
from numabench.scenario.reading import read_mapping
from numabench.store.reading import read_run
from tests.support import queue_theory
from tests.support.bench import BRIEF, by_name, require_two_cpus, warnings_of
from tests.support.stored import command
from tests.support.synthetic import plan_of

MODEL = {"model": "plain.py:serving"}
AMPLE = {"rounds": 4, "min_time": 150, "confirm": False}
LIMIT = {"limits": {"p99_ms": 50}}


def test_latency_at_a_fixed_rate_follows_theory_and_decides(bench):
    variants = {"quick": {"args.ms": 6.25}, "slow": {"args.ms": 20}}
    summary = bench.run(base=MODEL | {"rate": 80}, variants=variants, measure=AMPLE)
    found = by_name(summary)
    for name, ms in (("baseline", 10), ("quick", 6.25)):
        requests, load = found[name]["requests"], 80 * ms / 1e3
        assert requests["latency_ms"]["mean"] == pytest.approx(
            queue_theory.mean_latency(ms, load), 0.05
        )
        assert requests["latency_ms"]["p99"] == pytest.approx(
            queue_theory.p99_latency(ms, load), 0.1
        )
        assert requests["served_per_s"] == pytest.approx(80, 0.02)
        assert found[name]["step_ms"]["p99"] == pytest.approx(ms)
    slow = found["slow"]["requests"]
    assert (slow["overloaded"], slow["latency_ms"]["p99"]) == (True, None)
    assert slow["served_per_s"] == pytest.approx(50, 0.01)
    assert "serves 50 requests a second" in warnings_of(summary, "overloaded")[0]["message"]
    assert (summary["goal"]["optimize"], summary["winner"]) == ("p99", "quick")


@pytest.mark.renders_plots
def test_capacities_follow_theory_and_the_run_is_read_back_whole(bench, capsys):
    require_two_cpus()
    variants = {
        "two": {"instances": 2},
        "batched": {"batching": {"size": 6, "wait": "1ms"}},
        "slow": {"args.ms": 60},
    }
    measure = AMPLE | {"min_time": 20}
    summary = bench.run(
        base=MODEL | {"rate": "max"}, variants=variants, goal=LIMIT, measure=measure
    )
    found = by_name(summary)
    capacity = {name: one["requests"]["capacity_per_s"] for name, one in found.items()}
    theory = queue_theory.capacity(0.01, 0.05)
    assert capacity["baseline"]["value"] == pytest.approx(theory, 0.03)
    assert found["baseline"]["requests"]["offered_per_s"] == pytest.approx(theory, 0.1)
    later = [group["trials"] for group in bench.records("group")[1:]]
    offered = [
        t["instances"][0]["requests"]["offered_per_s"]
        for one in later
        for t in one
        if t["variant"] == "baseline"
    ]
    assert {len(set(rates)) for rates in offered} == {1}
    assert found["baseline"]["requests"]["latency_ms"]["p99"] == pytest.approx(50, 0.2)
    assert 2 * theory < capacity["two"]["low"] < capacity["two"]["high"] < 200
    assert found["two"]["speedup"]["value"] == pytest.approx(
        capacity["two"]["value"] / theory, 0.03
    )
    assert (summary["winner"], found["batched"]["requests"]["mean_batch"] > 4) == ("batched", True)
    assert capacity["slow"] is None
    [over] = warnings_of(summary, "over-limit")
    assert "one request alone takes 60 ms at p99" in over["message"]

    said = command(capsys, "report", bench.out).out
    assert "requests a second with p99 within 50 ms" in " ".join(said.split())
    assert bench.summary() == summary
    assert "Latency against load" in (bench.out / "report.html").read_text()


def test_requests_survive_the_merging_of_slurm_jobs(bench):
    measured = bench.run(base=MODEL | {"rate": 50}, measure=AMPLE | {"min_time": 5})
    with closing(Merger(bench.folder / "merged")) as merger:
        merger.take([JobRecords("node", read_run(bench.out))], 1)
    merged = numabench.load(bench.folder / "merged").summary
    assert (
        merged["requests.latency_ms"][0]["p99"]
        == measured["variants"][0]["requests"]["latency_ms"]["p99"]
    )


def test_a_stall_delays_every_request_behind_it(bench):
    """One step in 500 stalls, but at 50 a second each stall holds up 4% of the requests."""
    base = MODEL | {"rate": 50, "args": {"stall_every": 500}}
    [found] = bench.run(base=base, measure=AMPLE | {"rounds": 1})["variants"]
    assert found["step_ms"]["p99"] == pytest.approx(10)
    assert 140 < found["requests"]["latency_ms"]["p99"] < 190


def test_a_variant_that_keeps_up_wins_over_an_overloaded_baseline(bench):
    variants = {"enough": {"args.ms": 5}, "ample": {"args.ms": 2}}
    bench.scenario(base=MODEL | {"rate": 150}, variants=variants, measure=AMPLE | {"min_time": 3})
    said = " ".join(bench.cli("run", "s.yaml", "-o", "out").stdout.split())
    assert "Use ample, since the baseline cannot win (overloaded)." in said
    assert "At 150 requests a second, its p99 is" in said


def test_a_hopeless_rate_ends_after_one_round(bench):
    summary = bench.run(
        base=MODEL | {"rate": 1000}, vary={"args.ms": [5]}, measure={"budget": "1h"}
    )
    assert (summary["rounds"], summary["winner"]) == (1, None)


def test_check_gates_on_capacity(bench):
    """A step that is 4% slower passes the gate's 5%, but it costs more of the capacity."""
    base = MODEL | {"rate": "max", "args": {"ms": 10.4}}
    bench.scenario(base=base, goal={"limits": {"p99_ms": 35}}, measure=AMPLE | {"min_time": 2})
    done = bench.cli("check", "s.yaml", "--against-set", "args.ms=10", "--json")
    finding = json.loads(done.stdout)["findings"][0]
    theory = queue_theory.capacity(10.4, 35) / queue_theory.capacity(10, 35)
    assert (done.returncode, finding["ratio"]["value"]) == (1, pytest.approx(theory, 0.02))


def test_a_real_model_is_built_for_each_size_before_requests_arrive(bench):
    base, vary = {"model": "mlp", "batch": 2, "rate": 100_000}, {"batching": [{"size": 3}]}
    summary = bench.run(base=base, vary=vary, measure=BRIEF | {"rounds": 1})
    batched = summary["variants"][1]
    assert 2.5 < batched["requests"]["mean_batch"] <= 3
    assert batched["output"]["check"] == "passed"
    assert not warnings_of(summary, "retraced")


def test_a_step_of_one_size_cannot_merge_requests(bench):
    base = {"model": "plain.py:serving_one_size", "rate": 50}
    summary = bench.run(base=base, vary={"batching": [True]})
    assert "takes no 'batch'" in summary["variants"][1]["reason"]


@pytest.mark.parametrize(
    ("base", "message"),
    [
        ({"rate": "max"}, "needs a limit on latency"),
        ({"rate": 0}, "'0' is out of range"),
        ({"rate": -3}, "'-3' is out of range"),
        ({"rate": "fast"}, "not a rate"),
        ({"rate": 5, "mode": "training"}, "training has no requests"),
        ({"rate": 5, "command": "true"}, "give 'model', not 'command'"),
        ({"batching": {"size": 4}}, "add a 'rate'"),
        ({"rate": 5, "batching": {"wait": 2}}, "needs a unit"),
        ({"rate": 5, "batching": {"sise": 2}}, "did you mean 'size'"),
    ],
)
def test_refusals(base, message):
    with pytest.raises(NumabenchError, match=message):
        plan_of({"base": base})


def test_each_rate_has_a_baseline_of_its_own():
    plan = plan_of({"base": {"rate": 50}, "sweep": {"rate": [50, "1e2"], "inter_op": [1]}})
    assert plan["inter_op=1,rate=100"].baseline == "baseline[rate=100]"
    assert (
        read_mapping({"base": {"rate": 5}, "goal": {"optimize": "throughput"}}).goal.percentiles
        == []
    )


def test_a_bare_model_and_a_limit_are_enough(bench):
    settings = [f"--set=measure.{key}={value}" for key, value in BRIEF.items()]
    bench.cli(
        "run", "plain.py:serving", "--p99", "0.05s", "--only", "batched", "-o", "out", *settings
    )
    assert bench.summary()["goal"]["limits"]["p99_ms"] == 50
    assert all(variant["requests"]["capacity_per_s"] for variant in bench.summary()["variants"])
    assert "--p99: '20' needs a unit" in bench.cli("run", "mlp", "--p99", "20").stderr
