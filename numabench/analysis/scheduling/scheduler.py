"""From the open comparisons and the time that is left, to the next round or the end.

docs/method.md, under "Spending the budget", says the same in words.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass
from statistics import fmean

from numabench.analysis.checks.trust import is_confirmed
from numabench.analysis.confirmation import ASSURED_SHARE
from numabench.analysis.evidence import Evidence
from numabench.analysis.scheduling.agenda import Agenda
from numabench.analysis.scheduling.costs import round_cost, spent_on_s
from numabench.analysis.stats.intervals import FEWEST_ROUNDS, FIRST_LOOK
from numabench.store.records import Stage, Stopped
from numabench.store.run import Run

_ROUNDS_WANTED = 8
"""The rounds to aim for. With fewer, Student's t makes intervals needlessly wide."""
_MOST_ROUNDS = 200
"""The most rounds to plan. More would narrow nothing, so a long budget gets longer trials."""
_SHORTEST_S, _USUAL_S = 0.2, 1.0
"""A trial's least length, for a handful of turns, and its usual one, for a few dozen."""
_FIRST_TRIAL_S = 2.0
"""A trial's length before any cost is known: enough for TensorFlow, and soon over without it."""
_AMPLE = 3
"""A trial that is measured for this many times its start-up wastes only a quarter of its time."""
_OPENING_SHARE = 2 / 3
"""The most of the time that the rounds which give every variant an interval may take."""
_SUSTAINED_S = 3
"""A confirming trial lasts at least this long, since buffers and power limits go by time."""
_MOST_CONFIRMING_SHARE = 1 / 3
"""The share of the budget that one confirming round may take."""
_WITH_A_REPEAT = 1.5
"""A confirming round leaves half as much again, for a repeat or for the next best variant."""


@dataclass(frozen=True)
class Round:
    names: tuple[str, ...]
    trial_s: float
    """How long to measure each trial. A confirming one goes on until it has had its steps."""
    confirming: bool = False
    most_s: float = math.inf
    """When a confirming trial ends, even if it has not had its steps."""
    stage: Stage | None = None


def schedule(
    strategy: Callable[[], Agenda],
    evidence: Evidence,
    left_s: Callable[[], float],
    record: Callable[[Stopped], None],
) -> Iterator[Round]:
    """Yield round after round. The caller measures each, and updates `evidence`, in between."""
    while not evidence.run.halted:
        agenda = strategy()
        if stopped := stopping_early(evidence, agenda, left_s()):
            record(stopped)
        elif found := next_round(evidence, agenda, left_s()):
            yield found
        else:
            return


def next_round(evidence: Evidence, agenda: Agenda, left_s: float) -> Round | None:
    """The round that is most worth its time, or `None` if none is open or none fits."""
    kinds = (racing_round, confirming_round)
    for kind in reversed(kinds) if agenda.confirm_first else kinds:
        if found := kind(evidence, agenda, left_s):
            return found
    return None


def stopping_early(evidence: Evidence, agenda: Agenda, left_s: float) -> Stopped | None:
    """The variants to record as stopped early, which widens their intervals."""
    # They count as stopped only if the race could have gone on.
    names = tuple(name for name in agenda.settled if name not in evidence.run.stopped)
    if not names or evidence.run.rounds >= most_rounds(evidence.run):
        return None
    available_s = left_s - reserve_s(evidence, agenda, left_s)
    return Stopped(names) if trial_seconds(evidence, agenda.racing or names, available_s) else None


def most_rounds(run: Run) -> int:
    return run.measure.rounds or 2 * _MOST_ROUNDS * (1 + run.extensions)


def racing_round(evidence: Evidence, agenda: Agenda, left_s: float) -> Round | None:
    """The next round in turns. If time is short, it has only the variants that can still win."""
    if evidence.run.rounds >= most_rounds(evidence.run) and not agenda.stage:
        return None
    available_s = left_s - reserve_s(evidence, agenda, left_s)
    choices = [(worth_their_cost(evidence, agenda), available_s), (agenda.racing, available_s)]
    if _rounds_of(evidence, agenda.racing) < FEWEST_ROUNDS:  # There is nothing to confirm yet.
        choices.append((agenda.racing, left_s))
    for names, wall_s in choices:
        # A variant that cannot get enough rounds for an interval gains nothing from one more.
        rounds = FEWEST_ROUNDS - _rounds_of(evidence, names) if names != agenda.racing else 1
        if names and trial_seconds(evidence, names, wall_s / max(rounds, 1)):
            trial_s = trial_seconds(evidence, names, min(wall_s, agenda.within_s), agenda.rounds)
            trial_s = _filling(evidence, agenda, names, trial_s or _shortest_s(evidence), wall_s)
            return Round(names, trial_s, stage=agenda.stage)
    return None


def _filling(
    evidence: Evidence, agenda: Agenda, names: Sequence[str], trial_s: float, available_s: float
) -> float:
    """The length of a trial, stretched to fill the time if no further round would fit."""
    if agenda.rounds or evidence.run.measure.rounds or not evidence.groups:
        return trial_s
    cost, next_s = round_cost(evidence, names), round_cost(evidence, agenda.racing).of(trial_s / 2)
    return (
        max(trial_s, cost.affords(available_s))
        if cost.of(trial_s) + next_s > available_s
        else trial_s
    )


def worth_their_cost(evidence: Evidence, agenda: Agenda) -> tuple[str, ...]:
    """The racing variants, and the `comparing` ones that have had no more time than those.

    So a loser that starts slowly sits out most rounds, and one that starts quickly does not.
    """
    variants = evidence.run.variants
    racing_s = [spent_on_s(evidence, name) for name in agenda.racing]
    fair_s = fmean(racing_s) if len(racing_s) > 1 else math.inf
    lacking = [n for n in agenda.comparing if _rounds_of(evidence, [n]) < FEWEST_ROUNDS]
    cheap = [name for name in agenda.comparing if spent_on_s(evidence, name) <= fair_s]
    joining = [*lacking, *(n for n in cheap if variants[n].baseline in (*agenda.racing, *cheap))]
    baselines = [variants[name].baseline for name in joining]
    return tuple(dict.fromkeys([*agenda.racing, *baselines, *joining]))


def trial_seconds(
    evidence: Evidence, names: Collection[str], available_s: float, rounds: int | None = None
) -> float | None:
    """How long to measure each of these, or `None` if no useful round fits into the time.

    The time is spread over `rounds`, or else over as many as good intervals need.
    """
    run, measure, shortest_s = evidence.run, evidence.run.measure, _shortest_s(evidence)
    rounds = rounds or (measure.rounds and max(measure.rounds - run.rounds, 1))
    if not any(evidence.samples.values()):
        usual_s = (measure.min_time or _USUAL_S) if rounds else _FIRST_TRIAL_S
        each_s = available_s / len(names) / (rounds or _ROUNDS_WANTED)
        return max(shortest_s, min(usual_s, each_s / 2))
    cost, done = round_cost(evidence, names), _rounds_of(evidence, names)
    opening, useful_s = FEWEST_ROUNDS - done, _least_useful_s(evidence)
    if cost.of(shortest_s if opening > 0 else useful_s) > available_s:
        return None
    if measure.rounds and measure.min_time:
        return measure.min_time
    start_s = cost.overhead_s / len(names)
    ample_s = max(_USUAL_S, _AMPLE * start_s, measure.budget_s / len(names) / _MOST_ROUNDS)
    spread_s = cost.affords(available_s / (rounds or max(_ROUNDS_WANTED - done, 1)))
    # Where starting costs more than measuring, a further round takes more than it adds.
    room_s = _OPENING_SHARE * available_s / opening if opening > 0 else available_s
    worthwhile_s = min(start_s / (_AMPLE if rounds else 1), cost.affords(room_s))
    least_s = min(useful_s, cost.affords(available_s))
    return max(least_s, min(ample_s, max(spread_s, worthwhile_s)))


def _shortest_s(evidence: Evidence) -> float:
    return evidence.run.measure.min_time or _SHORTEST_S


def _least_useful_s(evidence: Evidence) -> float:
    """The shortest useful trial. A much shorter one than the others would only add noise."""
    if evidence.run.measure.rounds or evidence.run.search.proposals:
        return _shortest_s(evidence)
    return max(_shortest_s(evidence), mean_trial_s(evidence) / 2)


def mean_trial_s(evidence: Evidence) -> float:
    return fmean(group.trial_s for group in evidence.groups if not group.confirming)


def _rounds_of(evidence: Evidence, names: Collection[str]) -> int:
    """The fewest rounds that any of these has raced in."""
    counts = (sum(not sample.confirming for sample in evidence.samples[name]) for name in names)
    return min(counts, default=FEWEST_ROUNDS)


def confirming_round(evidence: Evidence, agenda: Agenda, left_s: float) -> Round | None:
    """The next confirming round: as many waiting variants as fit, with their baselines."""
    measure, budget_s = evidence.run.measure, _own_budget_s(evidence, left_s)
    most = max(measure.rounds, FIRST_LOOK) if measure.rounds else _MOST_ROUNDS
    done = {name: found.rounds for name, found in evidence.confirmations.items()}
    waiting = [name for name in agenda.confirming if done.get(name, 0) < most]
    waiting = [n for n in waiting if all(map(evidence.run.is_ok, with_baselines(evidence, [n])))]
    least_s = _least_sustained_s(evidence, budget_s)
    wall_s = min(_MOST_CONFIRMING_SHARE * budget_s, left_s / (agenda.rounds or _WITH_A_REPEAT))
    if agenda.confirm_first and agenda.racing:  # The race may have to go on afterwards.
        wall_s = min(wall_s, _MOST_CONFIRMING_SHARE * left_s)
    while waiting:
        names = with_baselines(evidence, waiting)
        cost = round_cost(evidence, names, alone=True)
        if cost.of(least_s) <= left_s:
            most_s = max(least_s, _as_long_as_before_s(evidence), cost.affords(wall_s))
            return Round(names, least_s, True, min(most_s, cost.affords(left_s)))
        waiting.pop()
    return None


def reserve_s(evidence: Evidence, agenda: Agenda, left_s: float) -> float:
    """The time that the race leaves for confirming its result."""
    unconfirmed = [name for name in agenda.confirming if not is_confirmed(evidence, name)]
    unconfirmed = unconfirmed or [n for n in agenda.standby if not is_confirmed(evidence, n)][:1]
    if not unconfirmed:
        return 0
    names, budget_s = with_baselines(evidence, unconfirmed), _own_budget_s(evidence, left_s)
    cost, least_s = round_cost(evidence, names, alone=True), _least_sustained_s(evidence, budget_s)
    step_s = fmean(max(s.step_s) for name in names for s in evidence.samples[name][-1:])
    trial_s = max(least_s, min(evidence.run.measure.long_steps * step_s, ASSURED_SHARE * budget_s))
    ample_s = min(_WITH_A_REPEAT * cost.of(trial_s), _MOST_CONFIRMING_SHARE * budget_s)
    return max(ample_s, cost.of(least_s))


def with_baselines(evidence: Evidence, names: Sequence[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys([*(evidence.run.variants[n].baseline for n in names), *names]))


def _own_budget_s(evidence: Evidence, left_s: float) -> float:
    """The budget of these rounds. The proof of a search has only the end of the scenario's."""
    spent_s = sum(group.wall_s for group in evidence.groups)
    return min(evidence.run.measure.budget_s, spent_s + left_s)


def _least_sustained_s(evidence: Evidence, budget_s: float) -> float:
    return max(_shortest_s(evidence), min(_SUSTAINED_S, ASSURED_SHARE * budget_s))


def _as_long_as_before_s(evidence: Evidence) -> float:
    """Half the length of a trial that contradicted short ones. Less might miss what it met."""
    earlier_s = [s.timed_s for name in evidence.misled for s in evidence.representative(name)]
    return max(earlier_s, default=0) / 2


def shortest_round_s(evidence: Evidence) -> float:
    """The wall time of the shortest round that would be worth adding to the latest."""
    racing = [group for group in evidence.groups if not group.confirming]
    names = [trial.variant for group in racing[-1:] for trial in group.trials]
    if not names:
        return 0
    return round_cost(evidence, names).of(_least_useful_s(evidence))
