"""What a strategy tells the scheduler: the comparisons that are still open."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

from numabench.analysis.checks.trust import is_confirmed
from numabench.analysis.evidence import Evidence
from numabench.analysis.stats.intervals import FEWEST_ROUNDS
from numabench.store.records import Stage

LUCK = 0.2
"""How much a process's speed can be off for its whole life, as when its memory is remote."""
ROUNDS_AGAINST_LUCK = 6
"""Enough rounds to rule out luck: this many fall the same way in only 3% of runs."""
_SUSTAINED_ROUNDS_TO_OVERTURN = 2
"""The sustained rounds that settle a contradiction. Another program's burst can spoil one."""

_ROUNDS_FOR_A_CLOSE_CALL = 3
"""The sustained rounds for a close result. They nearly halve the error that drift gives one."""


@dataclass(frozen=True)
class Agenda:
    racing: tuple[str, ...] = ()
    """The variants whose further rounds can change the decision, each family's leader first."""
    comparing: tuple[str, ...] = ()
    """The variants whose further rounds only narrow their own intervals."""
    settled: tuple[str, ...] = ()
    """The variants that need no more rounds."""
    confirming: tuple[str, ...] = ()
    """The variants that have to run alone beside their baselines, the most important first."""
    standby: tuple[str, ...] = ()
    """The variants that another round could put in the lead, and would then need confirming."""
    confirm_first: bool = False
    """Whether short trials are in doubt already, so that more of them would be wasted."""
    within_s: float = math.inf
    """The time that these comparisons should keep to, if the strategy has others to follow."""
    rounds: int | None = None
    """How many more rounds the strategy expects in that time, if it knows."""
    stage: Stage | None = None


def outweighs_luck(ratio: float, rounds: int) -> bool:
    """Whether a ratio is too far from 1, or rests on too many rounds, to be mere luck."""
    return rounds >= ROUNDS_AGAINST_LUCK or abs(math.log(ratio)) > math.log1p(LUCK)


def awaiting_confirmation(evidence: Evidence, deciding: Iterable[str]) -> list[str]:
    """The deciding variants that have had no confirming trial, or an inconclusive one."""

    def awaits(name: str) -> bool:
        if not any(sample.confirming or sample.trial.whole for sample in evidence.samples[name]):
            return True
        found = evidence.confirmations.get(name)
        is_close = found is not None and found.is_close and found.rounds < _ROUNDS_FOR_A_CLOSE_CALL
        return is_close or not is_confirmed(evidence, name)

    return list(filter(awaits, deciding)) if evidence.run.confirms else []


def is_in_doubt(evidence: Evidence, name: str) -> bool:
    """Whether only a sustained trial can say more, as after a stall or a single contradiction."""
    if found := evidence.confirmations.get(name):
        return found.agrees is False and found.rounds < _SUSTAINED_ROUNDS_TO_OVERTURN
    # The short pairs are still needed, to show how much processes and the machine vary.
    pairs, run = evidence.pairs.get(name, ()), evidence.run
    has_enough = len(pairs) >= min(FEWEST_ROUNDS, run.measure.rounds or FEWEST_ROUNDS)
    return run.confirms and has_enough and any(pair.stalled for pair in pairs)
