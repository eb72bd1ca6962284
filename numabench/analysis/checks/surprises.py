"""Warnings about a speed-up that is not what it seems."""

from collections.abc import Iterator
from statistics import fmean

from numabench.analysis.evidence import Evidence
from numabench.plan.records import Notice, Planned

_BELIEVABLE_GAIN = 10


def surprise_warnings(variant: Planned, evidence: Evidence) -> Iterator[Notice]:
    name, pairs = variant.name, evidence.pairs.get(variant.name)
    if not pairs:
        return
    if found := evidence.contradictions.get(name):
        yield Notice(
            "short-trials-misled",
            name,
            f"its speed-up was {found.short.value:.2f} in short trials, but "
            f"{found.speedup(pairs).value:.2f} in long ones, so only the long ones count; look in "
            f"{found.cause} for what happens rarely or late, such as a checkpoint",
        )
    baseline = evidence.run.variants[variant.baseline]
    step_gain = fmean(max(pair.baseline.step_s) / max(pair.own.step_s) for pair in pairs)
    gain = min(step_gain, fmean(pair.speedup for pair in pairs))
    engines = {(one.settings.on_gpu, one.settings.runtime) for one in (variant, baseline)}
    if gain > _BELIEVABLE_GAIN and len(engines) == 1:
        yield Notice(
            "implausible-gain",
            name,
            f"its step is {step_gain:.0f} times as fast as its baseline's, which settings rarely "
            "achieve; check that it still does the work, and does not return a cached result",
        )
