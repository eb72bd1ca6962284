"""What the output check covered, in words."""

from collections.abc import Iterator

from numabench.analysis.summary.fields import VariantSummary
from numabench.errors import counted
from numabench.report.text.names import listed


def coverage_remarks(passed: list[VariantSummary]) -> Iterator[str]:
    """The least that any of these variants was compared on, and what had to be left out."""
    covered = [(one, one.output.coverage) for one in passed if one.output.coverage]
    if not covered:
        return
    variant, least = min(covered, key=lambda pair: pair[1].batches / (pair[1].pool or 1))
    at_least = "at least " if any(one.batches > least.batches for _, one in covered) else ""
    if variant.settings.mode == "training" and least.pool:
        inputs = "the first training step"
    elif least.pool is None:
        inputs = f"{at_least}{counted(least.batches, 'step')}"
    else:
        batch = variant.settings.batch_size
        pool = f"{least.pool:,} inputs" if batch == 1 else f"{least.pool:,} batches of {batch}"
        inputs = f"a sample of {at_least}{least.batches:,} of the {pool}"
        if least.batches == least.pool:
            inputs = f"all {pool}" if least.pool > 1 else "the only batch"
    besides = {
        "every instance": any(one.instances > 1 for _, one in covered),
        "every merged size": any(one.merged_values for _, one in covered),
    }
    where = " and ".join(filter(besides.get, besides))
    yield f"The check covered {inputs}{f', in {where}' if where else ''}."
    if names := [v.name for v, one in covered if one.merged_sizes and not one.merged_values]:
        yield (
            f"The merged batches of {listed(names)} are finite, but could not be compared with "
            "their requests one by one."
        )
    if unread := sorted({name for _, one in covered for name in one.unread}):
        yield f"The check left out what is neither numbers nor text: {listed(unread)}."
