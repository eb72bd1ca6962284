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
        """`None` if it is no rival, or if too few rounds stand behind it to give a bound."""
        ratio = self.over_winner.get(name)
        return None if ratio is None or ratio.high is None else ratio.high - 1

    def is_within(self, name: str, margin: float) -> bool:
        """Whether it is shown to be no more than `margin` better than its winner."""
        bound = self.could_beat_winner_by(name)
        return bound is not None and bound <= margin


def decide(evidence: Evidence, *, looking: bool = False) -> Decision:
    """`looking` is for deciding whether to stop, which calls for wider intervals."""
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
    best = max(eligible, key=lambda s: s.gain.value if s.gain else 0, default=None)
    return best.name if best else None


def _risk_of_all_pairs(evidence: Evidence) -> Risk:
    """The data choose the winner, so the bounds must hold for any pair that they might choose."""
    sizes = Counter(evidence.run.variants[name].baseline for name in compared_variants(evidence))
    pairs = sum(math.comb(others + 1, 2) for others in sizes.values())
    return replace(risk_of(evidence), comparisons=pairs)


def _ratios_to(
    winner: str, family: list[Standing], evidence: Evidence, risk: Risk, looking: bool
) -> Iterator[tuple[str, Interval]]:
    run, metric = evidence.run, METRICS[evidence.run.header.goal.optimize]
    for rival in family:
        if rival.name == winner or rival.faults or rival.meets_limits is False:
            continue
        # What ran as another variant did is exactly as good as that one.
        name = rival.same_as or (rival.baseline if rival.inert else rival.name)
        if name == winner:
            yield rival.name, Interval(1, 1, 1)
            continue
        pairs = evidence.pairs_between(winner, name)
        ratio = metric.gain(evidence, pairs)
        if name == rival.baseline:  # The winner's own gain, which one long round may stand behind.
            gain = metric.gain(evidence, evidence.pairs[winner])
            ratio = gain.inverse() if gain else None
        stopped = looking or not run.stopped.isdisjoint({name, winner})
        level = risk.at_look(len(pairs)) if stopped else risk.at_end()
        yield rival.name, ratio.interval(level) if ratio else Interval(1)
