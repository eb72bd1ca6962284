"""The strategy of a check: measure until every pair has passed, or one has regressed."""

from numabench.analysis.evidence import Evidence
from numabench.analysis.metrics import METRICS
from numabench.analysis.regression.gate import Finding, judge_check
from numabench.analysis.scheduling.agenda import (
    Agenda,
    awaiting_confirmation,
    is_in_doubt,
    outweighs_luck,
)
from numabench.analysis.stats.intervals import FIRST_LOOK


def gate_agenda(evidence: Evidence) -> Agenda:
    run = evidence.run
    going = [name for name, v in run.variants.items() if run.is_ok(name) and run.is_ok(v.baseline)]
    pairs = [name for name in going if not run.variants[name].is_baseline]
    looked = judge_check(evidence, looking=True).findings
    sure = [] if run.measure.rounds else [one for one in looked if _is_sure(one, evidence)]
    doubtful = [name for name in pairs if is_in_doubt(evidence, name)]
    if regressed := [f for f in sure if f.outcome == "regression" and f.variant not in doubtful]:
        return Agenda(settled=tuple(going), confirming=_to_clear(regressed, evidence))

    unsure = {finding.variant for finding in looked if finding not in sure}
    racing = [name for name in pairs if name in unsure and not evidence.is_contradicted(name)]
    sides = [side for name in racing for side in (name, run.variants[name].baseline)]
    added = run.header.check.added if run.header.check else ()
    sides += [n for n in going if n in added and (run.measure.rounds or not evidence.samples[n])]
    settled = [name for name in pairs if name not in unsure]

    # A pair that is unclear in turns is confirmed too, since it may be a regression.
    now = judge_check(evidence)
    timed = [f.variant for f in now.findings if f.metric == "throughput" and f.ratio]
    unclear = {f.variant for f in now.findings if f.outcome == "unclear"}
    confirming = list(doubtful)
    if now.outcome == "regression":
        confirming += _to_clear([f for f in now.findings if f.outcome == "regression"], evidence)
    else:
        confirming += awaiting_confirmation(evidence, timed)
        confirming += [n for n in timed if n in unclear and evidence.is_contradicted(n)]
    return Agenda(
        racing=tuple(sides),
        settled=tuple(side for name in settled for side in (name, run.variants[name].baseline)),
        confirming=tuple(dict.fromkeys(confirming)),
        confirm_first=bool(doubtful),
    )


def _to_clear(regressions: list[Finding], evidence: Evidence) -> tuple[str, ...]:
    """The pair to confirm before a check fails, since its old side may gain from pauses.

    The regression stands if there is no time for that, or if any other is beyond such a doubt.
    """
    in_doubt = [
        finding.variant
        for finding in regressions
        if finding.metric == "throughput" and finding.variant not in evidence.confirmations
    ]
    return tuple(
        awaiting_confirmation(evidence, in_doubt[:1] if len(in_doubt) == len(regressions) else [])
    )


def _is_sure(finding: Finding, evidence: Evidence) -> bool:
    """Whether further rounds would leave a finding as it is."""
    if finding.metric not in METRICS:
        return True
    if finding.outcome == "unclear" or finding.ratio is None:
        return False
    if evidence.is_contradicted(finding.variant):
        return True
    rounds = len(evidence.pairs[finding.variant])
    return rounds >= FIRST_LOOK and outweighs_luck(finding.ratio.value, rounds)
