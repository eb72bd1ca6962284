"""The rounds of a search: explore the space, race the best, and trim the leader."""

from collections.abc import Sequence

from numabench.analysis.evidence import QUANTILES
from numabench.analysis.ranking.search_scores import Scores
from numabench.analysis.scheduling.agenda import Agenda
from numabench.analysis.scheduling.costs import round_cost
from numabench.analysis.scheduling.scheduler import trial_seconds
from numabench.analysis.stats.intervals import steps_needed
from numabench.errors import NumabenchError
from numabench.experiment.loop import FEWEST_SEARCH_TRIALS, RoundLoop
from numabench.experiment.search.sampler import suggestions
from numabench.experiment.search.space import Space, changed_axes, with_value
from numabench.scenario.changes import name_of
from numabench.scenario.expand import BASELINE
from numabench.scenario.values.kinds import duration
from numabench.store.records import Choice, Proposal, Stage

_ENDS: dict[Stage, float] = {"exploring": 0.5, "racing": 0.6, "trimming": 0.75}
"""The share of the budget after the first round that is spent when each stage ends."""
_BEFORE_LOAD_TEST = 0.6
"""The part of the budget that `_ENDS` divides, if the winner also needs a load test."""
_SCREENED = 0.3
"""The share of the budget in which each change is tried alone, before any are combined."""
PROOF_SHARE = 0.15
"""The least that is left for the proof, even if a round has to be cut short."""
_FEWEST_IMPORTS = 4
"""About how many different command lines, and so imports, the usual candidates have."""
_GROUP = 6
"""The most candidates in a round. More would leave the sampler too few results to learn from."""
_RACERS, _REPEATS = 4, 5
"""How many of the best are measured again, and how often at most, to undo a lucky trial."""
_SPARE = 0.9
"""The share of a limit above which a candidate's whole interval may not fit within it."""
_AS_BRIEF_AS_USEFUL = 10_000
"""More rounds than any budget holds. Exploring asks for them, to get the briefest trials."""
_UNTIMED = 1.2
"""How many times as long turns take as the steps in them that count."""


class Search:
    def __init__(self, space: Space, loop: RoundLoop) -> None:
        self._space = space
        self._loop = loop
        self._evidence = loop.evidence
        self._run = run = loop.writer.run
        self._measure = run.header.measure
        has_load_test = self._measure.confirms and space.baseline.settings.rate
        share = _BEFORE_LOAD_TEST if has_load_test and run.header.goal.latency_limits else 1
        self._searching_s = share * self._measure.budget_s
        self._repeats = self._measure.rounds or _REPEATS
        choices = {BASELINE: space.origin} | run.search.choices
        self._launches = {space.launch(choice): name for name, choice in choices.items()}

    def agenda(self) -> Agenda:
        """The candidates to measure next, from the earliest stage that has not ended."""
        if not self._run.rounds:
            return self._proposing("exploring", [], _AS_BRIEF_AS_USEFUL)
        self._refuse_short_budget()
        scores = Scores(self._evidence)
        return self._explore(scores) or self._race(scores) or self._trim(scores) or Agenda()

    def hand_over(self) -> None:
        finalists = self._finalists(Scores(self._evidence))
        self._loop.writer.append(Proposal(self._run.rounds + 1, "proving", finalists))

    def _refuse_short_budget(self) -> None:
        if self._run.rounds != 1:
            return
        trial_s, goal = self._candidate_s, self._run.header.goal
        needs = {
            f"a trial takes {trial_s:.1f} s": FEWEST_SEARCH_TRIALS * trial_s
            + _FEWEST_IMPORTS * self._import_s
        }
        step_s = max(self._evidence.samples[BASELINE][0].step_s)
        for key in goal.percentiles:
            steps = steps_needed(QUANTILES[key])
            reason = f"{key} needs {steps} steps of {1e3 * step_s:.0f} ms from each side"
            needs[reason] = _UNTIMED * 2 * steps * step_s / PROOF_SHARE
        reason, needed_s = max(needs.items(), key=lambda need: need[1])
        if needed_s > self._measure.budget_s:
            raise NumabenchError(
                f"{reason}, so a budget of {duration(self._measure.budget_s)} is too short to "
                f"search and prove in; --budget {duration(1.5 * needed_s)} would do"
            )

    def _explore(self, scores: Scores) -> Agenda | None:
        each_s = self._candidate_s
        left_s = self._left_s("exploring") - each_s
        if self._reached("racing") or left_s < each_s:
            return None
        run = self._run
        names = [
            name
            for name in run.search.choices
            if run.is_ok(name) and not self._evidence.samples[name]
        ]
        screening = self._loop.clock.elapsed_s < self._at_s(_SCREENED)
        for choice in suggestions(self._space, run, scores, screening=screening):
            # Until each change is tried alone, a combination could hold one that stalls.
            unscreened = any(len(changed_axes(run.search.choices[name])) == 1 for name in names)
            full = len(names) >= _GROUP or left_s < each_s * (len(names) + 1)
            if full or (screening and unscreened and len(changed_axes(choice)) > 1):
                break
            parents, began_s = self._parents(), self._loop.clock.elapsed_s
            if self._space.launch(choice) not in self._launches and (name := self._admit(choice)):
                names.append(name)
                left_s -= self._import_s * (self._parents() - parents)
            left_s -= self._loop.clock.elapsed_s - began_s  # Quantising and scoring take long.
        return self._proposing("exploring", names, _AS_BRIEF_AS_USEFUL) if names else None

    def _parents(self) -> int:
        """The number of distinct command lines and environments. Each imports TensorFlow anew."""
        variants = self._run.variants.values()
        return len({(i.command, *v.env.items()) for v in variants for i in v.instances})

    @property
    def _import_s(self) -> float:
        startup = self._evidence.samples[BASELINE][0].trial.startup
        return startup.import_s if startup else 0

    def _race(self, scores: Scores) -> Agenda | None:
        """Measure the best few again, since a first measurement may have been luck."""
        done, ranked = len(scores.rounds_of("racing")), scores.ranked()
        near = -3 * self._measure.threshold * (1 if done else 2)
        names = [n for n in ranked[:_RACERS] if scores.score(n) - scores.score(ranked[0]) > near]
        if self._reached("trimming") or done >= self._repeats or len(names) <= 1:
            return None
        if not self._has_room("racing", names):
            return None
        return self._proposing("racing", names, self._repeats - done)

    def _trim(self, scores: Scores) -> Agenda | None:
        """Undo each of the leader's changes in turn, to see what it adds."""
        leader = self._leader(scores)
        if leader and len(scores.rounds_of("trimming", leader)) >= self._repeats:
            leader = self._trimmed(scores, leader)
        done = len(scores.rounds_of("trimming", leader))
        if not leader or leader == BASELINE or done >= self._repeats:
            return None
        if scores.gain(leader) < 1 - 2 * self._measure.threshold and scores.excess(BASELINE) <= 1:
            return None  # There is no gain to explain.
        choice, without = self._run.search.choices[leader], {}
        needed = choice
        for axis in changed_axes(choice):
            other = self._admit(with_value(choice, axis, 0)) or ""
            without[name_of(self._space.axes[axis][choice[axis]])] = other
            if other and scores.is_as_good(other, leader):
                needed = with_value(needed, axis, 0)
        others = dict.fromkeys([leader, *without.values(), self._admit(needed)])
        names = [name for name in others if name and name != BASELINE and not scores.out(name)]
        if not self._has_room("trimming", names) and (done or self._left_s("trimming") < 0):
            return None
        return self._proposing("trimming", names, self._repeats - done, without)

    def _leader(self, scores: Scores) -> str | None:
        if trimming := scores.rounds_of("trimming"):
            leader = self._run.search.proposals[trimming[-1]].variants[0]
            if not scores.out(leader):
                return leader
        ranked, samples = scores.ranked(), self._evidence.samples
        raced = [name for name in ranked[:_RACERS] if len(samples[name]) > 1]
        return next(iter(raced if scores.rounds_of("racing") and raced else ranked), None)

    def _trimmed(self, scores: Scores, leader: str) -> str:
        """The candidate with the fewest changes that is shown to be as good as the leader."""
        choices = self._run.search.choices
        rounds = [self._run.search.proposals[n] for n in scores.rounds_of("trimming", leader)]
        others = {name for proposal in rounds for name in proposal.variants[1:]}
        fit = [leader, *(name for name in sorted(others) if scores.is_as_good(name, leader))]
        return min(fit, key=lambda name: (len(changed_axes(choices[name])), -scores.score(name)))

    def _finalists(self, scores: Scores) -> tuple[str, ...]:
        """The best candidate and, if that is near a limit, one with more room to spare."""
        leader = self._leader(scores)
        if leader is None:
            return ()
        best = self._trimmed(scores, leader)
        spare = [name for name in scores.ranked() if scores.excess(name) <= _SPARE]
        return (best, *spare[:1]) if scores.excess(best) > _SPARE else (best,)

    def _admit(self, choice: Choice) -> str | None:
        """The name of the variant that has this launch, if it can run."""
        launch = self._space.launch(choice)
        if launch is not None and launch not in self._launches:
            choice = self._space.shortest(choice)
            planned = self._space.plan(choice)
            assert planned
            self._loop.admit(planned, choice)
            self._launches[launch] = planned.name
        name = self._launches.get(launch)
        return name if name and self._run.is_ok(name) else None

    def _reached(self, stage: Stage) -> bool:
        later = list(_ENDS)[list(_ENDS).index(stage) :]
        return any(proposal.stage in later for proposal in self._run.search.proposals.values())

    @property
    def _candidate_s(self) -> float:
        """The wall time of one brief trial, going by the baseline's."""
        brief_s = trial_seconds(
            self._evidence, [BASELINE], self._measure.budget_s, _AS_BRIEF_AS_USEFUL
        )
        return round_cost(self._evidence, [BASELINE]).of(brief_s or self._measure.min_time or 0)

    def _left_s(self, stage: Stage) -> float:
        return self._at_s(_ENDS[stage]) - self._loop.clock.elapsed_s

    def _at_s(self, share: float) -> float:
        first_s = self._evidence.groups[0].wall_s
        return first_s + share * (self._searching_s - first_s)

    def _has_room(self, stage: Stage, names: Sequence[str]) -> bool:
        return bool(trial_seconds(self._evidence, [BASELINE, *names], self._left_s(stage), 1))

    def _proposing(
        self, stage: Stage, names: list[str], rounds: int, without: dict[str, str] | None = None
    ) -> Agenda:
        """Record the candidates of the next round, which is one of `rounds` in its stage."""
        self._loop.writer.append(Proposal(self._run.rounds + 1, stage, tuple(names), without or {}))
        within_s = self._left_s(stage) if self._run.rounds else self._measure.budget_s
        return Agenda((BASELINE, *names), within_s=within_s, rounds=rounds, stage=stage)
