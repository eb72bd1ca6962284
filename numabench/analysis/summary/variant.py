"""The figures of one variant."""

from dataclasses import replace
from statistics import fmean, median

from numabench.analysis.checks.gpu_usage import scaling_efficiency, summarise_gpus
from numabench.analysis.checks.placement import judge_placement
from numabench.analysis.evidence import QUANTILES, Evidence, Sample
from numabench.analysis.ranking.decision import Decision
from numabench.analysis.ranking.standings import figures_of
from numabench.analysis.setting_effects import without_effect
from numabench.analysis.stats.intervals import rounds_to_settle
from numabench.analysis.summary.fields import InstanceSummary, StepTimes, VariantSummary
from numabench.plan.recipe import recipe_for
from numabench.plan.records import Planned, Status
from numabench.store.run import Run


def summarise_variant(
    variant: Planned, evidence: Evidence, decision: Decision, round_s: float
) -> VariantSummary:
    """`round_s` is what one more round would cost."""
    run, standing = evidence.run, decision.standings.get(variant.name)
    summary = VariantSummary(
        variant.name,
        variant.settings,
        variant.baseline,
        variant.status,
        variant.reason,
        variant.same_as,
        cpus=tuple(sorted(cpu for instance in variant.instances for cpu in instance.cpus)),
        recipe=recipe_for(variant) if variant.instances else None,
        gpus=summarise_gpus(variant, evidence.samples[variant.name]),
        batch_limit=variant.largest.limit if variant.largest else None,
    )
    if failure := run.failures.get(variant.name):
        status: Status = "skipped" if failure.skipped else "failed"
        summary = replace(summary, status=status, reason=failure.reason)
    if standing is None:
        return _unmeasured(summary, run) if summary.status == "ok" else summary

    samples = evidence.samples[variant.name]
    trials = [sample.trial for sample in samples]
    figures = figures_of(evidence, variant.name)
    percentiles = {key: figures[f"{key}_ms"].value for key in QUANTILES if f"{key}_ms" in figures}
    startups = sorted((t.startup for t in trials if t.startup), key=lambda s: s.total_s)
    startup = startups[len(startups) // 2] if startups else None
    idle = standing.graph.no_effect if standing.graph else ()
    settle_s = None
    if standing.verdict == "unclear" and not standing.inert and (speedup := standing.estimate):
        needed = rounds_to_settle(speedup, run.header.measure.threshold, standing.risk)
        settle_s = (needed - speedup.rounds) * round_s
    return replace(
        summary,
        same_as=standing.same_as,
        rounds=len({sample.round for sample in samples}),
        steps=sum(sample.steps for sample in samples),
        step_ms=StepTimes(1e3 * fmean(max(sample.step_s) for sample in samples), **percentiles),
        input_wait_ms=1e3 * fmean(map(_wait_s, samples)) or None,
        items_per_s=figures["items_per_s"].value,
        unit=trials[0].unit,
        startup_s=startup.total_s if startup else None,
        startup=startup,
        warmup_s=median(trial.warmup_s for trial in trials),
        cpu_use=fmean(trial.cpu_use for trial in trials),
        peak_rss_mib=figures["peak_rss_mib"].value,
        steady_rss_mib=fmean(sample.total_mib("steady_rss_mib") for sample in samples) or None,
        peak_gpu_mib=max(filter(None, (gpu.peak_mib for gpu in summary.gpus)), default=None),
        scaling_efficiency=scaling_efficiency(variant, evidence),
        intervals={key: figure.interval(standing.risk) for key, figure in figures.items()},
        speedup=standing.speedup,
        verdict=standing.verdict,
        settle_s=settle_s,
        gain=standing.gain,
        could_beat_winner_by=decision.could_beat_winner_by(variant.name),
        meets_limits=standing.meets_limits,
        output=standing.output,
        no_effect=tuple(dict.fromkeys([*without_effect(variant, trials[-1]), *idle])),
        graph=standing.graph,
        note=trials[0].note,
        effect=trials[-1].instances[0].effect,
        placement=judge_placement(variant, trials, run.header),
        instances=tuple(_instance(variant, samples, n, run) for n in range(len(variant.instances))),
    )


def _unmeasured(summary: VariantSummary, run: Run) -> VariantSummary:
    if summary.baseline in run.failures:
        return replace(summary, status="skipped", reason="its baseline failed")
    return replace(summary, status="skipped", reason="the run ended before it was measured")


def _wait_s(sample: Sample) -> float:
    return sum(sample.slowest.waited_s[sample.trial.steady_from :]) / sample.steps


def _instance(variant: Planned, samples: list[Sample], index: int, run: Run) -> InstanceSummary:
    step_s = fmean(sample.step_s[index] for sample in samples)
    trials = [sample.trial for sample in samples]
    return InstanceSummary(
        step_ms=1e3 * step_s,
        items_per_s=samples[0].items / step_s,
        peak_rss_mib=fmean(trial.instances[index].peak_rss_mib for trial in trials),
        placement=judge_placement(variant, trials, run.header, only=index),
    )
