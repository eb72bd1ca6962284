"""What `numabench run` measures next: the open verdicts, and then the winner once more."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace

from numabench.analysis.evidence import Evidence
from numabench.analysis.ranking.decision import decide
from numabench.analysis.ranking.stopping import variants_to_stop
from numabench.experiment.clock import Clock
from numabench.experiment.trial_length import MOST_ROUNDS, Cost, cost_of, trial_seconds
from numabench.plan.records import Planned
from numabench.runner.group import RoundPlan
from numabench.store.folder import Writer
from numabench.store.records import Stopped
from numabench.store.run import Run

_CONFIRMING_ROUNDS = 4
_CONFIRMING_SHARE = 0.2
_USUAL_STRETCH = 1.2
_SUSTAINED_S = 10
_SHORTEST_SUSTAINED_S = 0.5


ToStop = Callable[[Evidence], list[str]]


def rounds_of_a_run(
    writer: Writer, evidence: Evidence, clock: Clock, to_stop: ToStop = variants_to_stop
) -> Iterator[RoundPlan]:
    """Each request is measured, and `evidence` updated, before the next is asked for."""
    yield from open_rounds(writer, evidence, clock, to_stop)
    yield from confirming_rounds(evidence, clock)


def open_rounds(
    writer: Writer, evidence: Evidence, clock: Clock, to_stop: ToStop
) -> Iterator[RoundPlan]:
    """Plan rounds until `to_stop` has named every variant, or the rounds or the budget end."""
    run = writer.run
    while not run.halted and run.rounds < most_rounds(run):
        going, finished = still_open(evidence), to_stop(evidence)
        variants = [variant for variant in going if variant.name not in finished]
        kept_s = confirmation_reserve_s(evidence)
        round_plan = main_round(evidence, variants or going, clock, kept_s)
        if round_plan is None:
            return  # The budget has ended, so nothing stops early, which would widen its interval.
        if finished:
            writer.append(Stopped(tuple(finished)))
        if not variants:
            return
        yield round_plan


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
        run.rounds + 1, variants, schedule_of(evidence), length, clock.timeouts(trials)
    )


def confirmation_reserve_s(evidence: Evidence) -> float:
    """The part of the budget that is kept for measuring the winner under sustained load."""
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
        if variant.name not in run.stopped
    ]


def schedule_of(evidence: Evidence) -> str:
    header = evidence.run.header
    commands = any(variant.settings.command for variant in header.variants)
    return header.measure.schedule or ("exclusive" if commands else "interleaved")


def to_confirm(evidence: Evidence) -> list[Planned]:
    """The winners and their baselines, where short turns might have hidden something."""
    run, topology = evidence.run, evidence.run.header.host.topology
    wanted = run.measure.confirm
    if wanted is None:
        wanted = len(topology.allowed_nodes) > 1 or bool(topology.gpus)
    if not wanted or schedule_of(evidence) == "exclusive":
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
        yield RoundPlan(run.rounds + number + 1, variants, "exclusive", length, timeouts, True)
