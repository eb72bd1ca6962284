"""Which variants of a run need no further rounds, and how much longer the others would need."""

import math
from collections.abc import Iterator

from numabench.analysis.checks.duplicates import find_duplicates
from numabench.analysis.checks.serving import is_hopeless
from numabench.analysis.evidence import Evidence
from numabench.analysis.ranking.decision import Decision, decide
from numabench.analysis.ranking.standings import Standing, risk_of
from numabench.analysis.stats.intervals import FIRST_LOOK, Interval

_GAIN_PRECISION = 0.1
"""A large gain is known well enough when its interval reaches this share of it to either side."""
_FEW_ROUNDS_MARGIN = 1.5
"""Added rounds are judged at a lower risk, and the noise so far is only an estimate."""


def variants_to_stop(evidence: Evidence) -> list[str]:
    """The variants whose further rounds could not change the decision."""
    run = evidence.run
    stop = list(find_duplicates(evidence))
    if not run.measure.rounds:
        decision = decide(evidence, looking=True)
        for baseline in decision.winners:
            stop += _hopeless_in_family(evidence, decision, baseline)
            stop += _finished_in_family(evidence, decision, baseline)
    return [name for name in dict.fromkeys(stop) if name not in run.stopped]


def _hopeless_in_family(evidence: Evidence, decision: Decision, baseline: str) -> list[str]:
    """A hopeless baseline goes on for as long as any variant needs it to be compared with."""
    names = [standing.name for standing in decision.family(baseline)]
    hopeless = [name for name in names if is_hopeless(evidence, name)]
    return hopeless if hopeless == names else [name for name in hopeless if name != baseline]


def _finished_in_family(evidence: Evidence, decision: Decision, baseline: str) -> list[str]:
    run, winner = evidence.run, decision.winners[baseline]
    going = [s for s in decision.family(baseline) if s.name not in run.stopped]
    inert = [standing.name for standing in going if standing.inert]
    going = [standing for standing in going if not standing.inert and not standing.same_as]
    rounds = min((len(evidence.samples[standing.name]) for standing in going), default=0)
    if rounds < risk_of(evidence).first_look:
        return inert

    threshold = run.measure.threshold
    leaders = [standing for standing in going if standing.name in (baseline, winner)]
    rivals = [standing for standing in going if standing.name not in (baseline, winner)]
    finished = [s.name for s in rivals if _is_finished(s, decision, threshold, rounds)]
    if len(finished) < len(rivals):
        return inert + finished
    known = all(standing.settled for standing in leaders)
    precise = winner is None or _is_precise(decision.standings[winner].gain, threshold)
    if known and precise and rounds >= FIRST_LOOK and not run.extensions:
        return inert + [standing.name for standing in going]
    if rivals and winner in (baseline, None):  # The baseline goes on, so its closest rival does.
        finished.remove(max(rivals, key=lambda standing: standing.speedup.value).name)
    return inert + finished


def _is_finished(rival: Standing, decision: Decision, threshold: float, rounds: int) -> bool:
    if rival.name not in decision.over_winner:
        return rival.settled
    if decision.is_within(rival.name, 0):
        # In the first rounds, an open verdict would be left with too wide an interval to be of use.
        return rival.settled or rounds >= FIRST_LOOK
    return rival.settled and decision.is_within(rival.name, threshold)


def _is_precise(gain: Interval | None, threshold: float) -> bool:
    if gain is None or gain.high is None:
        return False
    return gain.high / gain.value - 1 <= max(threshold, _GAIN_PRECISION * abs(gain.value - 1))


def seconds_to_decide(evidence: Evidence, decision: Decision) -> float | None:
    """About how much more measuring would leave no rival that could be better by the threshold."""
    wanted = dict(_rounds_wanted(evidence, decision))
    if not wanted:
        return None
    baselines = {decision.standings[name].baseline for name in wanted}
    measured = {*wanted, *baselines, *filter(None, map(decision.winners.get, baselines))}
    return max(wanted.values()) * len(measured) * evidence.wall_s_per_trial


def _rounds_wanted(evidence: Evidence, decision: Decision) -> Iterator[tuple[str, int]]:
    threshold = evidence.run.measure.threshold
    for name, standing in decision.standings.items():
        rounds, ratio = len(evidence.samples[name]), decision.over_winner.get(name)
        if standing.barred or standing.meets_limits is False:
            continue
        if standing.meets_limits is None and not decision.is_within(name, threshold):
            yield name, max(rounds, FIRST_LOOK)
        elif ratio and not decision.is_within(name, threshold):
            yield name, _more_rounds(ratio, rounds, threshold)


def _more_rounds(ratio: Interval, rounds: int, threshold: float) -> int:
    """How many rounds would bring the interval below the threshold or above 1."""
    if ratio.high is None:
        return max(rounds, FIRST_LOOK)
    lead, half_width = math.log(ratio.value), math.log(ratio.high / ratio.value)
    wanted = max(math.log1p(threshold) - lead, lead)
    return max(1, math.ceil(rounds * (_FEW_ROUNDS_MARGIN * (half_width / wanted) ** 2 - 1)))


def deciding_variants(evidence: Evidence) -> list[str]:
    """Each winner, or else the baseline's closest rival; and any that a long trial left open."""
    decision, names = decide(evidence), []
    for baseline, winner in decision.winners.items():
        rivals = [s for s in decision.family(baseline) if s.name != baseline and not s.barred]
        trusted = [s for s in rivals if s.name not in evidence.contradictions]
        closest = max(trusted, key=lambda rival: rival.speedup.value, default=None)
        names += [s.name for s in rivals if s not in trusted and not s.settled]
        if winner and winner != baseline:
            names += [] if winner in evidence.contradictions else [winner]
        elif closest:
            names.append(closest.name)
    return names
