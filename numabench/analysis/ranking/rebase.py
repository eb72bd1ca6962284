"""A run's evidence as it would be with another variant for its baseline."""

from collections import defaultdict
from copy import copy
from dataclasses import replace

from numabench.analysis.checks.trust import find_faults
from numabench.analysis.evidence import Evidence
from numabench.errors import NumabenchError, unknown
from numabench.plan.records import Notice, Planned
from numabench.store.run import Run


def rebased(run: Run, name: str) -> Evidence:
    """The evidence with `name` as the baseline of the variants that shared its baseline."""
    evidence = Evidence(run)
    reference = _reference(evidence, name)
    old = reference.baseline
    if reference.is_baseline:
        return evidence

    pairs = defaultdict(list, evidence.pairs)
    del pairs[reference.name]
    variants = dict(run.variants)
    for variant in [variant for variant in variants.values() if variant.baseline == old]:
        variants[variant.name] = _against(variant, reference)
        if variant.name == reference.name or not evidence.samples[variant.name]:
            continue
        pairs.pop(variant.name, None)
        if shared := evidence.pairs_between(reference.name, variant.name):
            pairs[variant.name] = shared
        else:
            reason = f"it was in no round with {reference.name}"
            variants[variant.name] = replace(
                variants[variant.name], status="skipped", reason=reason
            )

    message = (
        f"{reference.name} is the baseline here in place of {old}, which the others took their "
        "turns with; they are compared through that, in the rounds that they shared"
    )
    evidence.run, evidence.pairs = copy(run), pairs
    evidence.run.variants = variants
    evidence.run.header = replace(run.header, variants=tuple(variants.values()))
    evidence.direct_pairs.clear()  # Those with the new baseline are among its pairs now.
    evidence.confirmations, evidence.run.confirms = {}, False  # They were against the old one.
    evidence.run.notices = [Notice("rebased", None, message), *run.notices]
    return evidence


def _reference(evidence: Evidence, name: str) -> Planned:
    run = evidence.run
    if name not in run.variants:
        raise NumabenchError(f"{run.folder}: --baseline: {unknown('variant', name, run.variants)}")
    variant = run.variants[run.variants[name].same_as or name]
    fault = None
    if not evidence.samples[variant.name] or not run.is_ok(variant.name):
        fault = "failed" if variant.name in run.failures else "was not measured"
    elif faults := find_faults(evidence, variant.name):
        fault = f"cannot be trusted ({faults[0].message})"
    if fault:
        raise NumabenchError(f"{run.folder}: --baseline: {name} {fault}; choose another variant")
    return variant


def _against(variant: Planned, reference: Planned) -> Planned:
    keys = sorted({*variant.changed, *reference.changed})
    changed = [key for key in keys if variant.settings.at(key) != reference.settings.at(key)]
    return replace(variant, baseline=reference.name, changed=tuple(changed))
