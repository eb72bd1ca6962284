"""Ranks, global batches and input pipelines, in words."""

from collections.abc import Iterator

from numabench.analysis.summary.fields import Summary, VariantSummary
from numabench.report.text.names import listed

_NOTICEABLE_SHARE = 0.01


def changes_to_the_job(variant: VariantSummary, baseline: VariantSummary) -> str:
    """What must not be overlooked in a speed-up of training."""
    if variant.global_batch is None:
        return ""
    if len(variant.instances) > max(len(baseline.instances), 1) and not variant.ranks:
        return (
            f"That is the sum of {len(variant.instances)} independent jobs, and no faster way to "
            "train one model."
        )
    old = baseline.global_batch or baseline.settings.batch
    if variant.global_batch == old:
        return ""
    return (
        f"It changes the global batch from {old} to {variant.global_batch}, which can change how "
        "the model converges."
    )


def remarks(summary: Summary) -> Iterator[str]:
    for variant in summary.measured:
        if variant.ranks:
            yield " ".join(_about_ranks(variant))
        if variant.settings.command and len(variant.instances) > 1 and not variant.ranks:
            yield (
                f"{variant.name} runs {len(variant.instances)} independent jobs, and its "
                "throughput is their sum."
            )
    waits = {v.name: v.input.share for v in summary.measured if v.input and not v.input.advice}
    if waits:
        most = max(*waits.values(), _NOTICEABLE_SHARE)
        yield (
            f"The input of {listed(list(waits))} keeps up: fetching it takes at most {most:.0%} "
            "of a step."
        )


def _about_ranks(variant: VariantSummary) -> Iterator[str]:
    ranks = variant.ranks
    assert ranks
    yield f"{variant.name} has {ranks.count} ranks and a global batch of {variant.global_batch}."
    if ranks.exchange_share:
        yield f"Exchanging gradients takes {ranks.exchange_share:.0%} of its step."
        waiting = max(ranks.exchange_shares) - ranks.exchange_share
        if waiting < _NOTICEABLE_SHARE:
            yield "No rank is noticeably slower than the others."
        else:
            yield (
                f"Rank {ranks.slowest} is the slowest, and the others wait for it during up to "
                f"{waiting:.0%} of a step."
            )
    if variant.scaling_efficiency:
        yield (
            f"Its scaling efficiency is {variant.scaling_efficiency:.0%}: that is its throughput "
            f"for each CPU, over that of {variant.scaling_references[0]}."
        )
