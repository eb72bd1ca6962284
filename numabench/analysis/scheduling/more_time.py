"""How much more time an undecided run, check or bisection needs, which `--more` then adds."""

import math
from collections.abc import Mapping, Sequence

from numabench.analysis.checks.trust import unconfirmed_reason, unheld_reason
from numabench.analysis.evidence import Evidence
from numabench.analysis.metrics import METRICS
from numabench.analysis.ranking.decision import Decision, deciding_variants
from numabench.analysis.ranking.standings import Standing
from numabench.analysis.regression.gate import Finding, judge_check
from numabench.analysis.scheduling.agenda import Agenda
from numabench.analysis.scheduling.costs import round_cost
from numabench.analysis.scheduling.scheduler import mean_trial_s, reserve_s, with_baselines
from numabench.analysis.stats.intervals import FIRST_LOOK, Interval

_FEW_ROUNDS_MARGIN = 1.5
"""Added rounds are judged at a lower risk, and the noise so far is only an estimate."""


def seconds_to_decide(evidence: Evidence, decision: Decision) -> float | None:
    """About how much longer a run or a check needs for its result, or `None` if it has one."""
    run, winners = evidence.run, filter(None, decision.winners.values())
    if run.header.check:
        return _seconds_to_judge(evidence) or None
    lacks_load_test = any(unheld_reason(run, name) for name in winners)
    return max(_seconds_to_race(evidence, decision), lacks_load_test * run.elapsed_s) or None


def seconds_to_settle(evidence: Evidence, own: Standing) -> float | None:
    """About how much longer a variant whose verdict is `unclear` needs for another verdict."""
    if own.verdict != "unclear" or own.inert or not own.estimate:
        return None
    gap, threshold = abs(math.log(own.speedup.value)), evidence.run.measure.threshold
    distance = max(gap, math.log1p(threshold) - gap)
    rounds = _rounds_to_clear(own.speedup, len(evidence.pairs[own.name]), distance)
    return _seconds_for(evidence, {own.name: rounds})


def seconds_to_narrow(evidence: Evidence, candidates: int) -> float:
    """About how much longer a bisection needs: a round for each halving, and then the proof."""
    # Where the rounds so far have not been enough for that, the noise calls for as many again.
    rounds = max(math.ceil(math.log2(candidates)) + FIRST_LOOK, evidence.run.rounds)
    latest = [trial.variant for group in evidence.groups[-1:] for trial in group.trials]
    return _seconds_for(evidence, dict.fromkeys(latest, rounds))


def _seconds_to_race(evidence: Evidence, decision: Decision) -> float:
    """About how much longer it would take to confirm a winner that no rival could much exceed."""
    threshold, wanted = evidence.run.measure.threshold, {}
    for name, standing in decision.standings.items():
        rounds, ratio = len(evidence.samples[name]), decision.over_winner.get(name)
        if standing.barred or standing.meets_limits is False or decision.is_within(name, threshold):
            continue
        if standing.meets_limits is None:
            wanted[name] = max(rounds, FIRST_LOOK)
        elif ratio:
            lead = math.log(ratio.value)
            wanted[name] = _rounds_to_clear(ratio, rounds, max(math.log1p(threshold) - lead, lead))
            wanted.setdefault(decision.winners[standing.baseline] or name, 1)
    deciding = [n for one in decision.winners for n in deciding_variants(evidence, decision, one)]
    unconfirmed = [name for name in deciding if unconfirmed_reason(evidence, name)]
    return _seconds_for(evidence, wanted, unconfirmed)


def _seconds_to_judge(evidence: Evidence) -> float:
    """About how much longer an unclear check would take to pass or to fail."""
    if (judgement := judge_check(evidence)).outcome != "unclear":
        return 0
    wanted: dict[str, int] = {}
    for finding in judgement.findings:
        if finding.outcome == "unclear" and finding.metric in METRICS:
            rounds = _rounds_wanted(finding, len(evidence.samples[finding.variant]))
            wanted[finding.variant] = max(rounds, wanted.get(finding.variant, 0))
    unconfirmed = [f.variant for f in judgement.findings if f.metric == "confirmation"]
    return _seconds_for(evidence, wanted, unconfirmed)


def _rounds_wanted(finding: Finding, rounds: int) -> int:
    """The further rounds that take a pass clear of the limit, or a regression clear of 1."""
    if finding.ratio is None or finding.threshold is None:
        return max(rounds, FIRST_LOOK)
    sign = -1 if METRICS[finding.metric].higher_is_better else 1
    loss, limit = (sign * math.log(x) for x in (finding.ratio.value, 1 + sign * finding.threshold))
    return _rounds_to_clear(finding.ratio, rounds, loss if loss > limit else limit - loss)


def _rounds_to_clear(ratio: Interval, rounds: int, distance: float) -> int:
    """About how many more rounds would shrink an interval to this half-width, on a log scale."""
    if ratio.high is None:
        return max(rounds, FIRST_LOOK)
    excess = math.log(ratio.high / ratio.value) / max(distance, 1e-4)
    return max(1, math.ceil(rounds * (_FEW_ROUNDS_MARGIN * excess**2 - 1)))


def _seconds_for(
    evidence: Evidence, rounds: Mapping[str, int], confirming: Sequence[str] = ()
) -> float:
    """About how long it would take to give these variants so many more rounds, and to confirm."""
    confirming_s = reserve_s(evidence, Agenda(confirming=tuple(confirming)), math.inf)
    if not (wanted := [name for name in rounds if rounds[name] and evidence.samples[name]]):
        return confirming_s
    round_s = round_cost(evidence, with_baselines(evidence, wanted)).of(mean_trial_s(evidence))
    return max(rounds.values()) * round_s + confirming_s
