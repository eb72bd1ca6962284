"""A wrong or misplaced variant is refused alike by winners, gates, history and exports."""

import json

import pytest

from numabench.store.records import Check, Output, Placement
from tests.support.stored import command, store
from tests.support.synthetic import SyntheticRun

FAULTS = {
    "wrong-output": {"answer": {"output": Output([], 0, finite=False, rounded=True)}},
    "misplaced": {"series": {"placement": Placement(frozenset({0}), 1, None, {})}},
}
STEPS = {"baseline": 10, "other": 5}


@pytest.fixture(params=FAULTS)
def fault(request):
    return request.param


def test_compare_and_history_do_not_pass_it(tmp_path, capsys, fault):
    good = store(tmp_path / "good", STEPS)
    bad = store(tmp_path / "bad", STEPS, day=1, fields={"other": FAULTS[fault]})
    summary = json.loads((bad / "summary.json").read_text())
    assert summary["winner"] == "baseline"
    assert [one["code"] for one in summary["variants"][1]["faults"]] == [fault]
    assert command(capsys, "compare", good, bad).status == 1
    assert command(capsys, "compare", bad, bad).status == 3
    history = command(capsys, "history", tmp_path, "--pin", good, "--json")
    assert history.status == 1
    assert json.loads(history.out)["tracks"][0]["traces"][2]["values"][1] is None
    assert list(json.loads(command(capsys, "export", bad, "--format", "bmf").out)) == [
        "demo/baseline"
    ]


def test_a_check_does_not_pass_it(tmp_path, capsys, fault):
    sides, check = {"baseline": 10, "baseline (old)": 10}, Check("s.yaml", "HEAD", (), (), ())
    run = store(tmp_path / "run", sides, check=check, fields={"baseline": FAULTS[fault]})
    assert "<failure" in command(capsys, "export", run, "--format", "junit").out


@pytest.mark.parametrize(("pairs", "confirmed"), [(1, False), (2, True)])
def test_a_gain_that_only_one_sustained_pair_shows_may_be_drift(pairs, confirmed):
    run = SyntheticRun({"variants": {"v": {"inter_op": 1}}}).add_rounds(lambda _: 10)
    run.confirms = True
    run.add_rounds(lambda one: 10 if one.is_baseline else 6, pairs, confirming=True)
    summary = run.summary()
    assert (summary.winner, summary.variants[1].confirmed) == ("v", confirmed)
