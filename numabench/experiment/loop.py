"""Measuring round after round, and keeping the user informed."""

import math
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

from numabench.analysis.capacity import predicted_capacities
from numabench.analysis.checks.serving import load_test_message
from numabench.analysis.evidence import Evidence
from numabench.analysis.ranking.decision import decide
from numabench.analysis.scheduling.agenda import Agenda
from numabench.analysis.scheduling.costs import round_cost
from numabench.analysis.scheduling.load_tests import kept_for_load_tests_s, next_load_test
from numabench.analysis.scheduling.scheduler import Round, schedule
from numabench.analysis.stats.intervals import FEWEST_ROUNDS
from numabench.errors import counted
from numabench.experiment.clock import Clock
from numabench.experiment.header import refuse_edited_files
from numabench.experiment.prepare import Preparer, is_evicted
from numabench.experiment.servers import ServerFolders, UnservableError, has_model_to_serve
from numabench.plan.records import Notice, Planned
from numabench.queueing.load_test import LoadTestPlan
from numabench.runner.group import RoundPlan
from numabench.runner.load_test import ServerStartError
from numabench.runner.processes.failures import OutOfTimeError
from numabench.runner.round import Runner
from numabench.runner.trials.trial import LiveTrial
from numabench.runner.turns import TrialLength
from numabench.scenario.settings import Measure
from numabench.scenario.values.kinds import duration
from numabench.store.folder import Writer, server_folder
from numabench.store.records import Added, Choice, End, Failure, LoadTest, RoundEnd, Warned

FEWEST_SEARCH_TRIALS = 30
"""The fewest trials with which a search finds anything. Each gets at most that share of time."""


class Progress:
    """What the round loop reports. This class shows nothing; the CLI and the API override it."""

    def prepare(self, doing: str, spent_s: float) -> None:
        """Report work outside the rounds, such as a conversion. It is called now and then."""

    def show(self, round_plan: RoundPlan, left_s: float) -> None:
        """Report the round under way, and the most time left. It is called between steps."""

    def warn(self, notice: Notice) -> None:
        """Report a warning that should not wait for the end."""


def short_budget_warning(measure: Measure, round_s: float) -> Notice:
    """Warn that the budget may end before a verdict."""
    aim = counted(measure.rounds, "round") if measure.rounds else "a verdict"
    message = (
        f"a budget of {duration(measure.budget_s)} may be too short for {aim}, since a round takes "
        f"about {duration(round_s)}; if it ends undecided, the last line says how to add time"
    )
    return Notice("short-budget", None, message)


Strategy = Callable[["RoundLoop"], Agenda]
"""A function that says which comparisons are still open. Each kind of experiment has one."""


class RoundLoop:
    """Gives the scheduler its clock, and has the runner measure what the scheduler asks for."""

    def __init__(
        self, directory: Path, writer: Writer, clock: Clock, preparer: Preparer, progress: Progress
    ) -> None:
        self.writer = writer
        self.evidence = Evidence(writer.run)
        self.clock = clock
        self._directory = directory
        self._preparer = preparer
        self._progress = progress
        self._round_plan: RoundPlan | None = None
        self._under_load: tuple[str, float] | None = None
        """The variant whose load test is under way, and when that began."""
        self._servers = ServerFolders(writer.run, directory, writer.run.header.host.topology)

    def admit(self, variant: Planned, choice: Choice) -> None:
        """Add a variant to a run that is under way, prepared as those of its plan were."""
        [ready] = self._preparer.prepare([variant])
        self.writer.append(Added(ready, choice))

    def scheduled(self, strategy: Strategy, kept_s: float = 0) -> Iterator[Round]:
        return schedule(
            lambda: strategy(self),
            self.evidence,
            lambda: self.clock.left_s - kept_s,
            self.writer.append,
        )

    def with_load_tests(self, strategy: Strategy) -> Iterator[Round | LoadTestPlan]:
        """The rounds of a race, and then a load test of each winner that serves requests.

        If a winner fails its test, the race goes on without it. The time that a pass leaves over
        is only for confirming speed-ups, since more racing might change the winner again.
        """

        def rounds_of(strategy: Strategy) -> Iterator[Round]:
            return self.scheduled(strategy, kept_for_load_tests_s(self.evidence, self.clock.left_s))

        yield from rounds_of(strategy)
        while plan := next_load_test(self.evidence, self.clock.left_s):
            yield plan
            if load_test_message(self.writer.run, plan.variant):
                yield from rounds_of(strategy)
            else:
                yield from rounds_of(lambda loop: Agenda(confirming=strategy(loop).confirming))

    def run(self, rounds: Iterable[Round | LoadTestPlan]) -> bool:
        """Measure each round before the next is asked for. Returns whether it was interrupted."""
        try:
            if not self.writer.run.ended:
                self._measure(rounds)
        except KeyboardInterrupt:
            return True
        return False

    def _measure(self, rounds: Iterable[Round | LoadTestPlan]) -> None:
        runner = Runner(self._directory, self.writer, self)
        try:
            for scheduled in rounds:
                if isinstance(scheduled, LoadTestPlan):
                    if self._has_conversions([scheduled.variant]):
                        self._test_load(runner, scheduled)
                elif self._has_conversions(scheduled.names) and self._has_servers(scheduled.names):
                    self._round_plan = self._plan_of(scheduled)
                    self.tick()
                    runner.measure(self._round_plan)
                    self._end_round()
        except OutOfTimeError:
            self._end_round()  # Its finished groups still count.
        finally:
            runner.close()
        if not self.writer.run.halted:
            self._check_rounds()
            self.writer.append(End(self.clock.elapsed_s))

    def _has_conversions(self, names: Iterable[str]) -> bool:
        """Convert again each model that has left the cache since its variant joined the run.

        If one cannot be converted any more, its variant is out, and the round is scheduled again.
        """
        variants = self.writer.run.variants
        for name in [name for name in names if is_evicted(variants[name])]:
            [ready] = self._preparer.prepare([variants[name]])
            if ready.status != "ok":
                self.writer.append(
                    Failure(name, ready.reason or "", skipped=ready.status == "skipped")
                )
                return False
            variants[name] = ready
        return True

    def _has_servers(self, names: Iterable[str]) -> bool:
        """Make the servers for `server: true`. Returns false if a variant is out for that."""
        for variant in (self.writer.run.variants[name] for name in names):
            try:
                if variant.settings.server and variant.settings.model:
                    self._servers.make(variant)
            except UnservableError as error:
                reason = f"numabench's server cannot run it: {error}"
                self.writer.append(Failure(variant.name, reason, skipped=True))
                return False
        return True

    def _test_load(self, runner: Runner, plan: LoadTestPlan) -> None:
        """Load-test a winner through numabench's server, or behind the queue if that fails."""
        run, end = self.writer.run, time.monotonic() + plan.wall_s

        def test(*, through_server: bool) -> LoadTest:
            variant = run.variants[plan.variant]
            server = through_server or (
                variant.settings.is_users_server and variant.settings.server
            )
            variant = replace(
                variant, settings=variant.settings.model_copy(update={"server": server})
            )
            if through_server:
                self._servers.make(variant)
            in_time = replace(plan, wall_s=end - time.monotonic())
            return runner.test_load(variant, in_time, self.clock.timeouts(1))

        self._under_load = plan.variant, time.monotonic()
        try:
            found = test(through_server=has_model_to_serve(run, run.variants[plan.variant]))
        except (UnservableError, ServerStartError) as error:
            shutil.rmtree(server_folder(run.folder, plan.variant), ignore_errors=True)
            found = replace(test(through_server=False), unservable=str(error))
        self._under_load = None
        refuse_edited_files(run, self._directory)
        self.writer.append(found)

    def _plan_of(self, scheduled: Round) -> RoundPlan:
        run, clock, confirming = self.writer.run, self.clock, scheduled.confirming
        length = TrialLength(
            scheduled.trial_s,
            least_s=run.measure.min_time or 0,
            deadline=clock.deadline,
            least_steps=run.measure.long_steps if confirming else 0,
            most_s=scheduled.most_s,
        )
        return RoundPlan(
            number=run.next_round,
            variants=[run.variants[name] for name in scheduled.names],
            schedule="exclusive" if confirming else run.measure.schedule or "interleaved",
            length=length,
            timeouts=clock.timeouts(
                FEWEST_SEARCH_TRIALS if scheduled.stage else len(scheduled.names)
            ),
            confirming=confirming,
            stage=scheduled.stage,
            capacities=predicted_capacities(self.evidence.samples),
            deciding=self._deciding(scheduled),
        )

    def _deciding(self, scheduled: Round) -> set[str]:
        """The variants to profile in this round. Checks, searches and bisections have none."""
        run = self.writer.run
        if scheduled.stage or run.header.check or run.search.proposals:
            return set()
        if scheduled.confirming or run.measure.rounds == 1:
            return set(scheduled.names)
        standings = decide(self.evidence).standings.values() if run.rounds else ()
        eligible = [one for one in standings if one.eligible]
        eligible.sort(key=lambda one: one.gain.value if one.gain else 1)
        leaders = {one.baseline: one.name for one in eligible}
        return {*leaders.values(), *(run.variants[name].baseline for name in scheduled.names)}

    def _end_round(self) -> None:
        refuse_edited_files(self.writer.run, self._directory)
        self.writer.append(RoundEnd(self.clock.elapsed_s))
        self.evidence.update()

    def tick(self) -> None:
        if self._under_load:
            name, began = self._under_load
            self._progress.prepare(f"load-testing {name}", time.monotonic() - began)
        elif self._round_plan:
            self._progress.show(self._round_plan, max(0, self._left_s(self._round_plan)))

    def _left_s(self, round_plan: RoundPlan) -> float:
        """The rest of the budget, or less if a fixed number of rounds will end before that."""
        run, clock, length = self.writer.run, self.clock, round_plan.length
        if not run.measure.rounds or not run.rounds or round_plan.stage:
            return min(clock.left_s, run.measure.budget_s - clock.elapsed_s)
        names = [variant.name for variant in round_plan.variants]
        cost = round_cost(self.evidence, names, alone=round_plan.confirming)
        rounds_s = (run.measure.rounds - run.rounds) * cost.of(length.trial_s)
        wanted_s = cost.of(length.most_s) if math.isfinite(length.most_s) else rounds_s
        return min(clock.left_s, run.elapsed_s + wanted_s - clock.elapsed_s)

    def started(self, trial: LiveTrial) -> None:
        """Note that a trial has started, and warn if the first shows the budget to be short."""
        self.tick()
        round_plan, measure = self._round_plan, self.writer.run.measure
        is_very_first = trial.variant.is_baseline and not self.writer.run.rounds
        if not round_plan or round_plan.stage or not is_very_first:
            return
        # The scheduler shortens trials that do not fit, but it cannot shorten their start.
        trial_s = trial.instances[0].restart_s + round_plan.length.least_s
        round_s = len(round_plan.variants) * trial_s
        if round_s * (measure.rounds or FEWEST_ROUNDS) > self.clock.left_s + self.clock.elapsed_s:
            self._warn_of_budget(round_s)

    def _check_rounds(self) -> None:
        """Warn if the budget, and nothing else, has left the run with too few rounds."""
        run = self.writer.run
        round_s = self.clock.elapsed_s / (run.rounds or 0.5)
        too_few = run.rounds < (run.measure.rounds or FEWEST_ROUNDS)
        if too_few and not run.search.proposals and self.clock.left_s < round_s:
            self._warn_of_budget(round_s)

    def _warn_of_budget(self, round_s: float) -> None:
        run = self.writer.run
        if not any(notice.code == "short-budget" for notice in run.notices):
            self.writer.append(Warned(short_budget_warning(run.measure, round_s)))
            self._progress.warn(run.notices[-1])
