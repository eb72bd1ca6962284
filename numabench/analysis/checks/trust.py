"""Whether a variant's figures may be trusted. Winners, gates, history, searches and exports ask."""

from dataclasses import dataclass

from numabench.analysis.checks.answers import check_output
from numabench.analysis.checks.placement import judge_placement
from numabench.analysis.checks.serving import over_limit_message, overload_message
from numabench.analysis.checks.trends import slowing_beside_baseline
from numabench.analysis.evidence import Evidence
from numabench.analysis.training.ranks import unsynced_message


@dataclass(frozen=True)
class Fault:
    """A reason why a variant cannot win, and why its figures cannot be compared with others."""

    code: str
    """The code of its warning."""
    label: str
    """The word that stands in place of its verdict."""
    message: str


def find_faults(evidence: Evidence, name: str) -> tuple[Fault, ...]:
    trials = [sample.trial for sample in evidence.samples[name]]
    placement = judge_placement(evidence.run.variants[name], trials, evidence.run.header)
    output, faults = check_output(evidence, name), []
    if placement and not placement.ok:
        message = f"misplaced: {placement.reason}; does the workload bind itself?"
        faults.append(Fault("misplaced", "misplaced", message))
    if output.check == "failed" and not output.changed:
        faults.append(Fault("wrong-output", "wrong", f"a wrong answer: {output.reason}"))
    if unsynced := unsynced_message(evidence.run.variants[name], evidence.samples[name]):
        faults.append(Fault("not-synced", "not synced", unsynced))
    if rise := slowing_beside_baseline(evidence, name):
        message = (
            f"its steps get {rise - 1:.0%} slower within a trial while its baseline's do not, so "
            "its speed depends on how long it runs"
        )
        faults.append(Fault("slowing", "slowing", message))
    if overload := overload_message(evidence, name):
        faults.append(Fault("overloaded", "overloaded", overload))
    if over_limit := over_limit_message(evidence, name):
        faults.append(Fault("over-limit", "over limit", over_limit))
    return tuple(faults)
