"""Generated variants that turn out, once they have run, to be another variant over again."""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from numabench.analysis.evidence import Evidence
from numabench.plan.planner import launch_key
from numabench.plan.records import Planned
from numabench.store.records import RuntimeEffect, TensorFlowEffect


def find_duplicates(evidence: Evidence) -> dict[str, str]:
    """For each duplicate, the variant with the same read-back settings and the same graph."""
    originals: dict[Hashable, str] = {}
    duplicates = {}
    for variant in sorted(evidence.measured_variants(), key=lambda variant: variant.generated):
        original = originals.setdefault(_as_it_ran(variant, evidence), variant.name)
        if variant.generated and original != variant.name:
            duplicates[variant.name] = original
    return duplicates


def _as_it_ran(variant: Planned, evidence: Evidence) -> Hashable:
    """A variant's launch key, with what was read back in place of what was asked for."""
    trial, graph = evidence.samples[variant.name][0].trial, evidence.graph(variant.name)
    effects = [series.effect for series in trial.instances if series.effect]
    states = [e.tensorflow for e in effects if e.tensorflow and e.tensorflow.ran_ops]
    pools: Sequence[TensorFlowEffect | RuntimeEffect] = [*states] or [
        effect.pytorch for effect in effects if effect.pytorch
    ]
    if len(pools) < len(variant.instances):
        return variant.name
    instances = tuple(
        replace(instance, intra_op=state.intra_op, inter_op=state.inter_op)
        for instance, state in zip(variant.instances, pools, strict=True)
    )
    observed = {"onednn": states[0].onednn} if states else {}
    if graph:  # All that Grappler's options did shows in the graph.
        observed["grappler"] = True
    ran = replace(
        variant, instances=instances, settings=variant.settings.model_copy(update=observed)
    )
    return launch_key(ran, evidence.run.header.host.topology), graph.digest if graph else None
