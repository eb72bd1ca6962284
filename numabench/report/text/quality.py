"""What a variant keeps of its baseline's quality, in words."""

from collections.abc import Iterator

from numabench.analysis.checks.quality import kept_in_words, score_in_words
from numabench.analysis.summary.fields import Summary, VariantSummary
from numabench.report.text.figures import UNKNOWN
from numabench.report.text.names import listed

_MOST_EXPLAINED = 6


def cell(variant: VariantSummary, summary: Summary) -> str:
    if not variant.quality or not summary.quality:
        return UNKNOWN
    kept = variant.quality.kept
    if kept.low != kept.high:
        return kept_in_words(kept, summary.quality.keep)
    return "reference" if variant.name == variant.baseline else "same model"


def keeping(variant: VariantSummary, summary: Summary) -> str:
    """A clause for a variant that was scored apart from its baseline, and else nothing."""
    if not (found := variant.quality) or found.kept.low == found.kept.high:
        return ""
    clause = f"keeping {cell(variant, summary)} of {score_in_words(found.metric)}"
    others = listed(list(found.unscored_outputs)) if found.unscored_outputs else ""
    return f"{clause} on {found.rows:,} rows" + (others and f", with {others} left unchecked")


def passed_over(winner: VariantSummary, summary: Summary) -> str:
    """A sentence on the fastest variant that only its quality keeps from winning, if any."""
    family = [one for one in summary.measured if one.baseline == winner.baseline and not one.faults]
    best = max([winner, *family], key=lambda one: one.gain.value if one.gain else 0)
    if not best.quality_shortfall or not best.gain:
        return ""
    return f"{best.name} measured {best.gain.value:.2f}×, but {best.quality_shortfall}."


def remarks(summary: Summary) -> Iterator[str]:
    """Why variants cannot win, what the baselines score, and how each int8 model was made."""
    short: dict[str, list[str]] = {}
    made: dict[str, list[str]] = {}
    for variant in summary.measured:
        if variant.quality_shortfall:
            short.setdefault(variant.quality_shortfall, []).append(variant.name)
        if variant.quantised:
            made.setdefault(quantisation(variant), []).append(variant.name)
        if (found := variant.quality) and variant.name == variant.baseline and summary.quality:
            title = "The baseline" if variant.name == "baseline" else variant.name
            if summary.quality.labels or summary.quality.metric_file:
                metric = found.metric.rpartition(":")[2]
                yield f"{title} scores {found.score:.4g} in {metric} on {found.rows:,} rows."
    for why, names in list(short.items())[:_MOST_EXPLAINED]:
        yield f"{listed(names)} cannot win: {why}."
    if rest := [name for names in list(short.values())[_MOST_EXPLAINED:] for name in names]:
        yield f"Nor can {listed(rest)}, for want of quality."
    for how, names in made.items():
        yield f"{listed(names)}: {how}."


def quantisation(variant: VariantSummary) -> str:
    made = variant.quantised
    assert made
    calibrated = f" on {made.calibration}" if made.calibration else ""
    return (
        f"quantised by the recipe '{variant.settings.int8_recipe}'{calibrated}, and "
        f"{made.int8_kernels} of its {made.kernels} matrix products and convolutions ran in int8"
    )
