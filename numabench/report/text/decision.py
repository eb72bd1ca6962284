"""A run's decision in words: what to use, what that costs, and how much could be lost by it."""

import math
import shlex
from collections.abc import Iterator

from numabench.analysis.stats.intervals import Interval
from numabench.analysis.summary.fields import Summary, VariantSummary
from numabench.errors import counted
from numabench.report.text import quality, training, words
from numabench.report.text.names import listed
from numabench.scenario.values.kinds import duration
from numabench.store.folder import SCENARIO_FILE, SEARCH_FOLDER
from numabench.store.job_files import MANIFEST_FILE, Manifest, read_note
from numabench.store.run import Run

MORE_ADVICE = "For a surer answer, measure for longer:"
_LEAST_MORE_S = 30
_STARTING_S = 10
"""About how long a resumed run spends on imports and on its report."""
_MOST_BUDGETS = 3
"""The most time to advise, in multiples of the run so far, since the estimate is rough."""
_SET_BY_SERVER = 0.2
"""A confirmed rate below this share of the model's own capacity is more than headroom explains."""


def conclusions(summary: Summary) -> Iterator[tuple[str, VariantSummary | None]]:
    """For each baseline, the sentences that the user came for, and the winner that they name."""
    by_name = {variant.name: variant for variant in summary.variants}
    if not summary.winners:
        yield "Nothing was measured, so there is no winner.", None
    for baseline, name in summary.winners.items():
        family = [variant for variant in summary.measured if variant.baseline == baseline]
        title = "the baseline" if baseline == "baseline" else baseline
        if name is None:
            yield _no_winner(by_name[baseline], title, summary), None
        elif len(family) == 1:
            alone = f"Only {title} was measured, so there is nothing to compare it with."
            if len({one.settings.model for one in summary.measured}) > 1 and not summary.quality:
                alone += " To rank one model against another, add a 'quality' section."
            parts = [alone, _service(family[0], summary), training.cost_of_input(family[0])]
            if family[0].confirmed is False:
                parts.append(lack_of_confirmation(family[0], summary))
            yield " ".join(filter(None, parts)), family[0]
        else:
            winner = by_name[name]
            choice = _choice(winner, by_name[baseline], title, summary)
            job = training.changes_to_the_job(winner, by_name[baseline])
            regret = "" if winner.confirmed is False else _regret(winner, family)
            doubt = lack_of_confirmation(winner, summary)
            passed_over = quality.passed_over(winner, summary)
            parts = [choice, job, passed_over, regret, _service(winner, summary), doubt]
            yield " ".join(filter(None, parts)), winner


def _no_winner(baseline: VariantSummary, title: str, summary: Summary) -> str:
    for notice in summary.warnings:
        if notice.code == "limits-unmet" and notice.variant in (None, baseline.name):
            return f"There is no winner: {notice.message}."
    why = baseline.faults[0].label if baseline.faults else "not shown to meet the limits"
    return f"There is no winner: {title} cannot win ({why}), and no variant is shown to replace it."


def _choice(winner: VariantSummary, baseline: VariantSummary, title: str, summary: Summary) -> str:
    scope = "" if summary.goal.optimize == "throughput" else f" at {summary.goal.optimize}"
    scope += " within the limits" if summary.goal.stated_limits else ""
    if winner.name == winner.baseline:
        return f"Keep {title}{_why_it_stays(winner, summary, scope)}."
    if baseline.requests and baseline.faults:
        why = f"since {title} cannot win ({baseline.faults[0].label})"
        clauses = filter(None, [winner.name, quality.keeping(winner, summary), why])
        return f"Use {', '.join(clauses)}{_other_answers(winner, summary)}."
    gain = winner.gain or Interval(1)
    sentence = f"Use {winner.name}: {words.times(gain)}{scope}"
    if winner.baseline != "baseline":
        sentence += f" over {title}"
    if keeping := quality.keeping(winner, summary):
        sentence += f", {keeping}"
    if gain.value < 1 and summary.goal.stated_limits:
        sentence += f", which {title} is not shown to meet"
    for confirmation in summary.confirmations:
        if confirmation.variant == winner.name and confirmation.agrees is False:
            sentence += ", alone under sustained load"
        elif confirmation.variant == winner.name and winner.confirmed:
            sentence += "; confirmed alone under sustained load"
            if summary.goal.optimize == "throughput" and not winner.requests:
                sentence += f", at {words.ratio(confirmation.speedup)}"
    return f"{sentence}{_other_answers(winner, summary)}."


def _other_answers(winner: VariantSummary, summary: Summary) -> str:
    """A clause on the winner's answer if that differs, and on faster variants that are wrong."""
    clause, gain = "", winner.gain.value if winner.gain else 1
    if winner.output.differs and not winner.quality:
        clause += f"; its answer differs from the baseline's ({winner.output.reason})"
    family = [one for one in summary.measured if one.baseline == winner.baseline and one.gain]
    faster = [one for one in family if one.gain and one.gain.value > gain]
    if wrong := [one.name for one in faster if one.output.check == "failed"]:
        clause += f"; {listed(wrong)} measured faster, with a wrong answer"
    return clause


def lack_of_confirmation(winner: VariantSummary, summary: Summary) -> str:
    """A sentence for a winner that has not held under sustained load. It is empty for any other."""
    for notice in summary.warnings:
        if (notice.code, notice.variant) == ("unconfirmed", winner.name):
            return f"{notice.message[0].upper()}{notice.message[1:]}."
    if winner.confirmed or summary.confirms:
        return ""
    return "Confirmation under sustained load was not asked for ('measure.confirm')."


def _why_it_stays(baseline: VariantSummary, summary: Summary, scope: str) -> str:
    """The clause on why the baseline stays, even if a variant looks better in the table."""
    rivals = [one for one in summary.measured if one.baseline == baseline.name and not one.same_as]
    best = max(rivals, key=lambda rival: rival.gain.value if rival.gain else 0)
    if best.quality_shortfall and not best.faults:  # The next sentence says why.
        return ""
    gain = best.gain
    if gain is None or gain.value <= 1 + summary.threshold or words.verdict(best) == "no effect":
        return f": no variant is shown to beat it{scope}"
    if best.faults:
        return f": {best.name} measured {gain.value:.2f}×, but cannot win ({best.faults[0].label})"
    if best.meets_limits is not True:
        return f": {best.name} measured {gain.value:.2f}×, but is not shown to meet the limits"
    if gain.low is None:
        rounds = counted(best.rounds, "round")
        return (
            f" for now: {best.name} measured {gain.value:.2f}×, but {rounds} cannot rule out chance"
        )
    return f" for now: {best.name} measured {words.times(gain)}, which may still be chance"


def _service(winner: VariantSummary, summary: Summary) -> str:
    """What the winner does for its requests, if it has any."""
    requests = winner.requests
    if requests and requests.confirmed:
        return confirmed_rate(winner, summary) + _cost_of_server(winner)
    if requests and requests.capacity_per_s:
        whose = "the baseline" if winner.name == winner.baseline else "it"
        return (
            f"A replay of its steps, which only ranks, gives {whose} "
            f"{words.figure(requests.capacity_per_s)} requests a second with {_limits(summary)}."
        )
    if requests and (p99 := winner.intervals.get("p99_ms")):
        return f"At {winner.settings.rate} requests a second, its p99 is {words.figure(p99)} ms."
    return ""


def _cost_of_server(winner: VariantSummary) -> str:
    """A further sentence if the server, and not the model that was ranked, has set the rate."""
    assert winner.requests
    held, capacity = winner.requests.confirmed, winner.requests.capacity_per_s
    if not held or not capacity or winner.settings.server:  # Its ranking had the server in it.
        return ""
    if held.through != "server" or held.rate_per_s > _SET_BY_SERVER * capacity.value:
        return ""
    return (
        f" Its steps alone could serve {words.figure(capacity)} a second, so the server or its "
        "client sets that rate, and may hide any gain; to rank the variants behind it, add "
        "--set base.server=true."
    )


def confirmed_rate(variant: VariantSummary, summary: Summary) -> str:
    """The sentence on the rate that a variant has held, or one that says that it has none."""
    if not variant.requests or not (held := variant.requests.confirmed):
        return "No rate is confirmed for it, since it has not passed a load test."
    where = "through numabench's server with binary tensors"
    if variant.settings.command:
        where = "through its server"
    if held.through == "queue":
        why = held.unservable or "a step function cannot be served"
        where = f"behind a queue and without a server's overhead ({why})"
    # The sentence before this one may be about a rival, so "it" would not do.
    subject = "The baseline" if variant.name == variant.baseline else f"The variant {variant.name}"
    return (
        f"{subject} is confirmed at {words.rate(held.rate_per_s)} requests a second with "
        f"{_limits(summary)}, {where}: {held.requests} real requests at "
        f"{words.rate(held.tested_per_s)} a second had a p99 of {words.number(held.p99_ms)} ms."
    )


def _limits(summary: Summary) -> str:
    limits = summary.goal.latency_limits.items()
    return " and ".join(f"p{100 * share:.0f} within {1e3 * s:g} ms" for share, s in limits)


def _regret(winner: VariantSummary, family: list[VariantSummary]) -> str:
    """How much could be lost by using the winner."""
    rivals = [v for v in family if v is not winner and not v.faults and v.meets_limits is not False]
    if unbounded := [rival.name for rival in rivals if not words.has_useful_bound(rival)]:
        return f"Too little was measured to say how much better {listed(unbounded)} could be."
    closest = max(rivals, key=lambda rival: rival.could_beat_winner_by or 0, default=None)
    if closest is None:
        return ""
    others = "Nothing else measured"
    if any(variant.quality_shortfall for variant in family):
        others = "Nothing else that is shown to be good enough"
    if not closest.could_beat_winner_by or closest.could_beat_winner_by < 0:
        return f"{others} can be better."
    bound = words.percent_up(closest.could_beat_winner_by)
    return f"{others} can be more than {bound} better."


def cost_of_winning(winner: VariantSummary, summary: Summary) -> str | None:
    """A winner's latency and memory, beside those of the baseline that it would replace."""
    baseline = next(variant for variant in summary.variants if variant.name == winner.baseline)
    if winner is baseline:
        return None
    figures = {
        "a step takes {} ms": (winner.step_ms.mean, baseline.step_ms.mean),
        "memory peaks at {} MiB": (winner.peak_rss_mib, baseline.peak_rss_mib),
        "GPU memory at {} MiB": (winner.peak_gpu_mib, baseline.peak_gpu_mib),
    }
    parts = [
        f"{text.format(words.number(own))} (baseline {words.number(old or 0)})"
        for text, (own, old) in figures.items()
        if own
    ]
    return f"With {winner.name}, {' and '.join(parts)}."


def resume_command(run: Run) -> list[str]:
    """The command that continues a run from its own folder."""
    command = "tune" if (run.folder / SEARCH_FOLDER).is_dir() else "run"
    options = [word for name in run.header.only for word in ("--only", name)]
    scenario = [str(run.folder / SCENARIO_FILE)]
    if (run.folder / MANIFEST_FILE).exists():  # Each node plans from the scenario as it was typed.
        scenario = list(read_note(run.folder / MANIFEST_FILE, Manifest).arguments) or scenario
        options.append("--slurm")
    return ["numabench", command, *scenario, *options, "-o", str(run.folder), "--resume"]


def more_command(summary: Summary, run: Run) -> str | None:
    """The command that adds the time which the decision still needs, if it needs any."""
    if not summary.more_s or not summary.complete or run.header.check:
        return None
    return shlex.join([*resume_command(run), "--more", _advised_time(summary.more_s, run)])


def more_options(more_s: float | None, run: Run) -> str:
    """The options that add this much time, for a command that has to be repeated as it was."""
    more = _advised_time(more_s or run.elapsed_s, run)
    return shlex.join(["-o", str(run.folder), "--resume", "--more", more])


def _advised_time(more_s: float, run: Run) -> str:
    more_s = max(_LEAST_MORE_S, min(_STARTING_S + more_s, _MOST_BUDGETS * run.elapsed_s))
    return duration(_LEAST_MORE_S * math.ceil(more_s / _LEAST_MORE_S))
