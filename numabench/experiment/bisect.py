"""A bisection: several commits take turns with the good one, until the first slow one is known."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from numabench.analysis.evidence import Evidence
from numabench.analysis.metrics import THROUGHPUT
from numabench.analysis.regression.bisection import Odds, chance_of_being_slow
from numabench.analysis.stats.intervals import FIRST_LOOK, RISK
from numabench.errors import NumabenchError
from numabench.experiment.clock import Clock
from numabench.experiment.long_rounds import long_round
from numabench.experiment.run import Experiment
from numabench.experiment.trial_length import MOST_ROUNDS, cost_of, schedule_of
from numabench.machine.git import SHORT_HASH, commit_of, commits_between
from numabench.machine.tools import LocalTools
from numabench.machine.topology import Topology
from numabench.plan.planner import make_plan, plan_of
from numabench.plan.records import Notice, Planned
from numabench.runner.group import RoundPlan
from numabench.scenario.expand import BASELINE
from numabench.scenario.reading import Scenario
from numabench.store.bisection import Culprit, Ratio, write_culprit
from numabench.store.folder import Writer
from numabench.store.records import Added

_PROBES = 4
_ROUNDS_EXPECTED = 16
_USUAL_TRIAL_S, _SHORTEST_TRIAL_S = 1.0, 0.3
_PROFILE_SHARE = 0.1
_ADVICE = "these rounds only locate a commit; bisect.json in this folder has the result"


class Bisection:
    def __init__(
        self, scenario: Scenario, variant: str, good: str, bad: str, topology: Topology
    ) -> None:
        self.good = commit_of(scenario.directory, good)
        self.commits = commits_between(scenario.directory, good, bad)
        self.culprit = Culprit(None, tuple(self.commits), None)
        """What the rounds so far allow."""
        plan = make_plan(scenario, topology, LocalTools(topology), [variant])
        self._template = next(planned for planned in plan.variants if planned.name == variant)
        if self._template.status != "ok":
            raise NumabenchError(f"{variant} cannot run here: {self._template.reason}")
        measure = scenario.measure.model_copy(update={"rounds": None})
        goal = scenario.goal.for_comparing([self._template.settings])
        self.scenario = replace(
            scenario, name=f"{scenario.name}-bisect", goal=goal, measure=measure
        )
        plan = plan_of((self._at(self.good),), topology)
        plan = replace(plan, warnings=(*plan.warnings, Notice("bisection", None, _ADVICE)))
        reserve_s = _PROFILE_SHARE * measure.budget_s
        self.experiment = Experiment(plan, self._rounds, reserve_s=reserve_s)

    def name_of(self, commit: str) -> str:
        return BASELINE if commit == self.good else commit[:SHORT_HASH]

    def parent_of(self, commit: str) -> str:
        return [self.good, *self.commits][self.commits.index(commit)]

    def _at(self, commit: str) -> Planned:
        settings = self._template.settings.model_copy(update={"revision": commit})
        name = self.name_of(commit)
        return replace(
            self._template, name=name, baseline=BASELINE, settings=settings, generated=False
        )

    def _rounds(self, writer: Writer, evidence: Evidence, clock: Clock) -> Iterator[RoundPlan]:
        self._writer, self._evidence, self._clock = writer, evidence, clock
        self._template = writer.run.variants[BASELINE]  # Its largest batch is known by now.
        while not writer.run.halted and writer.run.next_round <= MOST_ROUNDS:
            runnable, odds = self._weigh()
            if not runnable:
                return
            if odds.sure_of is None or writer.run.rounds < 2:
                indices = {
                    *odds.probes(_PROBES),
                    *([] if writer.run.rounds > 1 else [odds.none - 1]),
                }
                round_plan = self._round_of([runnable[index] for index in sorted(indices)])
            elif odds.sure_of == odds.none:  # A stall may still hide from short trials.
                round_plan = long_round(evidence, [self.name_of(runnable[-1])], clock)
            else:
                yield from self._prove(runnable[odds.sure_of])
                return
            if round_plan is None:
                return
            yield round_plan

    def _weigh(self) -> tuple[list[str], Odds]:
        """The commits that are not known to fail, and their odds. It updates `culprit`."""
        evidence, run = self._evidence, self._evidence.run
        runnable = [commit for commit in self.commits if self.name_of(commit) not in run.failures]
        slow = {
            index: chance_of_being_slow(evidence, name, run.header.gate.throughput)
            for index, name in enumerate(map(self.name_of, runnable))
            if (pairs := evidence.pairs.get(name))
            if pairs[-1].own.long or not evidence.contradictions
        }
        odds = Odds.given(len(runnable), slow)
        indices = odds.plausible() if odds.sure_of is None else [odds.sure_of]
        candidates = [commit for index in indices for commit in self._standing_for(runnable, index)]
        if not candidates and odds.sure_of is None:  # No regression is likely, but not shown.
            candidates = runnable
        self._narrow_to(Culprit(None, tuple(candidates), None))
        return runnable, odds

    def _narrow_to(self, culprit: Culprit) -> None:
        self.culprit = culprit
        write_culprit(self._writer.run.folder, culprit)

    def _standing_for(self, runnable: list[str], index: int) -> list[str]:
        """A commit and those just before it that cannot run, any of which may be to blame."""
        start = self.commits.index(runnable[index - 1]) + 1 if index else 0
        end = self.commits.index(runnable[index]) + 1 if index < len(runnable) else None
        return self.commits[start:end]

    def _prove(self, commit: str) -> Iterator[RoundPlan]:
        """Measure the commit beside its parent anew, until it is shown to be the slower."""
        evidence, parent = self._evidence, self.parent_of(commit)
        first_round, sides = evidence.run.next_round, [parent, commit]
        while len(self.culprit.candidates) == 1 and (round_plan := self._round_of(sides)):
            yield round_plan
            pairs = evidence.pairs_between(*map(self.name_of, sides))
            fresh = [pair for pair in pairs if pair.own.round >= first_round]
            ratio = THROUGHPUT.ratio(evidence, fresh).interval(RISK) if fresh else None
            self._weigh()
            if self.culprit.candidates == (commit,) and ratio and (ratio.high or 1) < 1:
                self._narrow_to(Culprit(commit, (commit,), Ratio(**vars(ratio))))
                if len(fresh) >= FIRST_LOOK:
                    return
            elif self.culprit.candidates != (commit,):  # The fresh rounds point elsewhere.
                yield from self._rounds(self._writer, evidence, self._clock)
                return

    def _round_of(self, commits: Sequence[str]) -> RoundPlan | None:
        evidence, run, clock = self._evidence, self._evidence.run, self._clock
        for commit in commits:
            if self.name_of(commit) not in run.variants:
                self._writer.append(Added(self._at(commit), (self.commits.index(commit),)))
        variants = [
            run.variants[name] for name in dict.fromkeys(map(self.name_of, [self.good, *commits]))
        ]
        cost, trial_s = cost_of(evidence.groups), _USUAL_TRIAL_S
        if cost:
            each_s = run.measure.budget_s / _ROUNDS_EXPECTED / len(variants)
            trial_s = min(max(trial_s, 2 * cost.overhead_s), cost.affords(each_s))
        length = clock.length(run.measure.min_time or max(trial_s, _SHORTEST_TRIAL_S))
        if evidence.contradictions:  # Only long trials show this regression.
            long_s = min(group.trial_s for group in evidence.groups if group.long)
            long_s = min(long_s, run.measure.budget_s / _ROUNDS_EXPECTED / 2)
            steps = run.measure.long_steps
            length = replace(clock.length(long_s), least_steps=steps, most_s=long_s)
        if cost and len(variants) * cost.of(length.trial_s) > clock.left_s:
            return None
        timeouts = clock.timeouts(len(variants))
        return RoundPlan(run.next_round, variants, schedule_of(run.header), length, timeouts)
