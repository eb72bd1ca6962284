"""Where each variant stands against its baseline and the goal."""

import math
from dataclasses import dataclass, replace

from numabench.analysis.checks.duplicates import find_duplicates
from numabench.analysis.checks.graph_changes import GraphSummary, summarise_graphs
from numabench.analysis.checks.quality import quality_shortfall
from numabench.analysis.checks.trust import Fault, find_faults
from numabench.analysis.evidence import Evidence
from numabench.analysis.metrics import METRICS, figures_of, speedups_of
from numabench.analysis.stats.intervals import Estimate, Interval, Risk, Verdict, verdict_of

_PAR = Interval(1, 1, 1)


@dataclass(frozen=True)
class Standing:
    name: str
    baseline: str
    risk: float
    estimate: Estimate | None
    """The estimate behind `speedup`; `None` for a baseline."""
    speedup: Interval
    verdict: Verdict | None
    gain: Interval | None
    """The ratio in what the goal optimises. It is `None` if a percentile has too few steps."""
    gain_verdict: Verdict | None
    meets_limits: bool | None
    """Whether it meets the limits, including that on quality; `None` while one is undecided."""
    quality_shortfall: str | None
    faults: tuple[Fault, ...]
    graph: GraphSummary | None
    same_as: str | None = None
    """The variant that it turned out to be. It then has that variant's speed-up."""

    @property
    def inert(self) -> bool:
        return self.graph is not None and self.graph.inert

    @property
    def barred(self) -> bool:
        """Whether it cannot win, however fast it is."""
        return bool(self.faults) or self.inert or self.same_as is not None

    @property
    def eligible(self) -> bool:
        return self.meets_limits is True and not self.barred

    @property
    def settled(self) -> bool:
        out = self.barred or self.meets_limits is False
        decided = self.meets_limits is not None and self.gain_verdict != "unclear"
        return self.inert or (self.verdict != "unclear" and (out or decided))


def compared_variants(evidence: Evidence) -> list[str]:
    """The variants that share the run's risk: all that ran, except baselines and duplicates."""
    run, duplicates = evidence.run, find_duplicates(evidence)
    return [
        variant.name
        for variant in run.variants.values()
        if not variant.is_baseline and variant.name not in duplicates
        if run.is_ok(variant.name) or evidence.samples[variant.name]
    ]


def risk_of(evidence: Evidence) -> Risk:
    run = evidence.run
    return Risk(len(compared_variants(evidence)), run.measure.rounds is not None, run.extensions)


def risk_level(evidence: Evidence, risk: Risk, name: str, *, looking: bool) -> float:
    """The risk of a variant's intervals, which is lower if its own rounds may have stopped it."""
    # A contradicted variant no longer rests on the rounds that stopped it.
    stopped = name in evidence.run.stopped and not evidence.is_contradicted(name)
    rounds = len(evidence.pairs.get(name) or evidence.samples[name])
    return risk.at_look(rounds) if looking or stopped else risk.at_end()


def standings(evidence: Evidence, *, looking: bool = False) -> dict[str, Standing]:
    """Each variant's standing. `looking` is for deciding whether to stop, and widens intervals."""
    run = evidence.run
    risk, speedups = risk_of(evidence), speedups_of(evidence)
    graphs = summarise_graphs(evidence)
    result = {}
    for name, variant in run.variants.items():
        # The rounds before a baseline failed still hold for its variants.
        if evidence.samples[name] and (run.is_ok(name) or variant.is_baseline):
            level = risk_level(evidence, risk, name, looking=looking)
            result[name] = _standing(evidence, name, speedups.get(name), graphs.get(name), level)
    for name, original in find_duplicates(evidence).items():
        result[name] = _as_duplicate(result[name], result[original])
    return result


def _as_duplicate(own: Standing, original: Standing) -> Standing:
    return replace(
        own,
        same_as=original.name,
        estimate=None,
        speedup=original.speedup,
        verdict=original.verdict or "same",
        gain=original.gain,
        gain_verdict=original.gain_verdict or "same",
        meets_limits=original.meets_limits,
    )


def _standing(
    evidence: Evidence,
    name: str,
    estimate: Estimate | None,
    graph: GraphSummary | None,
    risk: float,
) -> Standing:
    header, variant = evidence.run.header, evidence.run.variants[name]
    metric, threshold = header.goal.optimize, header.measure.threshold
    limits = header.goal.limits_to_meet(variant.settings)
    figures = figures_of(evidence, name) if limits else {}
    meets = [_meets(figures.get(key), limit, risk) for key, limit in limits.items()]
    shortfall = quality_shortfall(evidence, name)
    meets.append(not shortfall)

    speedup, gain = _PAR, _PAR if variant.is_baseline else None
    if estimate:
        gained = METRICS[metric].gain(evidence, evidence.pairs[name])
        speedup, gain = estimate.interval(risk), gained.interval(risk) if gained else None

    def verdict(interval: Interval | None) -> Verdict | None:
        found = verdict_of(interval or Interval(1), threshold)
        # The same graph under the same launch can differ only by chance.
        by_chance = graph and graph.inert and found in ("faster", "slower")
        return None if variant.is_baseline else "unclear" if by_chance else found

    return Standing(
        name=name,
        baseline=variant.baseline,
        risk=risk,
        estimate=estimate,
        speedup=speedup,
        verdict=verdict(speedup),
        gain=gain,
        gain_verdict=verdict(gain),
        meets_limits=False if False in meets else None if None in meets else True,
        quality_shortfall=shortfall,
        faults=find_faults(evidence, name),
        graph=graph,
    )


def _meets(figure: Estimate | None, limit: float, risk: float) -> bool | None:
    interval = figure.interval(risk) if figure else Interval(math.nan)
    if interval.low is None or interval.high is None or interval.low <= limit < interval.high:
        return None
    return interval.high <= limit
