from dataclasses import replace

import numpy as np
import pytest

from numabench.analysis.ranking.rebase import rebased
from numabench.analysis.summary.summarise import summarise
from numabench.errors import NumabenchError
from numabench.store import records
from tests.support.synthetic import QUIET, SyntheticRun

STEP_MS = {"baseline": 10, "inter_op=1": 8, "inter_op=2": 16}
THREADS = {"vary": {"inter_op": [1, 2], "cpus": ["0-15", "socket:9"]}}


def against(run, name):
    return {variant.name: variant for variant in summarise(rebased(run, name)).variants}


def apart(rounds):
    """Each variant has a group of its own, and the machine's speed differs between groups."""
    run, random = SyntheticRun(THREADS), np.random.default_rng(0)
    for number, names in enumerate(rounds, 1):
        for name in names:
            drift = random.uniform(1, 3)
            trials = [
                run.trial(one, drift * STEP_MS[one] * random.lognormal(0, 0.01, (8, 10)))
                for one in ("baseline", name)
            ]
            run.add(records.Group(number, "interleaved", False, 1, 10, QUIET, (), trials))
        run.add(records.RoundEnd(number))
    return run


def test_variants_that_never_met_are_compared_free_of_drift():
    run = apart([["inter_op=1", "inter_op=2"]] * 6)
    variants = against(run, "inter_op=2")
    for name, expected in (("inter_op=1", 2), ("baseline", 1.6)):
        speedup = variants[name].speedup
        assert 0.98 * expected < speedup.low < expected < speedup.high < 1.02 * expected
        assert (variants[name].baseline, variants[name].verdict) == ("inter_op=2", "faster")
    assert variants["inter_op=2"].verdict is None
    assert run.summary().variants[2].baseline == "baseline"


def test_a_variant_of_other_rounds_gets_no_verdict():
    variant = against(apart([["inter_op=1"]] * 2 + [["inter_op=2"]] * 2), "inter_op=2")[
        "inter_op=1"
    ]
    assert (variant.status, variant.speedup) == ("skipped", None)
    assert variant.reason == "it was in no round with inter_op=2"


def test_a_toggle_without_effect_is_still_slower_than_a_faster_baseline():
    idle, graph = "grappler.remapping=false", records.GraphFacts("a", {"Add": 1}, False, None)
    graphs = {"baseline": graph, idle: graph, "freeze=true": replace(graph, digest="b")}
    run = SyntheticRun({"vary": {"grappler.remapping": [False], "freeze": [True]}}).add_rounds(
        lambda variant: 5 if variant.settings.freeze else 10,
        fields={name: {"graph": graph} for name, graph in graphs.items()},
    )
    assert against(run, "baseline")[idle].graph.inert
    assert against(run, "freeze=true")[idle].verdict == "slower"
    assert against(run, idle)["baseline"].graph.inert


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("inter_op=3", "unknown variant 'inter_op=3'; did you mean"),
        ("cpus=socket:9", "cpus=socket:9 was not measured"),
        ("inter_op=2", "inter_op=2 failed"),
    ],
)
def test_a_baseline_must_have_figures(name, message):
    run = SyntheticRun(THREADS).add_rounds(lambda _: 10)
    run.add(records.Failure("inter_op=2", "it crashed"))
    with pytest.raises(NumabenchError, match=message):
        rebased(run, name)
    assert against(run, "cpus=0-15")["inter_op=1"].baseline == "baseline"
