"""Ranks, global batches and input pipelines, in words."""

from collections.abc import Iterator

from numabench.analysis.summary.fields import Summary, VariantSummary
from numabench.analysis.training.input_wait import INPUT_BOUND
from numabench.report.text.figures import times
from numabench.report.text.names import listed

_NOTICEABLE_SHARE = 0.01


def changes_to_the_job(variant: VariantSummary, baseline: VariantSummary) -> str:
    """A sentence on how the variant changes the training itself, or nothing if it does not."""
    jobs = 1 if variant.ranks else len(variant.instances)
    is_job = variant.global_batch or (variant.settings.command and not variant.settings.server)
    if jobs > len(baseline.instances) and is_job:
        aim = "train one model" if variant.global_batch else "finish one job"
        return f"That is the sum of {jobs} independent jobs, and no faster way to {aim}."
    if variant.ranks and variant.ranks.exchange_share is None:
        return "That holds only if its ranks exchange their gradients, which was not checked."
    old = baseline.global_batch or baseline.settings.batch
    if variant.global_batch in (None, old):
        return ""
    return (
        f"It changes the global batch from {old} to {variant.global_batch}, which can change how "
        "the model converges."
    )


def remarks(summary: Summary) -> Iterator[str]:
    for variant in summary.measured:
        if variant.ranks:
            yield " ".join(_about_ranks(variant))
        is_job = variant.settings.command and not variant.settings.server
        if is_job and len(variant.instances) > 1 and not variant.ranks:
            yield (
                f"{variant.name} runs {len(variant.instances)} independent jobs, and its "
                "throughput is their sum."
            )
    if len(summary.measured) == 1:
        return  # Its input is then part of the conclusion.
    fed = {variant.name: variant.input for variant in summary.measured if variant.input}
    if free := [name for name, found in fed.items() if found.keeps_up]:
        yield _keeps_up(f"The input of {listed(free)}")
    for name, found in fed.items():
        if found.ceiling and not found.keeps_up:
            yield f"If its input cost nothing, {name} would run {times(found.ceiling)} as fast."
    if shares := {name: one.share for name, one in fed.items() if not (one.ceiling or one.advice)}:
        yield _only_timed(f"the input of {listed(list(shares))}", max(shares.values()))


def cost_of_input(variant: VariantSummary) -> str:
    """The conclusion on the input of a variant that was measured alone."""
    if not (found := variant.input):
        return ""
    if found.keeps_up:
        return _keeps_up("Its input")
    if found.waits:
        cost = f"It waits for input during {found.share:.0%} of each step."
    elif found.advice:
        cost = "It hardly waits for input, but its pipeline takes CPU time from its steps."
    elif found.ceiling:
        cost = "It hardly waits for input."
    else:
        return _only_timed("its input", found.share)
    if not found.ceiling:
        return cost
    return f"{cost} If input cost nothing, it would run {times(found.ceiling)} as fast."


def _keeps_up(subject: str) -> str:
    return f"{subject} keeps up: if it cost nothing, steps would gain at most {INPUT_BOUND:.0%}."


def _only_timed(what: str, share: float) -> str:
    return (
        f"Fetching {what} takes at most {max(share, _NOTICEABLE_SHARE):.0%} of a step. Any CPU "
        "time that a pipeline takes from the steps was not measured."
    )


def _about_ranks(variant: VariantSummary) -> Iterator[str]:
    ranks = variant.ranks
    assert ranks
    if variant.global_batch is None:
        yield f"{variant.name} has {ranks.count} ranks, whose run to the end counts as one job."
        return
    yield f"{variant.name} has {ranks.count} ranks and a global batch of {variant.global_batch}."
    if ranks.exchange_share:
        yield f"Exchanging gradients takes {ranks.exchange_share:.0%} of its step."
        waiting = max(ranks.exchange_shares) - ranks.exchange_share
        if waiting < _NOTICEABLE_SHARE:
            yield "No rank is noticeably slower than the others."
        else:
            yield (
                f"Rank {ranks.slowest} is the slowest: another rank spends a further "
                f"{waiting:.0%} of each step waiting for it."
            )
    if variant.scaling_efficiency:
        yield (
            f"Each of its CPUs gets {variant.scaling_efficiency:.0%} as much done as one of "
            f"{variant.scaling_references[0]}'s, which is its scaling efficiency."
        )
