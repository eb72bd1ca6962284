"""A bisection: several commits take turns with the good one, until the first slow one is known."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from numabench.analysis.checks.trust import unconfirmed_reason
from numabench.analysis.evidence import Evidence
from numabench.analysis.metrics import THROUGHPUT
from numabench.analysis.regression.bisection import Odds, chance_of_being_slow, timing_fault
from numabench.analysis.scheduling.agenda import Agenda, awaiting_confirmation
from numabench.analysis.stats.intervals import FIRST_LOOK, RISK, Estimate
from numabench.errors import NumabenchError
from numabench.experiment.loop import RoundLoop
from numabench.experiment.run import Experiment
from numabench.experiment.side_plans import SidePlanner
from numabench.machine.topology import Topology
from numabench.plan.planner import plan_of
from numabench.plan.records import Notice, Planned
from numabench.report.culprit import Culprit, write_culprit
from numabench.scenario.expand import BASELINE
from numabench.scenario.starter import read_bare
from numabench.sides.side import Side, side_at
from numabench.sources.git import SHORT_HASH, commit_of, commits_between, first_adding
from numabench.store.records import Proposal
from numabench.store.run import Run

_PROBES = 4
"""How many commits a round measures. They divide the candidates by five, and fit one group."""
_ROUNDS_EXPECTED = 16
"""Noisy rounds take about this many to narrow down a few hundred commits and prove the result."""
_PROFILE_SHARE = 0.05
"""The part of the budget that is kept for finding the ops that got slower."""
_ADVICE = "these rounds only locate a commit; bisect.json in this folder has the result"


@dataclass(frozen=True)
class Span:
    """The revisions to search between, as the user named them."""

    good: str
    bad: str


class Bisection:
    def __init__(
        self, source: str, overrides: Sequence[str], span: Span, variant: str, topology: Topology
    ) -> None:
        scenario = read_bare(source, overrides)
        self.good = commit_of(scenario.directory, span.good)
        self.commits = commits_between(scenario.directory, span.good, span.bad)
        self._planner = SidePlanner(source, scenario, topology)
        self._overrides, self._variant = overrides, variant
        try:
            template = self._planned(self.good)
        except NumabenchError as error:
            raise NumabenchError(f"in {span.good}: {error}") from None
        if template.status != "ok":
            raise NumabenchError(f"{variant} cannot run here: {template.reason}")
        measure = scenario.measure.model_copy(update={"rounds": None})
        goal = scenario.goal.for_comparing([template.settings])
        self.scenario = replace(
            scenario, name=f"{scenario.name}-bisect", goal=goal, measure=measure, quality=None
        )
        plan = plan_of((template,), topology)
        plan = replace(plan, warnings=(*plan.warnings, Notice("bisection", None, _ADVICE)))
        reserve_s = _PROFILE_SHARE * measure.budget_s
        self.experiment = Experiment(plan, self._agenda, reserve_s=reserve_s)

    def name_of(self, commit: str) -> str:
        return BASELINE if commit == self.good else commit[:SHORT_HASH]

    def parent_of(self, commit: str) -> str:
        return [self.good, *self.commits][self.commits.index(commit)]

    def _planned(self, commit: str) -> Planned:
        """The variant as that commit's own scenario has it."""
        side = side_at(self._planner.today.directory, commit)
        plan = self._planner.plan(side, self._overrides, [self._variant], self._scenario_of(side))
        planned = next(one for one in plan.variants if one.name == self._variant)
        return replace(planned, name=self.name_of(commit), baseline=BASELINE, generated=False)

    def _scenario_of(self, side: Side) -> Path | None:
        """The commit's scenario file; or its first later version; or `None` for today's."""
        file = self._planner.file_in(side)
        if not file or file.exists():
            return file
        name = file.relative_to(side.root)
        first = first_adding(side.repository, name, side.commit or "", self.commits[-1])
        return side_at(self._planner.today.directory, first).root / name if first else None

    def _beside(self, good: Planned, commit: str) -> Planned:
        try:
            planned = self._planned(commit)
        except NumabenchError as error:
            settings = good.settings.model_copy(update={"revision": commit})
            failed = replace(good, status="failed", reason=str(error), compiled=None)
            return replace(failed, name=self.name_of(commit), settings=settings)
        if planned.settings.batch == "max" and good.largest:  # One search serves all commits.
            settings = planned.settings.model_copy(update={"batch": good.settings.batch})
            return replace(planned, settings=settings, largest=good.largest)
        return planned

    def _agenda(self, loop: RoundLoop) -> Agenda:
        evidence, run = loop.evidence, loop.evidence.run
        culprit, (runnable, odds) = self.culprit(evidence), self._weigh(evidence)
        write_culprit(run.folder, culprit)
        if not runnable:
            return Agenda()
        newest = self.name_of(runnable[-1])
        if odds.sure_of is None or run.rounds < 2:
            indices = {*odds.probes(_PROBES), *([odds.none - 1] if run.rounds < 2 else [])}
            return self._measuring(loop, [runnable[index] for index in sorted(indices)])
        if odds.sure_of == odds.none:  # A stall may still hide from short trials.
            return Agenda(confirming=tuple(awaiting_confirmation(evidence, [newest])))
        commit = runnable[odds.sure_of]
        proof = self._proof(evidence, commit)
        if len(culprit.candidates) > 1 or culprit.fault:
            return Agenda()
        if culprit.commit and proof and proof.rounds >= FIRST_LOOK:
            name = self.name_of(commit)  # The good commit may be the one that gains from pauses.
            untried = [] if name in evidence.confirmations else [name]
            return Agenda(confirming=tuple(awaiting_confirmation(evidence, untried)))
        agenda = self._measuring(loop, [self.parent_of(commit), commit])
        loop.writer.append(Proposal(run.next_round, "proving", (self.name_of(commit),)))
        return agenda

    def _measuring(self, loop: RoundLoop, commits: list[str]) -> Agenda:
        run = loop.evidence.run
        for commit in commits:
            if self.name_of(commit) not in run.variants:
                planned = self._beside(run.variants[BASELINE], commit)
                loop.admit(planned, (self.commits.index(commit),))
        names = [name for name in map(self.name_of, commits) if name != BASELINE]
        if not all(map(run.is_ok, names)):  # One could not be made ready, which changes the odds.
            return self._agenda(loop)
        rounds = max(_ROUNDS_EXPECTED - len(run.groups), 2)
        if _needs_sustained_trials(loop.evidence):
            return Agenda(confirming=tuple(names), rounds=rounds)
        newest = [self.name_of(commit) for commit in self._runnable(run)[-1:]]
        may_find_none = newest[0] in names and loop.evidence.samples[newest[0]]
        confirming = awaiting_confirmation(loop.evidence, newest if may_find_none else [])
        return Agenda((BASELINE, *names), confirming=tuple(confirming), rounds=rounds)

    def _runnable(self, run: Run) -> list[str]:
        """The commits that are not known to fail."""
        names = {commit: self.name_of(commit) for commit in self.commits}
        return [c for c, name in names.items() if name not in run.variants or run.is_ok(name)]

    def _weigh(self, evidence: Evidence) -> tuple[list[str], Odds]:
        """The commits that are not known to fail, and the odds that each is the first slow one."""
        runnable, sustained = self._runnable(evidence.run), _needs_sustained_trials(evidence)
        slow = {
            index: chance_of_being_slow(evidence, name, evidence.run.header.gate.throughput)
            for index, name in enumerate(map(self.name_of, runnable))
            if evidence.pairs.get(name) and (name in evidence.confirmations or not sustained)
        }
        return runnable, Odds.given(len(runnable), slow)

    def culprit(self, evidence: Evidence) -> Culprit:
        """The first slow commit, or the candidates that the rounds so far leave."""
        runnable, odds = self._weigh(evidence)
        indices = odds.plausible() if odds.sure_of is None else [odds.sure_of]
        candidates = [commit for index in indices for commit in self._standing_for(runnable, index)]
        if not candidates and (
            odds.sure_of is None or unconfirmed_reason(evidence, self.name_of(runnable[-1]))
        ):
            candidates = runnable  # No regression is likely, but that is not shown.
        if len(candidates) != 1 or self.name_of(candidates[0]) not in evidence.run.variants:
            return Culprit(None, tuple(candidates), None)
        if fault := timing_fault(evidence, self.name_of(candidates[0])):
            return Culprit(candidates[0], tuple(candidates), None, fault.message)
        proof = self._proof(evidence, candidates[0])
        if proof and (ratio := proof.interval(RISK)).high and ratio.high < 1:
            return Culprit(candidates[0], tuple(candidates), ratio)
        return Culprit(None, tuple(candidates), None)

    def _proof(self, evidence: Evidence, commit: str) -> Estimate | None:
        """The commit's throughput over its parent's, from rounds that had no part in finding it."""
        name, proposals = self.name_of(commit), evidence.run.search.proposals
        if not (rounds := {n for n, proposal in proposals.items() if name in proposal.variants}):
            return None
        parent = self.name_of(self.parent_of(commit))
        pairs = evidence.through_baseline(evidence.all_pairs, parent, name)
        fresh = [pair for pair in pairs if pair.own.round in rounds]
        return THROUGHPUT.ratio(evidence, fresh) if fresh else None

    def _standing_for(self, runnable: list[str], index: int) -> list[str]:
        """A commit and those just before it that cannot run, any of which may be to blame."""
        start = self.commits.index(runnable[index - 1]) + 1 if index else 0
        end = self.commits.index(runnable[index]) + 1 if index < len(runnable) else None
        return self.commits[start:end]


def _needs_sustained_trials(evidence: Evidence) -> bool:
    """Whether the regression is one that short trials have missed."""
    return any(found.misled and found.short_speedup for found in evidence.confirmations.values())
