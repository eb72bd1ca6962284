"""Whether a variant's figures may be trusted. Winners, gates, history, searches and exports ask."""

from dataclasses import dataclass

from numabench.analysis.checks.answers import check_output
from numabench.analysis.checks.placement import judge_placement
from numabench.analysis.checks.serving import (
    errors_message,
    load_test_message,
    over_limit_message,
    overload_message,
)
from numabench.analysis.checks.surprises import implausible_gain_message
from numabench.analysis.checks.trends import (
    growth_message,
    has_grown_once,
    slowing_message,
    warming_message,
)
from numabench.analysis.checks.trial_health import backlog_message
from numabench.analysis.confirmation import ASSURED_SHARE
from numabench.analysis.evidence import Evidence
from numabench.analysis.training.ranks import unsynced_message
from numabench.store.run import Run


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
    variant, samples = evidence.run.variants[name], evidence.samples[name]
    doubts = [
        ("not-synced", "not synced", unsynced_message(variant, samples)),
        ("work-after-step", "unfinished", backlog_message(samples)),
        ("slowing", "slowing", slowing_message(evidence, name)),
        ("unsettled", "unsettled", warming_message(evidence, name)),
        ("memory-growth", "leaking", growth_message(evidence, name)),
        ("implausible-gain", "implausible", implausible_gain_message(evidence, name, output)),
        ("failed-requests", "errors", errors_message(evidence, name)),
        ("failed-load-test", "did not hold", load_test_message(evidence.run, name)),
        ("overloaded", "overloaded", overload_message(evidence, name)),
        ("over-limit", "over limit", over_limit_message(evidence, name)),
    ]
    return (*faults, *(Fault(code, label, message) for code, label, message in doubts if message))


def is_confirmed(evidence: Evidence, name: str) -> bool:
    """Whether a variant's speed-up is known from trials that ran alone and without pauses."""
    if any(sample.trial.whole for sample in evidence.samples[name]):
        return True  # Each of its steps is a whole process, which nothing interrupts.
    if name not in evidence.confirmations or evidence.confirmations[name].agrees is None:
        return False
    if has_grown_once(evidence, name) or evidence.confirmations[name].may_be_drift:
        return False
    # A pipeline's unbroken first trials do only if they were as long as confirming ones must be.
    measure, pairs = evidence.run.measure, evidence.all_pairs[name]
    return any(pair.own.confirming for pair in pairs) or all(
        sample.steps >= measure.long_steps or sample.timed_s >= ASSURED_SHARE * measure.budget_s
        for sample in (pairs[0].own, pairs[0].baseline)
    )


def unconfirmed_reason(evidence: Evidence, name: str) -> str | None:
    """Why a result that rests on this variant does not stand yet, if it does not."""
    if not evidence.run.confirms or is_confirmed(evidence, name):
        return None
    if has_grown_once(evidence, name):
        return f"the memory of {name} grew under sustained load, and no second trial shows why"
    if (found := evidence.confirmations.get(name)) and (found.agrees is None or found.may_be_drift):
        return (
            f"alone and without pauses, {name} did not bear out its short trials (its speed-up was "
            f"{found.speedup.value:.2f}), in too few rounds to tell that from the machine's drift"
        )
    return f"the run ended before the speed-up of {name} could be measured alone and without pauses"


def needs_load_test(run: Run, name: str) -> bool:
    """Whether a variant, should it win, has to hold its limits under real arrivals."""
    settings = run.variants[name].settings
    is_race = not run.header.check and not run.search.choices and not settings.revision
    return bool(run.confirms and is_race and settings.rate and run.header.goal.latency_limits)


def unheld_reason(run: Run, name: str) -> str | None:
    """Why a winner has no rate that it was seen to hold, if it should have one."""
    found = run.load_tests.get(name)
    if not needs_load_test(run, name) or (found and found.passed):
        return None
    return f"the run ended before {name} had held a rate under real arrivals"
