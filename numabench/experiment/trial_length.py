"""How long to measure each trial of the next round, given the cost and the noise of rounds."""

import math
from collections import Counter
from dataclasses import dataclass
from statistics import fmean, median

from numabench.analysis.evidence import Evidence
from numabench.analysis.metrics import speedups_of
from numabench.analysis.ranking.standings import compared_variants
from numabench.store.records import Group, Header

ROUNDS_WANTED = 8
"""With fewer rounds and no pooling, Student's t makes intervals needlessly wide."""
FEWEST_ROUNDS = 3
MOST_ROUNDS = 200
_FEWEST_POOLED_ROUNDS = 4
_FREEDOM_WANTED = 10
_USUAL_S = 1.0
_FIRST_ROUND_S = 2.0
_SHORTEST_S = 0.1
_MOST_STRETCH = 2
# How many times its start-up a trial is measured for, by where most of the noise comes from.
_FOR_NOISY_TURNS, _FOR_NOISY_PROCESSES = 6, 2


@dataclass(frozen=True)
class Cost:
    """A trial that is measured for `t` seconds takes `overhead_s + stretch * t` of the budget."""

    overhead_s: float
    stretch: float

    def of(self, trial_s: float) -> float:
        return self.overhead_s + self.stretch * trial_s

    def affords(self, wall_s: float) -> float:
        return (wall_s - self.overhead_s) / self.stretch


def schedule_of(header: Header) -> str:
    commands = any(variant.settings.command for variant in header.variants)
    return header.measure.schedule or ("exclusive" if commands else "interleaved")


def cost_of(groups: list[Group]) -> Cost | None:
    """What a trial cost in the latest round that was not long, if there has been one."""
    groups = [group for group in groups if not group.long]
    latest = [group for group in groups if group.round == groups[-1].round and group.trials]
    if not latest:
        return None
    trials = [trial for group in latest for trial in group.trials]
    planned_s = sum(group.trial_s * len(group.trials) for group in latest)
    turns_s = sum(group.noise.wall_s for group in latest)
    overhead_s = (sum(group.wall_s for group in latest) - turns_s) / len(trials)
    if latest[0].round == 1:  # It waited for imports that later rounds may not.
        starts = [
            trial.startup.total_s - trial.startup.import_s for trial in trials if trial.startup
        ]
        overhead_s = min(overhead_s, median(starts or [overhead_s]))
    # Warm-up and steps longer than the plan stretch it too, but would not shrink with it.
    stretch = min(max(1, turns_s / planned_s), _MOST_STRETCH)
    return Cost(overhead_s + max(0, turns_s - stretch * planned_s) / len(trials), stretch)


def trial_seconds(
    evidence: Evidence, trials: int, left_s: float, cost: Cost | None = None
) -> float | None:
    """`None` if the budget has no room for another round. `cost` stands in for a first round."""
    measure, done = evidence.run.measure, evidence.run.rounds
    cost, each_s = cost or cost_of(evidence.groups), left_s / trials
    shortest_s = measure.min_time or _SHORTEST_S
    if cost is None:
        usual_s = (measure.min_time or _USUAL_S) if measure.rounds else _FIRST_ROUND_S
        return max(shortest_s, min(usual_s, each_s / (2 * (measure.rounds or ROUNDS_WANTED))))
    if measure.budget_binds and cost.of(shortest_s) > each_s:
        return None
    if measure.rounds:
        usual_s = measure.min_time or max(_USUAL_S, _FOR_NOISY_PROCESSES * cost.overhead_s)
        return max(shortest_s, min(usual_s, cost.affords(each_s / (measure.rounds - done))))

    factor = _FOR_NOISY_PROCESSES if _processes_differ(evidence) else _FOR_NOISY_TURNS
    ample_s = max(shortest_s, _USUAL_S, factor * cost.overhead_s)
    ample_s = max(ample_s, measure.budget_s / trials / MOST_ROUNDS)
    rounds = max(each_s // cost.of(ample_s), _rounds_wanted(evidence) - done, 1)
    # Where starting costs more than measuring, a further round takes more than it adds.
    rounds = min(rounds, max(each_s // cost.of(max(shortest_s, cost.overhead_s / 3)), 1))
    trial_s = cost.affords(each_s / rounds)
    return trial_s if trial_s >= _least_useful_s(evidence) else None


def least_round_s(evidence: Evidence, trials: int) -> float:
    """The wall time of the shortest round that would be worth adding."""
    cost, min_time = cost_of(evidence.groups), evidence.run.measure.min_time or _SHORTEST_S
    return trials * cost.of(max(min_time, _least_useful_s(evidence))) if cost else 0


def _least_useful_s(evidence: Evidence) -> float:
    """A last round much shorter than the others would add more noise than it averages out."""
    if evidence.run.rounds < FEWEST_ROUNDS:
        return 0
    return fmean(group.trial_s for group in evidence.groups if not group.long) / 3


def _rounds_wanted(evidence: Evidence) -> int:
    """Speed-ups pool their variance, so the more variants there are, the fewer rounds will do."""
    run = evidence.run
    sizes = Counter(run.variants[name].baseline for name in compared_variants(evidence))
    if not sizes or run.header.goal.stated_limits or run.header.goal.percentiles:
        return ROUNDS_WANTED  # Memory and percentiles have only their own rounds.
    wanted = 1 + math.ceil(_FREEDOM_WANTED / min(sizes.values()))
    return min(max(wanted, _FEWEST_POOLED_ROUNDS), ROUNDS_WANTED)


def _processes_differ(evidence: Evidence) -> bool:
    """Whether most noise is between processes. Longer trials average out only that of turns."""
    shares = []
    for name, speedup in speedups_of(evidence).items():
        pairs = evidence.pairs[name]
        of_turns = [pair.turn_variance for pair in pairs if pair.turn_variance is not None]
        if len(of_turns) >= FEWEST_ROUNDS and speedup.error:
            shares.append(fmean(of_turns) / (speedup.error**2 * speedup.rounds))
    return bool(shares) and median(shares) < 1 / 3
