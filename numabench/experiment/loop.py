"""Measuring round after round, and keeping the user informed."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from numabench.analysis.capacity import predicted_capacities
from numabench.analysis.evidence import Evidence
from numabench.errors import counted
from numabench.experiment.clock import Clock
from numabench.experiment.header import refuse_edited_files
from numabench.experiment.trial_length import FEWEST_ROUNDS, cost_of
from numabench.plan.records import Notice
from numabench.runner.group import RoundPlan
from numabench.runner.processes.failures import OutOfTimeError
from numabench.runner.round import Runner
from numabench.runner.trials.trial import LiveTrial
from numabench.scenario.settings import Measure
from numabench.scenario.values.kinds import duration
from numabench.store.folder import Writer
from numabench.store.records import End, RoundEnd, Warned


class Progress:
    """This shows nothing. The command line and the Python interface each override it."""

    def prepare(self, doing: str, spent_s: float) -> None:
        """Called now and then during the work that comes before the first round."""

    def show(self, round_plan: RoundPlan, left_s: float) -> None:
        """Called between timed steps. The run takes `left_s` more at most."""

    def warn(self, notice: Notice) -> None:
        """A warning that should not wait for the end."""


def short_budget_warning(measure: Measure, round_s: float) -> Notice:
    """It names no other budget, since a run gives one piece of advice on time, at its end."""
    aim = counted(measure.rounds, "round") if measure.rounds else "a verdict"
    message = (
        f"a budget of {duration(measure.budget_s)} may be too short for {aim}, since a round takes "
        f"about {duration(round_s)}; if it ends undecided, the last line says how to add time"
    )
    return Notice("short-budget", None, message)


class RoundLoop:
    def __init__(self, directory: Path, writer: Writer, clock: Clock, progress: Progress) -> None:
        self.writer = writer
        self.evidence = Evidence(writer.run)
        self.clock = clock
        self._directory = directory
        self._progress = progress
        self._round_plan: RoundPlan | None = None

    def run(self, round_plans: Iterable[RoundPlan]) -> bool:
        """Measure each round before the next is asked for. Returns whether it was interrupted."""
        try:
            if not self.writer.run.ended:
                self._measure(round_plans)
        except KeyboardInterrupt:
            return True
        return False

    def _measure(self, round_plans: Iterable[RoundPlan]) -> None:
        runner = Runner(self._directory, self.writer, self)
        try:
            for round_plan in round_plans:
                self._round_plan = round_plan
                self.tick()
                capacities = predicted_capacities(self.evidence.samples)
                runner.measure(replace(round_plan, capacities=capacities))
                refuse_edited_files(self.writer.run, self._directory)
                self._end_round()
        except OutOfTimeError:
            self._end_round()  # Its finished groups still count.
        finally:
            runner.close()
        if not self.writer.run.halted:
            self._check_rounds()
            self.writer.append(End(self.clock.elapsed_s))

    def _end_round(self) -> None:
        self.writer.append(RoundEnd(self.clock.elapsed_s))
        self.evidence.update()

    def tick(self) -> None:
        if self._round_plan:
            self._progress.show(self._round_plan, self._left_s(self._round_plan))

    def _left_s(self, round_plan: RoundPlan) -> float:
        run, cost = self.writer.run, cost_of(self.evidence.groups)
        rounds = run.measure.rounds
        if round_plan.length.least_steps and rounds and cost:
            return len(round_plan.variants) * (cost.overhead_s + round_plan.length.most_s)
        if not rounds or not cost or round_plan.confirming or round_plan.stage:
            return max(0, self.clock.left_s)
        round_s = len(round_plan.variants) * cost.of(round_plan.length.trial_s)
        return max(0, run.elapsed_s + (rounds - run.rounds) * round_s - self.clock.elapsed_s)

    def started(self, trial: LiveTrial) -> None:
        """The very first trial shows roughly what a round will cost."""
        self.tick()
        round_plan, measure = self._round_plan, self.writer.run.measure
        if not round_plan or round_plan.stage or self.writer.run.rounds or not measure.budget_binds:
            return
        instance = trial.instances[0]
        round_s = len(round_plan.variants) * (instance.restart_s + round_plan.length.trial_s)
        if round_s * (measure.rounds or FEWEST_ROUNDS) > self.clock.left_s + self.clock.elapsed_s:
            self._warn_of_budget(
                len(round_plan.variants) * (instance.start_s + max(1, round_plan.length.trial_s))
            )

    def _check_rounds(self) -> None:
        run = self.writer.run
        if not run.search.proposals and run.rounds < (run.measure.rounds or FEWEST_ROUNDS):
            self._warn_of_budget(self.clock.elapsed_s / (run.rounds or 0.5))

    def _warn_of_budget(self, round_s: float) -> None:
        run = self.writer.run
        if not any(notice.code == "short-budget" for notice in run.notices):
            self.writer.append(Warned(short_budget_warning(run.measure, round_s)))
            self._progress.warn(run.notices[-1])
