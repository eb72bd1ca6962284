"""Invented scores of rows, and the runs that are decided on them."""

from dataclasses import replace

import numpy as np

from numabench.analysis.evidence import Evidence
from numabench.analysis.ranking.decision import decide
from numabench.plan.records import RowScores
from numabench.scenario.quality import Quality
from tests.support.synthetic import SyntheticRun

JUST_UNDER = 0.9899
ACCURACY = 0.9


def flips(churn):
    """Rows are right or wrong. A variant mends this share of them, and spoils enough to match."""

    def draw(random, baseline, kept):
        spoilt = (churn + ACCURACY * (1 - kept)) / ACCURACY
        chance = np.where(baseline, 1 - spoilt, churn / (1 - ACCURACY))
        return (random.random(len(baseline)) < chance).astype(float)

    return lambda random, rows: (random.random(rows) < ACCURACY).astype(float), draw


def cosines(random, baseline, kept):
    """Most of the loss is in rare rows that are far off."""
    usual = 1 - random.exponential(0.2 * (1 - kept), len(baseline))
    return usual * np.where(random.random(len(baseline)) < 1.6 * (1 - kept), 0.5, 1)


LOSSES = {
    "only losses": flips(0),
    "few flips": flips(0.005),
    "many flips": flips(0.04),
    "rare bad rows": (lambda random, rows: np.ones(rows), cosines),
}


def faster_models(count):
    """A timed run in which each of so many other models is twice as fast as the baseline."""
    variants = {f"v{n}": {"model": "mlp", "args.width": n + 1} for n in range(count)}
    run = SyntheticRun({"base": {"model": "mlp"}, "variants": variants})
    return run.add_rounds(lambda variant: 10 if variant.is_baseline else 5, rounds=4)


def with_scores(run, rows_of, **quality):
    run.header = replace(run.header, quality=Quality(**{"metric": "accuracy"} | quality))
    for name, rows in rows_of.items():
        scores = RowScores(name, "baseline", tuple(np.asarray(rows).tolist()))
        run.variants[name] = replace(run.variants[name], scores=scores)
    return run


def share_of_wins(loss, rows, variants, kept, runs):
    """How often any of the variants wins, if each truly keeps this share."""
    of_baseline, of_variant = LOSSES[loss]
    run, wins = faster_models(variants), 0
    evidence = Evidence(run)
    for seed in range(runs):
        random = np.random.default_rng([seed, rows, variants])
        baseline = of_baseline(random, rows)
        others = {f"v{n}": of_variant(random, baseline, kept) for n in range(variants)}
        with_scores(run, {"baseline": baseline, **others})
        wins += decide(evidence).winners["baseline"] != "baseline"
    return wins / runs
