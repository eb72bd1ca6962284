"""A changed answer, a lone variant and drift between runs, in every form that a gate reports."""

import json

import numpy as np
import pytest

from numabench.analysis.regression.compare import compare
from numabench.machine.identity.fingerprint import kind_of
from numabench.report.exports import export_run
from numabench.scenario.settings import Gate
from numabench.store.reading import read_run
from numabench.store.records import Check, Output
from numabench.store.snapshot import Measured, Snapshot, Stamp, StoredFigure
from tests.support.stored import command, store
from tests.support.synthetic import SyntheticRun


def answer(value):
    return {"answer": {"output": Output([value], 1, True, True)}}


@pytest.mark.parametrize(("gate", "status"), [("any", 0), ("same", 1)])
def test_a_changed_answer_is_said_in_every_format_and_fails_if_asked(
    tmp_path, capsys, gate, status
):
    sides = {"baseline": 10, "baseline (old)": 10}
    fields = {"baseline": answer(2), "baseline (old)": answer(1)}
    check = Check("s.yaml", "HEAD", (), (), ())
    run = read_run(store(tmp_path / "c", sides, check=check, gate={"output": gate}, fields=fields))
    for name in ("csv", "markdown", "junit", "github"):
        assert "answer changed" in export_run(run, name), name
    assert json.loads(export_run(run, "bmf"))["demo/baseline"]["answer-changed"] == {"value": 1}
    assert ("<failure" in export_run(run, "junit")) is (gate == "same")

    old, new = (
        store(
            tmp_path / f"{n}",
            {"baseline": 10},
            gate={"output": gate},
            fields={"baseline": answer(n)},
        )
        for n in (1, 2)
    )
    done = command(capsys, "compare", old, new)
    assert done.status == status
    assert "the answer of baseline changed" in done.out.splitlines()[-1]


def test_an_answer_that_cannot_be_compared_does_not_pass_as_the_same(tmp_path, capsys):
    old, new = (store(tmp_path / n, {"baseline": 10}, gate={"output": "same"}) for n in "ab")
    assert command(capsys, "compare", old, new).status == 3


def test_a_variant_that_one_side_lacks_is_named_in_the_verdict(tmp_path, capsys):
    old = store(tmp_path / "old", {"baseline": 10, "gone": 10})
    done = command(capsys, "compare", old, store(tmp_path / "new", {"baseline": 10}))
    assert "but gone is on one side only" in done.out.splitlines()[-1]


def judged(old, new, scatter):
    machine = kind_of(SyntheticRun({}).header.host)

    def snapshot(value):
        figures = {"throughput": StoredFigure(value, scatter, 6), "memory": StoredFigure(9, 0, 6)}
        variants = {"baseline": Measured("ok", None, {}, figures, None)}
        return [Snapshot("demo", Stamp("", "", None, False), machine, {}, variants)]

    return compare(snapshot(old), snapshot(new), Gate()).findings[0]


@pytest.mark.parametrize("scatter", [0.002, 0.03])
def test_drift_between_runs_raises_few_false_alarms(scatter):
    levels = np.random.default_rng(0).lognormal(0, 0.05, (400, 2))
    assert sum(judged(*pair, scatter).outcome == "regression" for pair in levels) <= 20
    assert judged(1, 0.75, scatter).outcome == "regression"


@pytest.mark.parametrize("new", [0.88, 0.92, 0.96])
def test_an_undecided_figure_shows_the_interval_that_left_it_open(new):
    finding = judged(1, new, 0.02)
    assert finding.outcome == "unclear"
    assert finding.ratio.low < 0.95 < finding.ratio.high
