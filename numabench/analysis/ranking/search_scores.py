"""What the rounds of a search have shown of its candidates. None of it is reported as the gain."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from statistics import fmean

from numabench.analysis.capacity import capacity_ratio, misses_limits
from numabench.analysis.checks.quality import QualitySummary, quality_of
from numabench.analysis.evidence import Evidence
from numabench.analysis.metrics import METRICS, THROUGHPUT
from numabench.analysis.ranking.standings import Standing, standings
from numabench.analysis.samples import Pair
from numabench.analysis.settings_applied import without_effect
from numabench.analysis.stats.intervals import RISK, Estimate, Interval, ratio_of_means
from numabench.analysis.training.ranks import summarise_ranks
from numabench.scenario.expand import BASELINE
from numabench.store.records import Stage

_OVER_LIMITS = -100
"""An offset that puts a score below that of any candidate that keeps to the limits."""
_SHORT_OF_QUALITY = 10
"""The excess of a candidate that loses too much quality, which no launch can mend."""
_LEAST_SPEEDUP = 0.1
"""The speed-up that stands for a trial which kept to its limits at no rate."""


@dataclass(frozen=True)
class Candidate:
    name: str
    round: int | None
    """The first round in which it was measured."""
    rounds: int
    gain: float | None
    """Its ratio to the baseline, in what the goal optimises."""
    items_per_s: float | None
    p50_ms: float | None
    within_limits: bool | None
    out: str | None
    """Why it cannot win, if it cannot."""
    quality: QualitySummary | None = None


@dataclass(frozen=True)
class Contribution:
    change: str
    gain: Interval | None
    """The leader's speed over that without this change; `None` if either could not run."""
    kept: bool


@dataclass(frozen=True)
class SearchSummary:
    candidates: tuple[Candidate, ...]
    contributions: tuple[Contribution, ...]
    finalists: tuple[str, ...]


class Scores:
    def __init__(self, evidence: Evidence) -> None:
        self._evidence = evidence
        self._run = evidence.run
        self._limits = self._run.header.goal.limits_to_meet(self._run.variants[BASELINE].settings)
        self._standings = standings(evidence)

    def out(self, name: str) -> str | None:
        if failure := self._run.failures.get(name):
            return failure.reason
        standing = self._standings.get(name)
        return self._barred(standing) if standing else self._run.variants[name].reason

    def _barred(self, standing: Standing) -> str | None:
        variant = self._run.variants[standing.name]
        trial = self._evidence.samples[standing.name][-1].trial
        if standing.faults:
            return standing.faults[0].message
        ranks = summarise_ranks(variant, self._evidence.samples[standing.name])
        if ranks and ranks.exchange_share is None and "sync" in variant.changed:
            return "nothing shows that its ranks exchange their gradients"
        idle = {
            *without_effect(variant, trial),
            *(standing.graph.no_effect if standing.graph else ()),
        }
        useless = variant.changed and idle >= set(variant.changed)
        return "its changes have no effect" if useless else None

    def ranked(self) -> list[str]:
        """The candidates that were measured and can win, the best first."""
        names = [
            n for n in self._run.search.choices if self._evidence.pairs.get(n) and not self.out(n)
        ]
        return sorted(names, key=self.score, reverse=True)

    def score(self, name: str) -> float:
        excess = self.excess(name)
        return math.log(self.gain(name)) if excess <= 1 else _OVER_LIMITS - math.log(excess)

    def gain(self, name: str) -> float:
        return 1 / fmean(self._times(name).values())

    def excess(self, name: str) -> float:
        """The largest of its figures, as a share of the limit on it."""
        samples, limits = self._evidence.samples[name], self._limits
        figures = {one.key: fmean(map(one.of_trial, samples)) for one in METRICS.values()}
        shares = [figures[key] / limit for key, limit in limits.items()]
        return max([*shares, _SHORT_OF_QUALITY if self.lacks_quality(name) else 0])

    def lacks_quality(self, name: str) -> bool:
        return name in self._standings and bool(self._standings[name].quality_shortfall)

    def _times(self, name: str) -> dict[int, float]:
        """For each round, its time as a share of the baseline's beside it."""
        if name == BASELINE:
            return {sample.round: 1.0 for sample in self._evidence.samples[name]}
        key = self._run.header.goal.optimize
        return {
            pair.own.round: 1 / _speedup(pair)
            if key == "throughput"
            else pair.own.percentiles_s[key] / pair.baseline.percentiles_s[key]
            for pair in self._evidence.pairs[name]
        }

    def advantage(self, name: str, other: str, rounds: Collection[int]) -> Estimate | None:
        """The speed of one candidate over another's, in those of `rounds` that they shared."""
        own, others = self._times(name), self._times(other)
        shared = [number for number in rounds if number in own and number in others]
        if not shared or self.out(other):
            return None
        return ratio_of_means([others[n] for n in shared], [own[n] for n in shared])

    def is_as_good(self, other: str, leader: str) -> bool:
        """Whether the trimming rounds show nothing that `leader` has over `other`."""
        lost = self.advantage(leader, other, self.rounds_of("trimming", leader))
        if lost is None or self.excess(other) > max(1, self.excess(leader)):
            return False
        threshold = self._run.header.measure.threshold
        certain = (lost.interval(RISK).low or 0) > 1
        return lost.value < 1 + (threshold / 3 if certain else threshold)

    def rounds_of(self, stage: Stage, leader: str | None = None) -> list[int]:
        return [
            proposal.round
            for proposal in self._run.search.proposals.values()
            if proposal.stage == stage and proposal.round <= self._run.rounds
            if leader in (None, *proposal.variants[:1])
        ]


def _speedup(pair: Pair) -> float:
    if misses_limits([pair.own]):
        return _LEAST_SPEEDUP
    return found.value if (found := capacity_ratio([pair])) else pair.speedup


def summarise_search(evidence: Evidence) -> SearchSummary:
    run, scores = evidence.run, Scores(evidence)
    finalists = run.search.finalists or ()
    kept = f",{finalists[0]}," if finalists else ""
    contributions = {}
    for number in scores.rounds_of("trimming"):
        leader = run.search.proposals[number].variants[0]
        for change, other in run.search.proposals[number].without.items():
            gain = other and scores.advantage(leader, other, scores.rounds_of("trimming", leader))
            interval = gain.interval(RISK) if gain else None
            contributions[change] = Contribution(change, interval, f",{change}," in kept)
    candidates = tuple(_candidate(evidence, scores, name) for name in run.variants)
    return SearchSummary(candidates, tuple(contributions.values()), finalists)


def _candidate(evidence: Evidence, scores: Scores, name: str) -> Candidate:
    samples = evidence.samples[name]
    if not samples:
        return Candidate(name, None, 0, None, None, None, None, scores.out(name))
    return Candidate(
        name=name,
        round=samples[0].round,
        rounds=len(samples),
        gain=scores.gain(name),
        items_per_s=THROUGHPUT.estimate(evidence, evidence.samples[name]).value,
        p50_ms=1e3 * fmean(sample.percentiles_s["p50"] for sample in samples),
        within_limits=scores.excess(name) <= 1,
        out=scores.out(name),
        quality=quality_of(evidence.run, name),
    )
