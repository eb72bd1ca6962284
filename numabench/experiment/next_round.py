"""What `numabench run` measures next: the open verdicts, a long trial, and the winner once more."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from numabench.analysis.evidence import Evidence
from numabench.analysis.ranking.decision import decide
from numabench.analysis.ranking.stopping import deciding_variants, variants_to_stop
from numabench.experiment.clock import Clock
from numabench.experiment.long_rounds import long_reserve_s, long_round
from numabench.experiment.trial_length import (
    FEWEST_ROUNDS,
    MOST_ROUNDS,
    Cost,
    cost_of,
    schedule_of,
    trial_seconds,
)
from numabench.plan.records import Planned
from numabench.runner.group import RoundPlan
from numabench.store.folder import Writer
from numabench.store.records import Stopped
from numabench.store.run import Run

_CONFIRMING_ROUNDS = 4
_CONFIRMING_SHARE = 0.2
_LEAST_KEPT_SHARE = 1 / 3
"""What remains of the time for closing rounds, if a run would otherwise have too few rounds."""
_USUAL_STRETCH = 1.2
_SUSTAINED_S = 10
_SHORTEST_SUSTAINED_S = 0.5


@dataclass(frozen=True)
class Question:
    """What the rounds are to settle: by default, which variant wins."""

    to_stop: Callable[[Evidence], list[str]] = variants_to_stop
    deciding: Callable[[Evidence], list[str]] = deciding_variants
    """The variants that still need a long trial beside their baseline before there is an answer."""
    closing_share: float = 1
    """The most that long and confirming rounds get of the time that is left at the start."""


def rounds_of_a_run(
    writer: Writer, evidence: Evidence, clock: Clock, question: Question | None = None
) -> Iterator[RoundPlan]:
    """Each round is measured, and `evidence` updated, before the next is asked for."""
    question = question or Question()
    yield from _open_rounds(writer, evidence, clock, question)
    while round_plan := next_long_round(evidence, clock, question):
        yield round_plan
    yield from confirming_rounds(evidence, clock)


def _open_rounds(
    writer: Writer, evidence: Evidence, clock: Clock, question: Question
) -> Iterator[RoundPlan]:
    """Plan rounds until every variant is to stop, or the rounds or the budget end."""
    run, most_kept_s = writer.run, question.closing_share * clock.left_s
    while not run.halted and run.rounds < most_rounds(run):
        stalling = [n for n in question.deciding(evidence) if _has_stalled(evidence, n)]
        if round_plan := long_round(evidence, stalling, clock):
            yield round_plan  # More short trials would only meet the stall or miss it by chance.
            continue
        going, finished = still_open(evidence), question.to_stop(evidence)
        variants = [variant for variant in going if variant.name not in finished]
        kept_s = min(closing_reserve_s(evidence, question), most_kept_s)
        round_plan = main_round(evidence, variants or going, clock, kept_s)
        if round_plan is None and run.rounds < FEWEST_ROUNDS:  # Two give no useful interval.
            round_plan = main_round(evidence, variants or going, clock, _LEAST_KEPT_SHARE * kept_s)
        if round_plan is None:
            return  # The budget has ended, so nothing stops early, which would widen its interval.
        if finished:
            writer.append(Stopped(tuple(finished)))
        if not variants or (evidence.contradictions and all(v.is_baseline for v in variants)):
            return
        yield round_plan


def _has_stalled(evidence: Evidence, name: str) -> bool:
    pairs = evidence.pairs.get(name, ())
    return name not in evidence.contradictions and any(
        pair.own.stalled or pair.baseline.stalled for pair in pairs
    )


def next_long_round(evidence: Evidence, clock: Clock, question: Question) -> RoundPlan | None:
    if evidence.run.halted or sum(group.long for group in evidence.groups) >= MOST_ROUNDS:
        return None
    kept_s = _confirmation_reserve_s(evidence)
    return long_round(evidence, question.deciding(evidence), clock, kept_s)


def closing_rounds(evidence: Evidence, clock: Clock) -> Iterator[RoundPlan]:
    """What can be planned without seeing a result: one long round, or else the confirming ones."""
    if round_plan := next_long_round(evidence, clock, Question()):
        yield round_plan
    else:
        yield from confirming_rounds(evidence, clock)


def closing_reserve_s(evidence: Evidence, question: Question) -> float:
    """The part of the budget that is kept for the long round and the confirming ones."""
    long_s = long_reserve_s(evidence, question.deciding(evidence))
    return long_s + _confirmation_reserve_s(evidence)


def most_rounds(run: Run) -> int:
    return run.measure.rounds or 2 * MOST_ROUNDS * (1 + run.extensions)


def main_round(
    evidence: Evidence, variants: list[Planned], clock: Clock, kept_s: float
) -> RoundPlan | None:
    """The next round of these variants, if the budget less `kept_s` has room for one."""
    run, trials = evidence.run, len(variants)
    trial_s = trial_seconds(evidence, trials, clock.left_s - kept_s) if variants else None
    if trial_s is None:
        return None

    def once_started(start_s: float) -> float:
        cost = Cost(start_s, _USUAL_STRETCH)
        return trial_seconds(evidence, trials, clock.left_s - kept_s, cost) or 0

    length = clock.length(trial_s)
    if not evidence.groups and not run.measure.rounds:
        length = replace(length, once_started=once_started)
    return RoundPlan(
        run.next_round, variants, schedule_of(run.header), length, clock.timeouts(trials)
    )


def _confirmation_reserve_s(evidence: Evidence) -> float:
    run = evidence.run
    if _confirmed_rounds(evidence) >= _CONFIRMING_ROUNDS or not to_confirm(evidence):
        return 0
    return _CONFIRMING_SHARE * run.measure.budget_s


def _confirmed_rounds(evidence: Evidence) -> int:
    """`--more` may have brought up another winner, which earlier rounds did not confirm."""
    groups = [group for group in evidence.run.groups if group.confirming]
    trials = Counter(trial.variant for group in groups for trial in group.trials)
    return min((trials[variant.name] for variant in to_confirm(evidence)), default=0)


def still_open(evidence: Evidence) -> list[Planned]:
    run = evidence.run
    return [
        variant
        for variant in run.header.variants
        if run.is_ok(variant.name) and run.is_ok(variant.baseline)
        if variant.name not in run.stopped and variant.name not in evidence.contradictions
    ]


def to_confirm(evidence: Evidence) -> list[Planned]:
    """The winners and their baselines, where short turns might have hidden something."""
    run, topology = evidence.run, evidence.run.header.host.topology
    wanted = run.measure.confirm
    if wanted is None:
        wanted = len(topology.allowed_nodes) > 1 or bool(topology.gpus)
    if not wanted or run.header.check or schedule_of(run.header) == "exclusive":
        return []
    best = decide(evidence).winners.items()
    pairs = [
        (baseline, winner)
        for baseline, winner in best
        if winner not in (baseline, None) and run.is_ok(baseline)
    ]
    return [run.variants[name] for pair in pairs for name in pair if name]


def confirming_rounds(evidence: Evidence, clock: Clock) -> Iterator[RoundPlan]:
    run, measure = evidence.run, evidence.run.measure
    for number in range(_confirmed_rounds(evidence), _CONFIRMING_ROUNDS):
        variants = to_confirm(evidence)
        cost = cost_of([group for group in run.groups if group.confirming] or evidence.groups)
        if not variants or not cost:
            return
        if measure.rounds and measure.min_time:
            trial_s = measure.min_time
        else:
            trials_left = len(variants) * (_CONFIRMING_ROUNDS - number)
            share_s = _CONFIRMING_SHARE * measure.budget_s / len(variants) / _CONFIRMING_ROUNDS
            trial_s = min(_SUSTAINED_S, share_s, cost.affords(clock.left_s / trials_left))
            trial_s = max(trial_s, measure.min_time or _SHORTEST_SUSTAINED_S)
        if measure.budget and len(variants) * cost.of(trial_s) > clock.left_s:
            return
        length, timeouts = clock.length(trial_s), clock.timeouts(1)
        yield RoundPlan(run.next_round, variants, "exclusive", length, timeouts, True)
