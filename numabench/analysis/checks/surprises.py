"""Warnings about speed-ups that are not what they seem."""

from collections.abc import Iterator
from statistics import fmean

from numabench.analysis.checks.answers import OutputCheck
from numabench.analysis.evidence import Evidence
from numabench.errors import abridged
from numabench.plan.records import Notice
from numabench.workloads.capabilities import Can

_BELIEVABLE_GAIN = 10


def contradiction_warnings(evidence: Evidence, name: str) -> Iterator[Notice]:
    found = evidence.confirmations.get(name)
    if found and found.misled and found.short_speedup:
        yield Notice(
            "short-trials-misled",
            name,
            f"its speed-up was {found.short_speedup:.2f} in short trials, but "
            f"{found.speedup.value:.2f} alone under sustained load, so only that counts; look in "
            f"{abridged(sorted(found.misled), 2)} for what gains from a pause or happens rarely, "
            "such as a buffer or a checkpoint",
        )


def implausible_gain_message(evidence: Evidence, name: str, output: OutputCheck) -> str | None:
    """Say so if a huge gain has no answer to show that the work was done.

    Only a user's function can withhold its answer, and a check asks only what got worse.
    """
    run, pairs = evidence.run, evidence.pairs.get(name)
    variant = run.variants[name]
    is_function = variant.settings.kind.is_users_code and variant.settings.can(Can.SHOW_ANSWER)
    if not pairs or not is_function or output.check != "unchecked" or run.header.check:
        return None
    if any(sample.trial.answer for sample in evidence.samples[variant.baseline]):
        return None
    step_gain = fmean(max(pair.baseline.step_s) / max(pair.own.step_s) for pair in pairs)
    gain = min(step_gain, fmean(pair.speedup for pair in pairs))
    sides = (variant, run.variants[variant.baseline])
    if gain <= _BELIEVABLE_GAIN or len({one.settings.on_gpu for one in sides}) > 1:
        return None
    return (
        f"its step is {step_gain:.0f} times as fast as its baseline's, and nothing shows that it "
        "still does the work; make the step return its result, so that the two can be compared"
    )
