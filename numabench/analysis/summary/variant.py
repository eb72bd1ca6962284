"""The figures of one variant."""

from statistics import fmean, harmonic_mean, median

from numabench.analysis.capacity import at_steady_rate, capacity, is_overloaded
from numabench.analysis.checks.answers import check_output
from numabench.analysis.checks.gpu_usage import summarise_gpus
from numabench.analysis.checks.placement import judge_placement
from numabench.analysis.checks.quality import quality_of
from numabench.analysis.checks.trends import pace_change
from numabench.analysis.checks.trust import is_confirmed, unheld_reason
from numabench.analysis.evidence import QUANTILES, Evidence, percentiles_of
from numabench.analysis.metrics import figures_of
from numabench.analysis.ranking.decision import Decision, deciding_variants
from numabench.analysis.ranking.standings import Standing
from numabench.analysis.roofline import roofline_of
from numabench.analysis.samples import Sample
from numabench.analysis.scheduling.more_time import seconds_to_settle
from numabench.analysis.settings_applied import with_frameworks_seen, without_effect
from numabench.analysis.stats.intervals import Interval, mean_of, steps_needed
from numabench.analysis.summary.fields import (
    Comparison,
    ConfirmedRate,
    Identity,
    InstanceSummary,
    RequestSummary,
    ResourceUse,
    StepTimes,
    Timing,
    Training,
    VariantSummary,
    Verification,
)
from numabench.analysis.training.input_wait import summarise_input
from numabench.analysis.training.ranks import global_batch, summarise_ranks
from numabench.analysis.training.scaling import scaling_efficiency, scaling_references
from numabench.plan.recipe import recipe_for
from numabench.plan.records import Planned
from numabench.store.records import LoadTest
from numabench.store.run import Run


def summarise_variant(variant: Planned, evidence: Evidence, decision: Decision) -> VariantSummary:
    run, standing = evidence.run, decision.standings.get(variant.name)
    samples = evidence.samples[variant.name]
    effect = samples[-1].trial.instances[0].effect if samples else None
    identity = _identity(with_frameworks_seen(variant, effect), run, standing)
    if standing is None:
        return VariantSummary(**vars(identity), gpus=summarise_gpus(variant, samples))
    figures = figures_of(evidence, variant.name)
    intervals = {key: figure.interval(standing.risk) for key, figure in figures.items()}
    return VariantSummary(
        **vars(identity),
        **vars(_timing(variant.name, evidence, intervals, standing.risk)),
        **vars(_resource_use(variant, evidence, intervals["peak_rss_mib"].value, standing.risk)),
        **vars(_training(variant, evidence)),
        **vars(_comparison(standing, evidence, decision)),
        **vars(_verification(variant, evidence, standing)),
    )


def _identity(variant: Planned, run: Run, standing: Standing | None) -> Identity:
    status, reason = variant.status, variant.reason
    if failure := run.failures.get(variant.name):
        status, reason = "skipped" if failure.skipped else "failed", failure.reason
    elif status == "ok" and standing is None:
        status, reason = "skipped", "the run ended before it was measured"
        if variant.baseline in run.failures:
            reason = "its baseline failed"
    return Identity(
        variant.name,
        variant.settings,
        variant.baseline,
        status,
        reason,
        standing.same_as if standing else variant.same_as,
        cpus=tuple(sorted(cpu for instance in variant.instances for cpu in instance.cpus)),
        recipe=recipe_for(variant, run.folder.resolve()) if variant.instances else None,
        batch_limit=variant.largest.limit if variant.largest else None,
    )


def _timing(name: str, evidence: Evidence, intervals: dict[str, Interval], risk: float) -> Timing:
    samples, trials = evidence.representative(name), [s.trial for s in evidence.samples[name]]
    percentiles = {p: intervals[f"{p}_ms"].value for p in QUANTILES if f"{p}_ms" in intervals}
    requests = None
    if samples[0].served:  # The percentiles are then those of latency, and steps have their own.
        requests = _requests(evidence, samples, percentiles, risk)
        of_steps = percentiles_of(steps := evidence.steps_of(samples))
        enough = [p for p in QUANTILES if len(steps) >= steps_needed(QUANTILES[p])]
        percentiles = {p: 1e3 * of_steps[p] for p in enough}
    startups = sorted((t.startup for t in trials if t.startup), key=lambda s: s.total_s)
    startup = startups[len(startups) // 2] if startups else None
    epochs_s = [trial.first_epoch.step_s for trial in trials if trial.first_epoch]
    return Timing(
        rounds=len({sample.round for sample in evidence.samples[name] if not sample.confirming}),
        steps=sum(sample.steps for sample in samples),
        longest_trial_steps=evidence.longest_trial(name),
        step_ms=StepTimes(1e3 * fmean(max(sample.step_s) for sample in samples), **percentiles),
        first_epoch_ms=1e3 * fmean(epochs_s) if epochs_s else None,
        input_wait_ms=1e3 * fmean(map(_wait_s, samples)) or None,
        items_per_s=intervals["items_per_s"].value,
        unit=trials[0].unit,
        startup_s=startup.total_s if startup else None,
        startup=startup,
        warmup_s=median(trial.warmup_s for trial in trials),
        intervals=intervals,
        requests=requests,
    )


def _requests(
    evidence: Evidence, samples: list[Sample], percentiles_ms: dict[str, float], risk: float
) -> RequestSummary:
    highest, samples = capacity(samples), at_steady_rate(samples)
    served = [sample.served for sample in samples if sample.served]
    counts, overloaded = [one.requests for one in served], is_overloaded(samples)

    def mean(figure: str) -> float:
        return fmean([getattr(one, figure) for one in served], counts)

    mean_ms = None if overloaded else 1e3 * float(evidence.latencies_of(samples).mean())
    return RequestSummary(
        offered_per_s=round(mean("offered_per_s"), 6),
        served_per_s=harmonic_mean([one.served_per_s for one in served], counts),
        overloaded=overloaded,
        mean_batch=sum(counts) / sum(one.requests / one.mean_batch for one in served),
        latency_ms=StepTimes(mean_ms, **percentiles_ms),
        computing_ms=1e3 * mean("computing_s"),
        capacity_per_s=highest.interval(risk) if highest else None,
        generator_delay_ms=1e3 * mean("delay_s"),
        generator_cpus=mean("generator_cpus"),
        failed_share=mean("failed_share"),
        confirmed=_confirmed_rate(evidence.run.load_tests.get(samples[0].trial.variant)),
    )


def _confirmed_rate(test: LoadTest | None) -> ConfirmedRate | None:
    if not test or not (passed := test.passed) or not test.confirmed_per_s:
        return None
    return ConfirmedRate(
        rate_per_s=test.confirmed_per_s,
        p99_ms=passed.p99_ms,
        requests=passed.requests,
        through=test.through,
        p50_ms=passed.p50_ms,
        tested_per_s=passed.rate_per_s,
        generator_delay_ms=passed.generator_delay_ms,
        unservable=test.unservable,
    )


def _resource_use(
    variant: Planned, evidence: Evidence, peak_rss_mib: float, risk: float
) -> ResourceUse:
    samples, run = evidence.representative(variant.name), evidence.run
    gpus = summarise_gpus(variant, evidence.samples[variant.name])
    roofline = roofline_of(variant, evidence)
    return ResourceUse(
        cpu_use=fmean(sample.trial.cpu_use for sample in samples),
        peak_rss_mib=peak_rss_mib,
        steady_rss_mib=fmean(sample.total_mib("steady_rss_mib") for sample in samples) or None,
        peak_gpu_mib=max(filter(None, (gpu.peak_mib for gpu in gpus)), default=None),
        gpus=gpus,
        instances=tuple(_instance(variant, samples, n, run) for n in range(len(variant.instances))),
        items_per_cpu_s=_items_per_cpu_s(samples, risk),
        roofline=None if isinstance(roofline, str) else roofline,
        no_roofline=roofline if isinstance(roofline, str) else None,
    )


def _items_per_cpu_s(samples: list[Sample], risk: float) -> Interval | None:
    """Items for each second of CPU time; `None` if a trial used too little of it to count."""
    cpu_s = [one.item_s * one.trial.cpus_in_step * len(one.step_s) for one in samples]
    return mean_of(cpu_s).inverse().interval(risk) if all(cpu_s) else None


def _training(variant: Planned, evidence: Evidence) -> Training:
    samples = evidence.representative(variant.name)
    return Training(
        global_batch=global_batch(variant, samples, evidence.run),
        ranks=summarise_ranks(variant, samples),
        scaling_efficiency=scaling_efficiency(variant, evidence),
        scaling_references=tuple(one.name for one in scaling_references(variant, evidence)),
        input=summarise_input(variant, samples, pace_change(samples)),
    )


def _comparison(own: Standing, evidence: Evidence, decision: Decision) -> Comparison:
    settle_s = seconds_to_settle(evidence, own)
    bound = decision.could_beat_winner_by(own.name)
    confirmed = _confirmed(own, evidence, decision)
    return Comparison(
        own.speedup, own.verdict, settle_s, own.gain, bound, own.meets_limits, confirmed
    )


def _confirmed(own: Standing, evidence: Evidence, decision: Decision) -> bool | None:
    if decision.winners[own.baseline] != own.name or evidence.run.header.check:
        return None
    if unheld_reason(evidence.run, own.name):
        return False
    deciding = deciding_variants(evidence, decision, own.baseline)
    if not all(is_confirmed(evidence, name) for name in deciding):
        return False if evidence.run.confirms else None
    family = decision.family(own.baseline)
    return (
        True
        if own.name in evidence.run.load_tests
        or any(is_confirmed(evidence, standing.name) for standing in family)
        else None
    )


def _verification(variant: Planned, evidence: Evidence, standing: Standing) -> Verification:
    trials = [sample.trial for sample in evidence.samples[variant.name]]
    idle = standing.graph.no_effect if standing.graph else ()
    return Verification(
        faults=standing.faults,
        output=check_output(evidence, variant.name),
        quality=quality_of(evidence.run, variant.name),
        quality_shortfall=standing.quality_shortfall,
        quantised=variant.quantised,
        no_effect=tuple(dict.fromkeys([*without_effect(variant, trials[-1]), *idle])),
        graph=standing.graph,
        note=trials[0].note,
        effect=trials[-1].instances[0].effect,
        placement=judge_placement(variant, trials, evidence.run.header),
    )


def _wait_s(sample: Sample) -> float:
    """The wait for input in each step, in the instance that waits most."""
    start = sample.trial.steady_from
    return max(sum(s.waited_s[start:]) / sum(s.steps[start:]) for s in sample.trial.instances)


def _instance(variant: Planned, samples: list[Sample], index: int, run: Run) -> InstanceSummary:
    step_s = fmean(sample.step_s[index] for sample in samples)
    trials = [sample.trial for sample in samples]
    return InstanceSummary(
        step_ms=1e3 * step_s,
        items_per_s=samples[0].items / step_s,
        peak_rss_mib=fmean(trial.instances[index].peak_rss_mib for trial in trials),
        placement=judge_placement(variant, trials, run.header, only=index),
    )
