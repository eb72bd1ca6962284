"""From the records of a run to its summary."""

from collections.abc import Iterator
from dataclasses import asdict, replace

from numabench.analysis.checks.gpu_usage import gpu_warnings
from numabench.analysis.checks.machine_noise import noise_warnings
from numabench.analysis.checks.serving import generator_warnings
from numabench.analysis.checks.surprises import contradiction_warnings
from numabench.analysis.checks.trial_health import health_warnings
from numabench.analysis.checks.trust import unconfirmed_reason, unheld_reason
from numabench.analysis.evidence import Evidence
from numabench.analysis.ranking.decision import Decision, decide, deciding_variants
from numabench.analysis.ranking.limits import excess, shortfall
from numabench.analysis.scheduling.more_time import seconds_to_decide
from numabench.analysis.settings_applied import without_effect
from numabench.analysis.stats.intervals import RISK
from numabench.analysis.summary.fields import (
    ConfirmationSummary,
    NoiseSummary,
    Summary,
    VariantSummary,
)
from numabench.analysis.summary.variant import summarise_variant
from numabench.analysis.training.input_wait import input_warnings
from numabench.analysis.training.ranks import rank_warnings
from numabench.machine.conditions.noise import Noise
from numabench.plan.records import Notice
from numabench.store.records import FORMAT
from numabench.store.run import Run


def summarise(evidence: Evidence) -> Summary:
    run = evidence.run
    header, host = run.header, run.header.host
    decision = decide(evidence)
    best = decision.winners
    variants = [summarise_variant(v, evidence, decision) for v in run.variants.values()]
    noise = sum((group.noise for group in evidence.groups), Noise())
    clocks = [mhz for group in evidence.groups for mhz in group.clock_mhz]
    warnings = [
        *run.notices,
        *noise_warnings(host, noise, clocks),
        *_variant_warnings(evidence, variants),
        *_limit_warnings(run, variants, best),
        *_result_warnings(evidence, decision),
    ]
    return Summary(
        format=FORMAT,
        name=header.name,
        started=header.started,
        complete=run.ended,
        rounds=run.rounds,
        elapsed_s=run.elapsed_s,
        timed_s=sum(s.timed_s for samples in evidence.samples.values() for s in samples),
        threshold=header.measure.threshold,
        goal=header.goal,
        quality=header.quality,
        machine=asdict(replace(host, topology=None)) | {"topology": host.topology.as_json()},  # type: ignore[arg-type]
        noise=NoiseSummary(
            other_load_cpus=noise.other_load,
            steal_share=noise.steal_s / (noise.wall_s * len(host.topology.allowed_cpus) or 1),
            throttled_share=noise.throttled_periods / (noise.periods or 1),
            swapped_pages=int(noise.swapped_pages),
            migrated_pages=int(noise.migrated_pages),
        ),
        winner=next(iter(best.values()), None),
        winners=best,
        more_s=seconds_to_decide(evidence, decision),
        confirms=run.confirms,
        confirmations=tuple(
            ConfirmationSummary(name, found.rounds, found.speedup.interval(RISK), found.agrees)
            for name, found in evidence.confirmations.items()
        ),
        warnings=tuple(warnings),
        variants=tuple(variants),
    )


def _variant_warnings(evidence: Evidence, variants: list[VariantSummary]) -> Iterator[Notice]:
    run = evidence.run
    for summary in variants:
        if summary.status == "ok":
            variant = run.variants[summary.name]
            samples = evidence.samples[summary.name]
            yield from without_effect(variant, samples[-1].trial).values()
            faults = {fault.code for fault in summary.faults}
            health = health_warnings(variant, samples, run.header.host)
            yield from (notice for notice in health if notice.code not in faults)
            yield from contradiction_warnings(evidence, summary.name)
            yield from gpu_warnings(variant, evidence)
            yield from generator_warnings(evidence, summary.name)
            yield from rank_warnings(variant, summary.ranks)
            yield from input_warnings(summary.name, summary.input)
        for fault in summary.faults:
            consequence = "" if run.header.check else "it cannot win; "
            yield Notice(fault.code, summary.name, consequence + fault.message)


def _limit_warnings(
    run: Run, variants: list[VariantSummary], winners: dict[str, str | None]
) -> Iterator[Notice]:
    goal = run.header.goal
    for baseline in [name for name in winners if winners[name] is None and goal.stated_limits]:
        limits = goal.limits_to_meet(run.variants[baseline].settings)
        family = [one for one in variants if one.baseline == baseline and one.rounds]
        family = [one for one in family if not one.quality_shortfall]
        sound = [one for one in family if not one.faults]
        if any(one.meets_limits for one in sound):
            continue  # It is not the limits that leave it without a winner.
        closest = min(sound or family, key=lambda one: excess(one.intervals, limits))
        why = closest.faults[0].message if closest.faults else shortfall(closest.intervals, limits)
        fix = "" if any(one.meets_limits is None for one in sound) else "; relax the limits"
        message = (
            f"no variant is shown to meet the limits. {closest.name} comes closest: {why}{fix}"
        )
        yield Notice("limits-unmet", baseline if len(winners) > 1 else None, message)


def _result_warnings(evidence: Evidence, decision: Decision) -> Iterator[Notice]:
    run = evidence.run
    if any(proposal.stage != "proving" for proposal in run.search.proposals.values()):
        message = (
            "this folder holds the rounds of a search, which flatter its best candidates; the "
            "result is in the folder above"
        )
        yield Notice("unproved", None, message)
    elif not run.header.check and not run.search.choices:  # Those give their own results.
        for baseline, winner in decision.winners.items():
            deciding = deciding_variants(evidence, decision, baseline)
            reasons = [unconfirmed_reason(evidence, name) for name in deciding]
            reasons.append(winner and unheld_reason(run, winner))
            if reason := next(filter(None, reasons), None):
                yield Notice("unconfirmed", winner, f"this result is unconfirmed: {reason}")
