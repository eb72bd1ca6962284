import json
from dataclasses import replace

import pytest

from numabench.machine.identity.host import Tuning
from numabench.machine.topology import Gpu
from numabench.store.records import Check
from tests.support.machines import machine
from tests.support.stored import command, store

SAME = {"baseline": 10, "other": 8}


@pytest.fixture
def compare(tmp_path, capsys):
    def compare(step_ms, *flags, old=None, **new):
        before = store(tmp_path / "old", **({"step_ms": SAME} | (old or {})))
        return command(capsys, "compare", before, store(tmp_path / "new", step_ms, **new), *flags)

    return compare


def outcomes(done):
    return {(f["variant"], f["metric"]): f["outcome"] for f in json.loads(done.out)["findings"]}


def test_two_real_runs(bench):
    scenario = bench.scenario(base={"model": "plain.py:fixed"})
    bench.cli("run", scenario, "-o", "old")
    bench.cli("run", scenario, "-o", "new", "--set", "base.args.ms=12.5")
    done = bench.cli("compare", "old", "new")
    assert done.returncode == 1
    assert done.stdout.endswith("the throughput of baseline fell by 20.0% (limit -5%).\n")
    assert "the settings of baseline differ in args" in done.stderr


def test_equal_runs_pass_with_an_interval_that_allows_for_drift(compare):
    done = compare(SAME, "--json")
    assert (done.status, set(outcomes(done).values())) == (0, {"pass"})
    ratio = json.loads(done.out)["findings"][0]["ratio"]
    assert ratio["low"] < 0.98 < ratio["value"] < 1.02 < ratio["high"]


def test_each_metric_is_held_against_the_new_runs_gate(compare):
    gate, many = {"throughput": 0.3, "p99": 0.1}, {"shape": (8, 40)}
    done = compare(SAME | {"other": 10}, "--json", mib=120, gate=gate, old=many, **many)
    regressed = {key for key, outcome in outcomes(done).items() if outcome != "pass"}
    assert done.status == 1
    assert regressed == {("baseline", "memory"), ("other", "memory"), ("other", "p99")}


@pytest.mark.parametrize("doubt", [{"scatter": 0.08}, {"rounds": 1}])
@pytest.mark.parametrize(("flags", "status"), [((), 3), (("--allow-unclear",), 0)])
def test_noisy_or_short_runs_are_undecided(compare, doubt, flags, status):
    done = compare({"baseline": 10.7}, *flags, **doubt)
    assert (done.status, "Undecided" in done.out) == (status, True)


def test_only_the_first_doubt_is_spelled_out(compare):
    done = compare(SAME, rounds=1)
    assert (done.out.count("may be beyond"), done.out.endswith(" more.\n")) == (1, True)


@pytest.mark.parametrize(
    ("other", "line"),
    [
        (
            {"host": {"cpu": "Arm Test"}},
            "The CPU model differs: it was Intel Test, and is Arm Test.",
        ),
        ({"topology": machine(nodes=2, cores=2)}, "and is 2 sockets, 4 nodes"),
        ({"topology": replace(machine(), allowed_cpus=frozenset({0}))}, "is 1 CPU on 1 core"),
        ({"host": {"tuning": Tuning(cpu_quota=1.5)}}, "under a quota of 1.5."),
        ({"topology": replace(machine(), gpus=(Gpu(0, "", 0, "X1"),))}, "was none, and is 1 × X1"),
    ],
)
def test_another_machine_is_not_comparable(compare, other, line):
    done = compare(SAME | {"other": 80}, "--allow-unclear", **other)
    assert (done.status, line in done.out) == (3, True)


def test_other_cpus_of_the_same_machine_and_a_new_library_are_comparable(compare):
    first, second = (replace(machine(), allowed_cpus=frozenset({n, n + 1})) for n in (0, 2))
    host = {"libraries": {"tensorflow": "3.0"}}
    done = compare(SAME, old={"topology": first}, topology=second, host=host)
    assert (done.status, "tensorflow was absent, and is 3.0" in done.err) == (0, True)


def test_added_and_removed_variants_are_listed(compare):
    found = json.loads(compare({"baseline": 10, "novel": 99}, "--json").out)
    assert (found["outcome"], found["added"], found["removed"]) == ("pass", ["novel"], ["other"])


def test_comparing_nothing_is_no_pass(compare):
    done = compare(SAME, "--allow-unclear", old={"rounds": 0}, rounds=0)
    assert (done.status, "no variant was measured on both sides" in done.out) == (3, True)


@pytest.mark.parametrize(("old", "status"), [({}, 1), ({"failed": {"other": "as ever"}}, 3)])
def test_failing_only_in_the_new_run_is_a_regression(compare, old, status):
    done = compare(SAME, failed={"other": "it raised"}, old=old)
    assert (done.status, "other does not work" in done.out) == (status, True)


def test_a_check_stands_for_its_new_side(compare):
    sides = {"baseline": 10, "baseline (old)": 20}
    found = json.loads(compare(sides, "--json", check=Check("s.yaml", "HEAD", (), (), ())).out)
    assert (found["outcome"], found["added"]) == ("pass", [])


def test_what_is_no_run_or_too_new_is_refused(tmp_path, capsys):
    run = store(tmp_path / "run", SAME)
    done = command(capsys, "compare", run, tmp_path)
    assert (done.status, "not the folder of a run" in done.err) == (2, True)
    (run / "run.json").write_text('{"format": 99}')
    done = command(capsys, "compare", run, run)
    assert (done.status, "upgrade" in done.err) == (2, True)
