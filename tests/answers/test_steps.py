"""Wrong answers of users' own steps, in real runs. One run serves many tests."""

import shutil
from pathlib import Path

import pytest

from numabench.analysis.checks.answers import check_output
from numabench.analysis.ranking.rebase import rebased
from numabench.store.reading import read_run
from tests.support.bench import BRIEF, Bench, by_name, require_two_cpus
from tests.support.stored import command

FAULTS = {
    "many": "NaN or infinity in its output 'states' 32",
    "ids": "its output 'ids' differs in 640 of 640 values",
    "labels": "its output 'labels' differs in 32 of 32 values",
    "shape": "its output 'grid' has the shape [4, 3] in place of [3, 4]",
    "nothing": "its step returns nothing",
    "some-steps": "its output 'grid' is off by",
}
ONCE = BRIEF | {"rounds": 1}


def run(folder, step, *, measure=ONCE, base=None, **sections):
    bench = Bench(folder)
    shutil.copy(Path(__file__).parents[1] / "support/answering.py", folder)
    base = {"model": f"answering.py:{step}"} | (base or {})
    bench.run(base=base, measure=measure, **sections)
    return bench


def said(capsys, bench):
    return " ".join(command(capsys, "report", bench.out).out.split())


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    variants = {fault: {"env.FAULT": fault} for fault in [*FAULTS, "rounding"]}
    return run(tmp_path_factory.mktemp("faulty"), "nested", variants=variants, measure=BRIEF)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_anywhere_in_the_answer_is_found_and_cannot_win(faulty, fault):
    variant = by_name(faulty.summary())[fault]
    assert variant["output"]["check"] == "failed"
    assert FAULTS[fault] in variant["output"]["reason"]
    assert [one["code"] for one in variant["faults"]] == ["wrong-output"]


def test_rounding_passes_and_the_decision_names_what_was_faster_but_wrong(faulty, capsys):
    text = said(capsys, faulty)
    assert "Use rounding: 1.25" in text
    assert "and some-steps measured faster, with a wrong answer." in text
    assert "The check covered 16 steps." in text
    assert not list(faulty.out.rglob(".answer"))


def test_faults_remain_beside_another_baseline(faulty):
    evidence = rebased(read_run(faulty.out), "rounding")
    checks = {name: check_output(evidence, name).check for name in evidence.run.variants}
    assert checks == dict.fromkeys(FAULTS, "failed") | {"baseline": "passed", "rounding": "passed"}


def test_a_constant_added_to_every_value_does_not_cancel(tmp_path):
    bench = run(tmp_path, "single", variants={"biased": {"env.FAULT": "bias"}})
    assert by_name(bench.summary())["biased"]["output"]["check"] == "failed"


def test_every_instance_is_asked(tmp_path):
    second = str(require_two_cpus()[1])
    two = {"cpus": ",".join(map(str, require_two_cpus())), "instances": 2, "env.BAD_CPU": second}
    variants = {fault: two | {"env.FAULT": fault} for fault in ("nan", "half")}
    found = by_name(run(tmp_path, "nested", variants=variants).summary())
    assert [found[name]["output"]["check"] for name in variants] == ["failed"] * 2
    assert all("in instance 1" in found[name]["output"]["reason"] for name in variants)


def test_every_merged_size_is_checked(tmp_path, capsys):
    merged = {"batching": {"size": 8}}
    variants = {"bad": merged | {"env.BAD_SIZE": "4"}, "good": merged}
    bench = run(tmp_path, "merging", base={"rate": 50}, variants=variants)
    found = by_name(bench.summary())
    assert found["bad"]["output"]["check"] == "failed"
    assert "NaN or infinity in its output with 4 requests" in found["bad"]["output"]["reason"]
    assert found["good"]["output"]["coverage"]["merged_sizes"] == [2, 4, 8]
    assert "merged batches of good are finite, but could not be compared" in said(capsys, bench)


def test_a_winner_whose_args_change_its_answer_is_named_in_the_decision(tmp_path, capsys):
    vary = {"args.fault": ["bias", "nothing"]}
    bench = run(tmp_path, "nested", vary=vary, measure=BRIEF)
    sentence = said(capsys, bench).partition("Use args.fault=bias: ")[2].partition(". ")[0]
    assert "its answer differs from the baseline's (another 'args'" in sentence
    assert by_name(bench.summary())["args.fault=nothing"]["output"]["check"] == "failed"


def test_an_output_that_never_repeats_excuses_only_itself(tmp_path):
    bench = run(tmp_path, "stamped", vary={"env.SCALE": ["1.0", "2"]}, measure=BRIEF)
    same, doubled = (variant["output"] for variant in bench.summary()["variants"][1:])
    assert (same["check"], doubled["check"]) == ("unchecked", "failed")
    assert "its output 'scores' is off by" in doubled["reason"]
