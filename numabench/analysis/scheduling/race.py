"""The strategy of a run: measure until no variant could be much better than the winner."""

from typing import Literal

from numabench.analysis.checks.serving import is_hopeless
from numabench.analysis.evidence import Evidence
from numabench.analysis.ranking.decision import Decision, decide, deciding_variants
from numabench.analysis.ranking.standings import Standing, risk_of
from numabench.analysis.scheduling.agenda import (
    LUCK,
    ROUNDS_AGAINST_LUCK,
    Agenda,
    awaiting_confirmation,
    is_in_doubt,
    outweighs_luck,
)
from numabench.analysis.stats.intervals import (
    FEWEST_ROUNDS,
    FIRST_LOOK,
    Interval,
)

_GAIN_PRECISION = 0.1
"""A large gain is known well enough when its interval reaches this share of it to either side."""

Place = Literal["racing", "comparing", "settled", "sustained"]
"""A variant's list in the `Agenda`; or `sustained`, if it is open but short trials mislead."""


def race_agenda(evidence: Evidence, *, sharpening: bool = False) -> Agenda:
    """The open comparisons of a run. With `sharpening`, a winner is measured to the end."""
    run, now = evidence.run, decide(evidence)
    looked = now if run.measure.rounds else decide(evidence, looking=True)
    places: dict[str, Place] = {}
    deciding: list[str] = []
    for baseline in [name for name, v in run.variants.items() if v.is_baseline and run.is_ok(name)]:
        family = [n for n, v in run.variants.items() if v.baseline == baseline and run.is_ok(n)]
        if run.measure.rounds or not now.standings.keys() >= set(family):
            duplicates = {standing.name for standing in now.family(baseline) if standing.same_as}
            places |= {name: "racing" for name in family if name not in duplicates}
        else:
            goes_on = bool(run.extensions) or (sharpening and looked.winners[baseline] != baseline)
            places |= _places_in_family(evidence, now, looked, baseline, goes_on)
        if baseline in now.winners:
            deciding += deciding_variants(evidence, now, baseline)

    def placed(wanted: Place) -> tuple[str, ...]:
        return tuple(name for name, place in places.items() if place == wanted)

    contradicted = [
        standing
        for standing in now.standings.values()
        if evidence.is_contradicted(standing.name) and not standing.barred
    ]
    watched = [*deciding, *(standing.name for standing in contradicted)]
    doubtful = [name for name in watched if is_in_doubt(evidence, name)]
    unclear = [standing.name for standing in contradicted if not standing.settled]
    confirming = [*doubtful, *awaiting_confirmation(evidence, deciding), *unclear]
    return Agenda(
        placed("racing"),
        placed("comparing"),
        placed("settled"),
        tuple(dict.fromkeys([*confirming, *placed("sustained")])),
        standby=tuple(n for n in placed("racing") if run.confirms and _is_level(n, evidence, now)),
        confirm_first=bool(doubtful),
    )


def _is_level(name: str, evidence: Evidence, now: Decision) -> bool:
    """Whether a rival is so near to the winner that one more round might put it ahead."""
    ratio = now.over_winner.get(name) if evidence.pairs.get(name) else None
    return ratio is not None and ratio.value > 1 - evidence.run.measure.threshold


def _places_in_family(
    evidence: Evidence, now: Decision, looked: Decision, baseline: str, goes_on: bool
) -> dict[str, Place]:
    """Where each variant of one baseline belongs in the agenda.

    `now` is the decision if the run ended here, and `looked` the one that may end it early. If the
    race `goes_on`, its leaders are measured even once they are settled.
    """
    family = {standing.name: standing for standing in looked.family(baseline)}
    if all(is_hopeless(evidence, name) for name in family):
        return dict.fromkeys(family, "settled")
    winner = looked.winners[baseline] or baseline
    rivals = [standing for name, standing in family.items() if name not in (baseline, winner)]
    places = {rival.name: _place_of(rival, evidence, now, looked) for rival in rivals}
    if goes_on and winner == baseline:  # It needs its closest rival to be compared with.
        sound = [s for s in rivals if not s.barred and not evidence.is_contradicted(s.name)]
        places |= {s.name: "racing" for s in sorted(sound, key=lambda s: s.speedup.value)[-1:]}

    leader, contenders = family[winner], [name for name in places if places[name] == "racing"]
    is_known = _is_known(leader, evidence) and family[baseline].settled
    is_sharp = not leader.eligible or _is_precise(leader.gain, evidence.run.measure.threshold)
    is_over = is_known and is_sharp and not contenders and not goes_on
    if is_over:  # Nothing else is left to spend the time on.
        places |= {name: "racing" for name, place in places.items() if place == "comparing"}
    has_rivals = bool({"racing", "comparing"} & set(places.values()))
    if evidence.is_contradicted(winner):
        leaders: dict[str, Place] = {baseline: "racing" if has_rivals else "settled"}
        return leaders | {winner: "settled" if is_over else "sustained"} | places
    if is_over and not has_rivals:
        return dict.fromkeys(family, "settled")
    # Contenders that are all shown to beat the baseline need only each other.
    is_beaten = is_known and all(family[name].gain_verdict == "faster" for name in contenders)
    leaders = {winner: "racing"}
    leaders.setdefault(baseline, "comparing" if contenders and is_beaten else "racing")
    return leaders | places


def _place_of(rival: Standing, evidence: Evidence, now: Decision, looked: Decision) -> Place:
    is_pointless = rival.inert or rival.same_as or is_hopeless(evidence, rival.name)
    if is_pointless or _is_finished(rival, evidence, looked):
        return "settled"
    if evidence.is_contradicted(rival.name):
        return "settled" if rival.barred else "sustained"
    if _is_outrun(rival, evidence, looked) or _is_far_behind(rival, evidence, now):
        return "comparing"
    return "racing"


def _rounds(evidence: Evidence, name: str) -> int:
    """The number of rounds behind a variant's speed-up."""
    if evidence.is_contradicted(name):
        return evidence.confirmations[name].speedup.rounds
    return len(evidence.pairs.get(name) or evidence.samples[name])


def _is_known(standing: Standing, evidence: Evidence) -> bool:
    """Whether a leader's verdict, and whether it meets the limits, would stay as they are."""
    rounds = _rounds(evidence, standing.name)
    is_sure = standing.name == standing.baseline or outweighs_luck(standing.speedup.value, rounds)
    return standing.settled and is_sure and rounds >= FIRST_LOOK


def _is_finished(rival: Standing, evidence: Evidence, looked: Decision) -> bool:
    """Whether a rival cannot win, and has a verdict or has had enough rounds for one."""
    rounds = _rounds(evidence, rival.name)
    has_verdict = rival.settled and outweighs_luck(rival.speedup.value, rounds)
    has_had_enough = has_verdict or rounds >= ROUNDS_AGAINST_LUCK
    can_stop = rounds >= risk_of(evidence).first_look
    return can_stop and has_had_enough and _is_outrun(rival, evidence, looked)


def _is_outrun(rival: Standing, evidence: Evidence, looked: Decision) -> bool:
    """Whether a rival cannot beat the winner, or is settled and could do so only slightly."""
    if rival.barred or rival.meets_limits is False:
        return True
    if not (ratio := looked.over_winner.get(rival.name)):
        return rival.settled
    margin = evidence.run.measure.threshold if rival.settled else 0
    rounds = max(_rounds(evidence, rival.name), len(evidence.samples[rival.name]))
    return looked.is_within(rival.name, margin) and outweighs_luck(ratio.value, rounds)


def _is_far_behind(rival: Standing, evidence: Evidence, now: Decision) -> bool:
    """Whether a rival is so far behind the best that it gets only spare time."""
    best = max(
        (s.gain.value for s in now.family(rival.baseline) if s.eligible and s.gain), default=0
    )
    if not rival.gain or rival.gain.value * (1 + LUCK) >= best:
        return False
    return _rounds(evidence, rival.name) < FEWEST_ROUNDS or now.is_within(rival.name, 0)


def _is_precise(gain: Interval | None, threshold: float) -> bool:
    if gain is None or gain.high is None:
        return False
    return gain.high / gain.value - 1 <= max(threshold, _GAIN_PRECISION * abs(gain.value - 1))
