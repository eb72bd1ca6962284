"""Figures and conclusions in words, the same in the terminal and on the page."""

import math
from collections.abc import Iterator
from dataclasses import replace

from numabench.analysis.evidence import QUANTILES
from numabench.analysis.ranking.limits import shortfall
from numabench.analysis.stats.intervals import steps_needed
from numabench.analysis.summary.fields import Summary, VariantSummary
from numabench.errors import counted
from numabench.plan.records import Notice
from numabench.report.text import quality, training
from numabench.report.text.coverage import coverage_remarks
from numabench.report.text.figures import UNKNOWN as UNKNOWN
from numabench.report.text.figures import figure as figure
from numabench.report.text.figures import number as number
from numabench.report.text.figures import ratio as ratio
from numabench.report.text.figures import times as times
from numabench.report.text.names import listed, plain

_MOST_EXPLAINED = 4
_WIDEST_USEFUL_BOUND = 1
_IN_CONCLUSION = ("limits-unmet", "bisection", "unconfirmed")


def seconds(value: float) -> str:
    """A measured length of time."""
    if value < 0.9995:
        return f"{1e3 * value:.0f} ms"
    if value < 600:
        return f"{value:.1f} s" if value < 100 else f"{value:.0f} s"
    return f"{value / 60:.0f} min" if value < 6000 else f"{value / 3600:.1f} h"


def rate(per_s: float) -> str:
    """A confirmed rate, rounded down so that it still holds."""
    return f"{math.floor(per_s)}" if per_s >= 10 else f"{math.floor(100 * per_s) / 100:g}"


def verdict(variant: VariantSummary) -> str:
    if variant.faults:
        return variant.faults[0].label
    return "no effect" if _inert(variant) else variant.verdict or ""


def label(variant: VariantSummary, threshold: float) -> str:
    """The verdict, or where that is unclear, what is known all the same."""
    if variant.quality_shortfall and not variant.faults:
        if not variant.quality:
            return "unscored"
        return "loses quality" if variant.quality.meets_limit is False else "quality unclear"
    found = verdict(variant)
    if found != "unclear":
        return found
    if variant.gain and variant.gain.high and variant.gain.high <= 1 + threshold:
        return "no gain"
    ruled_out = variant.could_beat_winner_by is not None and variant.could_beat_winner_by <= 0
    return "ruled out" if ruled_out else found


def has_useful_bound(rival: VariantSummary) -> bool:
    """Whether the most by which it could beat the winner is small enough to be worth saying."""
    bound = rival.could_beat_winner_by
    return bound is not None and bound < _WIDEST_USEFUL_BOUND


def percent_up(share: float) -> str:
    """A bound as a percentage, rounded so that it still holds."""
    return f"{math.ceil(round(1000 * share, 6)) / 10:g}%"


def small_percent(share: float) -> str:
    return f"{100 * share:.2g}%" if share >= 1e-5 else "under 0.001%"


def _inert(variant: VariantSummary) -> bool:
    return variant.graph is not None and variant.graph.inert


def output(variant: VariantSummary) -> str:
    check = variant.output
    if check.differs:
        return "differs"
    return check.check if not check.error else f"{check.check} ({check.error:.0e})"


def graph_lines(summary: Summary) -> Iterator[str]:
    """What the settings did to each graph, if anything."""
    for variant in summary.measured:
        if variant.graph and variant.graph.change:
            yield f"{variant.name}: {variant.graph.change}"
    yield from idle_lines(summary)


def idle_lines(summary: Summary) -> Iterator[str]:
    idle = []
    for variant in summary.measured:
        if variant.graph and variant.graph.no_effect:
            keys = "" if _inert(variant) else f"{' and '.join(variant.graph.no_effect)} in "
            idle.append(keys + variant.name)
    if idle:
        yield f"No effect on the graph that ran: {'; '.join(idle)}"


def costs(variant: VariantSummary, summary: Summary) -> str:
    """A variant's throughput, latency, memory and start-up time, beside the baseline's."""
    baseline = next(v for v in summary.variants if v.name == variant.baseline)
    has_fixed_rate = variant.settings.rate not in (None, "max")
    figures = {
        f"{variant.unit}/s": (variant.items_per_s, baseline.items_per_s),
        "ms at p99": (variant.latency_ms.p99 if has_fixed_rate else None, baseline.latency_ms.p99),
        "ms a step": (variant.step_ms.mean, baseline.step_ms.mean),
        "MiB at the peak": (variant.peak_rss_mib, baseline.peak_rss_mib),
        "MiB on the GPU": (variant.peak_gpu_mib, baseline.peak_gpu_mib),
        "s to start": (variant.startup_s, baseline.startup_s),
    }
    return " · ".join(
        f"{number(own)} {unit}" + (f" (baseline {number(old)})" if old and variant.verdict else "")
        for unit, (own, old) in figures.items()
        if own
    )


def unfinished(summary: Summary) -> str:
    return f"The run did not finish; these are the results of {counted(summary.rounds, 'round')}."


def reach(steps: int, who: str) -> str:
    return (
        f"{who} ran at least {steps:,} steps in one trial; "
        "anything rarer than that, such as a checkpoint, may have been missed."
    )


def _reach_remarks(summary: Summary) -> Iterator[str]:
    deciding = {*summary.winners, *summary.winners.values()}
    if lengths := [v.longest_trial_steps for v in summary.measured if v.name in deciding]:
        has_won = len(lengths) > len(summary.winners)
        yield reach(min(lengths), "The winner and the baseline each" if has_won else "The baseline")


def remarks(summary: Summary) -> Iterator[str]:
    """The notes that go under the table."""
    if not summary.complete:
        yield unfinished(summary)
    for variant in summary.measured:
        if variant.same_as and not _inert(variant):
            yield (
                f"{variant.name} ran with the same settings and graph as {variant.same_as}, so it "
                "was measured only once."
            )
    for key in summary.goal.percentiles:
        sound = [variant for variant in summary.measured if not variant.faults]
        if few := [v for v in sound if getattr(v.latency_ms, key) is None]:
            needed = f"{steps_needed(QUANTILES[key])} {'requests' if few[0].requests else 'steps'}"
            names = listed([variant.name for variant in few])
            yield f"There is no {key} for {names}, since that takes at least {needed}."
    yield from _request_remarks(summary)
    yield from _limit_remarks(summary)
    yield from quality.remarks(summary)
    for variant in summary.measured:
        if variant.batch_limit:
            yield f"{variant.name} has a batch of {variant.settings.batch}: {variant.batch_limit}."
    if any(variant.unit == "steps" for variant in summary.measured):
        yield "Throughput counts steps; to count items, set 'batch' to the number in a step."
    yield from training.remarks(summary)
    if cached := [variant for variant in summary.measured if variant.first_epoch_ms]:
        steps = "; ".join(f"{number(one.first_epoch_ms)} ms for {one.name}" for one in cached)
        yield f"The first epoch fills a cache(), and is left out. In it, a step takes {steps}."
    yield from _output_remarks(summary)
    yield from _reach_remarks(summary)
    notes = {
        f"{v.settings.model or 'The command'} was {v.note}." for v in summary.measured if v.note
    }
    yield from sorted(notes)


def _limit_remarks(summary: Summary) -> Iterator[str]:
    """Why variants miss the limits. Without a winner, the conclusion says that instead."""
    sound = [one for one in summary.measured if not one.faults and summary.winners[one.baseline]]
    missing = [variant for variant in sound if variant.meets_limits is not True]
    missing = [variant for variant in missing if not variant.quality_shortfall]
    for variant in missing[:_MOST_EXPLAINED]:
        limits = summary.goal.limits_to_meet(variant.settings)
        yield f"{variant.name} cannot win, since {shortfall(variant.intervals, limits)}."
    if rest := [variant.name for variant in missing[_MOST_EXPLAINED:]]:
        yield f"Nor can {listed(rest)}, for the same kind of reason."


def legend(summary: Summary) -> str:
    """What the words in the table mean, as far as they occur and do not explain themselves."""
    threshold = f"{100 * summary.threshold:g}%"
    meanings = {
        "same": f"within {threshold} of the baseline",
        "unclear": "that it may be faster or slower",
        "no gain": f"at most {threshold} faster, and perhaps slower",
        "ruled out": "that it cannot beat the winner",
        "no effect": "that its settings left the graph as it was",
        "quality unclear": "that the rows are too few to show that it keeps enough",
        "unscored": "that nothing shows its quality",
    }
    labels = {label(variant, summary.threshold) for variant in summary.measured}
    if not any(variant.verdict for variant in summary.measured):
        return ""
    parts = [f"“{word}” means {text}" for word, text in meanings.items() if word in labels]
    verdicts = f" {'; '.join(parts)}." if parts else ""
    return f"A speed-up is throughput over the baseline's, with its 95% interval.{verdicts}"


def _request_remarks(summary: Summary) -> Iterator[str]:
    rates = {variant.settings.rate for variant in summary.measured} - {None}
    if "max" in rates:
        yield (
            "With 'rate: max', the speed-up is the ratio of capacities. A capacity comes from a "
            "replay and only ranks the variants. The p99 is that of requests at about that rate."
        )
    if rates - {"max"}:
        yield (
            "At a fixed rate, p50 and p99 are the latency of requests, waiting included. The "
            "speed-up is that of the steps alone."
        )


def _output_remarks(summary: Summary) -> Iterator[str]:
    variants = [variant for variant in summary.measured if variant.name != variant.baseline]
    if errors := [v.output.error or 0 for v in variants if v.output.check == "passed"]:
        passed = [variant.name for variant in variants if variant.output.check == "passed"]
        which = "every variant" if len(passed) == len(variants) > 1 else listed(passed)
        flips = max(v.output.flips for v in variants if v.output.check == "passed")
        ties = f", and near ties flipped up to {counted(flips, 'label')}" if flips else ""
        own = sorted({v.baseline for v in variants if v.name in passed})
        whose = (
            "the baseline's" if own == ["baseline"] else f"that of its own baseline, {listed(own)}"
        )
        if max(errors) or flips:
            yield (
                f"The output of {which} matches {whose}: the largest error is "
                f"{small_percent(max(errors))} of how much the output varies with the input{ties}."
            )
        else:
            yield f"The output of {which} is exactly {whose}."
        yield from coverage_remarks([v for v in variants if v.output.check == "passed"])
    unchecked: dict[tuple[bool, str | None], list[str]] = {}
    for variant in variants:
        is_judged = variant.quality or variant.quality_shortfall
        if (check := variant.output).check == "unchecked" and not (check.differs and is_judged):
            unchecked.setdefault((check.differs, check.reason), []).append(variant.name)
    for (differs, reason), names in unchecked.items():
        which = "the variants" if len(names) == len(variants) > 1 else listed(names)
        how = "differs from" if differs else "could not be compared with"
        yield f"The output of {which} {how} the baseline's: {reason}."


def warning_lines(warnings: tuple[Notice, ...]) -> Iterator[str]:
    """A line for each warning. One that several variants share is given once."""
    variants: dict[Notice, list[str]] = {}
    for notice in warnings:
        variants.setdefault(replace(notice, variant=None), []).extend(
            filter(None, [notice.variant])
        )
    for notice, names in variants.items():
        yield f"{listed(names)}: {notice.message}" if names else notice.message


def warnings_beside_conclusion(summary: Summary) -> tuple[Notice, ...]:
    """The warnings, without those that the conclusion already states."""
    return tuple(one for one in summary.warnings if one.code not in _IN_CONCLUSION)


def not_measured(summary: Summary) -> Iterator[tuple[str, list[str], str]]:
    """The status, the variants and the reason, for each different reason."""
    names: dict[tuple[str, str], list[str]] = {}
    for variant in summary.variants:
        is_its_baseline = variant.same_as == variant.baseline != "baseline"
        if variant.status != "ok" and not is_its_baseline:
            names.setdefault((variant.status, variant.reason or ""), []).append(variant.name)
    for (status, reason), alike in sorted(names.items(), key=lambda item: item[0][0] == "failed"):
        yield status, alike, plain(reason)
