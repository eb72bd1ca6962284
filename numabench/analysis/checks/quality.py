"""Whether a variant is shown to keep enough of its baseline's quality. docs/quality.md says why."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from numabench.analysis.evidence import Evidence
from numabench.analysis.stats.intervals import RISK, Interval
from numabench.analysis.stats.kept import PairedRows, kept_share, rows_to_show
from numabench.answers.sketches import model_precision
from numabench.answers.tolerance import precisions_of
from numabench.plan.records import Planned, RowScores
from numabench.scenario.quality import Quality
from numabench.scenario.settings import Scope, Settings
from numabench.store.run import Run
from numabench.workloads.runtimes.int8 import INT8

LONE_RISK = RISK / 2
"""The risk of each bound of a 95% interval."""
_FIX = "give real rows as 'inputs', and add a 'quality' section"


@dataclass(frozen=True)
class QualitySummary:
    metric: str
    score: float
    rows: int
    kept: Interval
    """Its score over the baseline's on the same rows."""
    meets_limit: bool | None
    """`None` if it keeps enough on these rows, but they are too few to show that."""
    unscored_outputs: tuple[str, ...]


def is_meant_to_differ(ours: Settings, theirs: Settings) -> bool:
    """Whether two variants compute with other models or precisions, not only in other ways."""
    keys = {*Settings.names_in(Scope.ANSWER)} - {"batch"}
    keys |= {"runtime", "int8_recipe"} if ours.precision == INT8 else set()
    is_other_model = any(getattr(ours, key) != getattr(theirs, key) for key in keys)
    return is_other_model or set(precisions_of(ours)) != set(precisions_of(theirs))


def quality_of(run: Run, name: str) -> QualitySummary | None:
    quality, scores = run.header.quality, run.variants[name].scores
    if not quality or not scores:
        return None
    reference = _reference_of(run, scores)
    own = _paired(scores, reference).own
    kept = _kept(scores, reference, _risk_for(run, run.variants[name]))
    meets = (
        True if (kept.low or 0) >= quality.keep else None if kept.value > quality.keep else False
    )
    score = float(own.mean())
    return QualitySummary(quality.metric, score, len(own), kept, meets, scores.unscored_outputs)


def quality_shortfall(evidence: Evidence, name: str) -> str | None:
    """Why a variant is not shown to be as good as it must be in order to win, if it is not."""
    run, variant = evidence.run, evidence.run.variants[name]
    quality, found = run.header.quality, quality_of(run, name)
    if not quality or not found or not variant.scores:
        return _unscored_loss(evidence, variant)
    if found.meets_limit:
        return None
    kept = f"it keeps {kept_in_words(found.kept, quality.keep)} of {score_in_words(quality.metric)}"
    limit = f"the limit of {100 * quality.keep:g}%"
    if found.meets_limit is False:
        return f"{kept}, which is under {limit}"
    rows = _paired(variant.scores, _reference_of(run, variant.scores))
    needed = rows_to_show(rows, quality.keep, _risk_for(run, variant))
    advice = f"; about {_rounded_up(needed - _count(rows)):,} more would" if needed else ""
    return f"{kept}, and {_in_words(rows)} do not show that it is above {limit}{advice}"


def too_few_rows_message(baseline: RowScores, quality: Quality) -> str | None:
    """Say so if not even a variant that changes no row could be shown to keep enough."""
    rows = _paired(baseline, baseline)
    needed = rows_to_show(rows, quality.keep, LONE_RISK)
    if needed and needed <= _count(rows):
        return None
    shown = math.floor(1000 * (kept_share(rows, LONE_RISK).low or 0)) / 10
    fix = f"lower 'quality.keep' to under {shown:g}%"
    if needed:
        fix = f"give at least {_rounded_up(needed):,} rows, and more if it changes any, or {fix}"
    return (
        f"{_in_words(rows)} cannot show that a variant keeps {100 * quality.keep:g}% of "
        f"{score_in_words(quality.metric)}, even if it changes none of them; {fix}"
    )


def contending_models(run: Run, variants: Iterable[Planned]) -> set[str]:
    """The distinct models that are meant to differ, and that chance could lift over the limit."""
    keep = run.header.quality.keep if run.header.quality else 0
    return {
        one.scores.model
        for one in variants
        if one.scores and _is_lossy(run, one)
        if (_kept(one.scores, _reference_of(run, one.scores), LONE_RISK).high or 0) >= keep
    }


def kept_in_words(kept: Interval, keep: float) -> str:
    """A share such as 99.7% (99.1–100.4). The bounds are rounded outwards, so they still hold."""
    digits = 1 if keep <= 0.995 else 2
    steps = 100 * 10**digits
    low = math.floor(round(steps * (kept.low or 0), 6)) / 10**digits
    high = math.ceil(round(steps * (kept.high or 0), 6)) / 10**digits
    return f"{100 * kept.value:.{digits}f}% ({low:.{digits}f}–{high:.{digits}f})"


def score_in_words(metric: str) -> str:
    """What a variant keeps a share of."""
    words = {
        "accuracy": "its accuracy",
        "agreement": "the baseline's top classes",
        "cosine": "the baseline's output by cosine similarity",
    }
    return words.get(metric, f"its {metric.rpartition(':')[2]}")


def _unscored_loss(evidence: Evidence, variant: Planned) -> str | None:
    """Why an unscored variant cannot win: int8 and other models need `quality` for that."""
    ours, theirs = variant.settings, evidence.run.variants[variant.baseline].settings
    if evidence.run.header.check or not is_meant_to_differ(ours, theirs):
        return None
    in_int8 = [model_precision(answer) == INT8 for answer in evidence.answers(variant.name)]
    is_other_model = ours.model != theirs.model
    if ours.precision == INT8 or (is_other_model and any(in_int8)):
        return f"nothing shows what int8 costs in quality; to let it win, {_FIX}"
    if is_other_model:
        return f"nothing shows that {ours.model} is as good as {theirs.model}; to show that, {_FIX}"
    return None


def _is_lossy(run: Run, variant: Planned) -> bool:
    assert variant.scores
    return is_meant_to_differ(variant.settings, run.variants[variant.scores.reference].settings)


def _risk_for(run: Run, variant: Planned) -> float:
    """The risk of a variant's bound. Lossy models share it, since any may pass by chance."""
    # A gate passes only if all its variants do, so there it is not shared.
    assert variant.scores
    if run.header.check or not _is_lossy(run, variant):
        return LONE_RISK
    models = max(len(contending_models(run, run.variants.values())), variant.scores.models_searched)
    return min(LONE_RISK, RISK / max(models, 1))


def _reference_of(run: Run, scores: RowScores) -> RowScores:
    reference = run.variants[scores.reference].scores
    assert reference
    return reference


@lru_cache(maxsize=1024)
def _kept(own: RowScores, reference: RowScores, risk: float) -> Interval:
    if own.model == reference.model:
        return Interval(1, 1, 1)
    return kept_share(_paired(own, reference), risk)


@lru_cache(maxsize=64)
def _paired(own: RowScores, reference: RowScores) -> PairedRows:
    """Both scores of the rows that neither model was calibrated on."""
    both = np.array([own.rows, reference.rows], float).T
    both = both[~np.isnan(both).any(axis=1)]
    return PairedRows(both[:, 0], both[:, 1], min(own.distinct, reference.distinct))


def _count(rows: PairedRows) -> int:
    return round(rows.distinct * len(rows.own))


def _in_words(rows: PairedRows) -> str:
    return f"{_count(rows):,} {'rows' if rows.distinct == 1 else 'distinct rows'}"


def _rounded_up(rows: int) -> int:
    """Two significant digits, since it is an estimate."""
    unit: int = 10 ** max(0, len(str(rows)) - 2)
    return math.ceil(rows / unit) * unit
