"""From the records of a run to its snapshot."""

import math

from numabench.analysis.checks.answers import repeatable_answer
from numabench.analysis.checks.quality import quality_of
from numabench.analysis.checks.trust import find_faults
from numabench.analysis.evidence import Evidence
from numabench.analysis.metrics import METRICS, figures_of
from numabench.analysis.stats.intervals import Estimate
from numabench.machine.identity.fingerprint import kind_of
from numabench.plan.records import Planned
from numabench.store.run import Run
from numabench.store.snapshot import Measured, Snapshot, Stamp, StoredFigure, StoredScore


def snapshot_of(run: Run, folder: str) -> Snapshot:
    """The snapshot of a run. Of a check, it holds only the new side."""
    header, host, evidence = run.header, run.header.host, Evidence(run)
    return Snapshot(
        scenario=header.name,
        stamp=Stamp(folder, header.started, header.commit, header.uncommitted),
        machine=kind_of(host),
        software={"kernel": host.kernel, "Python": host.python, **host.libraries, **host.env},
        variants={
            variant.name: _measured(variant, evidence)
            for variant in header.variants
            if not (header.check and variant.is_baseline)
        },
    )


def _measured(variant: Planned, evidence: Evidence) -> Measured:
    name = variant.name
    settings = variant.settings.model_dump(mode="json", exclude_defaults=True)
    if failure := evidence.run.failures.get(name):
        # One that numabench gave up on was many times too slow.
        return Measured("failed", failure.reason, settings, {}, None)
    if variant.status != "ok":
        return Measured(variant.status, variant.reason, settings, {}, None)
    if not evidence.samples[name]:
        return Measured("skipped", "the run ended before it was measured", settings, {}, None)
    if faults := find_faults(evidence, name):
        return Measured("failed", faults[0].message, settings, {}, None)
    found = figures_of(evidence, name)
    figures = {one.name: _figure(found[one.key]) for one in METRICS.values() if one.key in found}
    answer, longest = repeatable_answer(evidence, name), evidence.longest_trial(name)
    quality, scored = evidence.run.header.quality, quality_of(evidence.run, name)
    score = StoredScore(quality.metric, scored.score, quality.keep) if quality and scored else None
    return Measured("ok", None, settings, figures, evidence.graph(name), answer, longest, score)


def _figure(estimate: Estimate) -> StoredFigure:
    scatter = estimate.error * math.sqrt(estimate.rounds) if estimate.rounds > 1 else 0
    return StoredFigure(estimate.value, scatter, estimate.rounds)
