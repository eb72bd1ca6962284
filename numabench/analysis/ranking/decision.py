"""Which variant to use, and how much better any other could be."""

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from numabench.analysis.capacity import is_overloaded
from numabench.analysis.evidence import Evidence
from numabench.analysis.metrics import METRICS
from numabench.analysis.ranking.standings import Standing, compared_variants, risk_of, standings
from numabench.analysis.stats.intervals import Interval, Risk


@dataclass(frozen=True)
class Decision:
    standings: dict[str, Standing]
    winners: dict[str, str | None]
    """Each baseline's winner: itself if nothing beats it, and `None` if nothing is eligible."""
    over_winner: dict[str, Interval]
    """Each rival's ratio to its winner, in what the goal optimises."""

    def family(self, baseline: str) -> list[Standing]:
        return [standing for standing in self.standings.values() if standing.baseline == baseline]

    def could_beat_winner_by(self, name: str) -> float | None:
        """The most by which a rival could beat its winner, or `None` if there is no bound."""
        ratio = self.over_winner.get(name)
        return None if ratio is None or ratio.high is None else ratio.high - 1

    def is_within(self, name: str, margin: float) -> bool:
        """Whether a rival is shown to be no more than `margin` better than its winner."""
        bound = self.could_beat_winner_by(name)
        return bound is not None and bound <= margin


def decide(evidence: Evidence, *, looking: bool = False) -> Decision:
    """Pick the winners. `looking` is for deciding whether to stop, and widens the intervals."""
    table = standings(evidence, looking=looking)
    decision, risk = Decision(table, {}, {}), _risk_of_all_pairs(evidence)
    for baseline in dict.fromkeys(standing.baseline for standing in table.values()):
        family = decision.family(baseline)
        decision.winners[baseline] = winner = _winner(table[baseline], family, evidence)
        if winner:
            decision.over_winner.update(_ratios_to(winner, family, evidence, risk, looking))
    return decision


def _winner(baseline: Standing, family: list[Standing], evidence: Evidence) -> str | None:
    metric = METRICS[evidence.run.header.goal.optimize]
    if not metric.higher_is_better and is_overloaded(evidence.representative(baseline.name)):
        # It has no latency to compare with, so the others' own figures decide.
        names = [standing.name for standing in family if standing.eligible]
        figures = {n: metric.estimate(evidence, evidence.representative(n)) for n in names}
        values = {name: figure.value for name, figure in figures.items() if figure}
        return min(values, key=values.__getitem__, default=None)
    eligible = [standing for standing in family if standing.eligible and standing.gain]
    if baseline.eligible:
        eligible = [s for s in eligible if s.gain_verdict == "faster"] or [baseline]
    ranked = [s.name for s in sorted(eligible, key=lambda s: -s.gain.value if s.gain else 0)]
    best = next(iter(ranked), None)
    for name in ranked[1:]:  # Rounds without the baseline are not in those gains.
        if best and evidence.direct_pairs.get((best, name)):
            lead = metric.gain(evidence, evidence.pairs_between(best, name))
            best = name if lead and lead.value > 1 else best
    return best


def _risk_of_all_pairs(evidence: Evidence) -> Risk:
    """The risk shared among all pairs of variants, since the data may pick any as the winner."""
    sizes = Counter(evidence.run.variants[name].baseline for name in compared_variants(evidence))
    pairs = sum(math.comb(others + 1, 2) for others in sizes.values())
    return replace(risk_of(evidence), comparisons=pairs)


def _ratios_to(
    winner: str, family: list[Standing], evidence: Evidence, risk: Risk, looking: bool
) -> Iterator[tuple[str, Interval]]:
    run, metric = evidence.run, METRICS[evidence.run.header.goal.optimize]
    contradicted = set(filter(evidence.is_contradicted, evidence.confirmations))
    for rival in family:
        if rival.name == winner or rival.faults or rival.meets_limits is False:
            continue
        # What ran as another variant did is exactly as good as that one.
        name = rival.same_as or (rival.baseline if rival.inert else rival.name)
        if name == winner:
            yield rival.name, Interval(1, 1, 1)
            continue
        pairs = evidence.pairs_between(winner, name)
        stopped = looking or not run.stopped.isdisjoint({name, winner})
        level = risk.at_look(len(pairs)) if stopped else risk.at_end()
        if name == rival.baseline or {name, winner} & contradicted:
            yield (
                rival.name,
                _quotient(_gain(evidence, name, level), _gain(evidence, winner, level)),
            )
        else:
            ratio = metric.gain(evidence, pairs)
            yield rival.name, ratio.interval(level) if ratio else Interval(1)


def _gain(evidence: Evidence, name: str, risk: float) -> Interval:
    """A variant's own ratio to its baseline."""
    if evidence.run.variants[name].is_baseline:
        return Interval(1, 1, 1)
    gain = METRICS[evidence.run.header.goal.optimize].gain(evidence, evidence.pairs[name])
    return gain.interval(risk) if gain else Interval(1)


def _quotient(above: Interval, below: Interval) -> Interval:
    """The ratio of two figures that do not come from the same rounds."""
    if not (above.low and above.high and below.low and below.high):
        return Interval(above.value / below.value)
    return Interval(above.value / below.value, above.low / below.high, above.high / below.low)


def deciding_variants(evidence: Evidence, decision: Decision, baseline: str) -> list[str]:
    """The variants that must run alone beside this baseline before its winner stands.

    That is the winner, or else the baseline's closest rival. If the baseline's own short trials
    were wrong, so is every speed-up that rests on them.
    """
    winner = decision.winners[baseline]
    rivals = [
        standing
        for standing in decision.family(baseline)
        if standing.name != baseline and not standing.barred and standing.meets_limits is not False
        if evidence.pairs.get(standing.name)
    ]
    if winner is None:
        return []
    if baseline in evidence.misled:
        return [rival.name for rival in rivals]
    if winner != baseline:
        return [winner]
    trusted = [rival for rival in rivals if not evidence.is_contradicted(rival.name)]
    return [max(trusted, key=lambda rival: rival.speedup.value).name] if trusted else []
