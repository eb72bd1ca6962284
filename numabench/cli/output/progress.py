"""Progress on standard error: one live line in a terminal, or a line for each round in a log."""

from rich.live import Live
from rich.text import Text

from numabench.cli.output.console import err, warn
from numabench.errors import counted
from numabench.experiment.loop import Progress
from numabench.plan.records import Notice
from numabench.report.text.names import listed
from numabench.runner.group import RoundPlan
from numabench.scenario.values.kinds import duration


class ProgressLine(Progress):
    def __init__(self, rounds: int | None) -> None:
        # It never refreshes by itself, since that would take CPU time from a timed step.
        self.live = Live(console=err, auto_refresh=False, transient=True)
        self.warned: list[Notice] = []
        self._rounds = rounds or 0
        self._said = ""

    def prepare(self, doing: str, spent_s: float) -> None:
        self._update(doing, f"{doing} ({spent_s:.0f} s so far)")

    def show(self, round_plan: RoundPlan, left_s: float) -> None:
        of = f" of {self._rounds}" if round_plan.number <= self._rounds else ""
        doing = f"round {round_plan.number}{of}: {counted(len(round_plan.variants), 'variant')}"
        if round_plan.stage:
            doing = f"{round_plan.stage}, {doing}"
        if round_plan.confirming:
            names = listed([variant.name for variant in round_plan.variants])
            doing = f"round {round_plan.number}: confirming {names} under sustained load"
        self._update(doing, f"{doing}, at most {duration(left_s)} left")

    def _update(self, doing: str, line: str) -> None:
        if err.is_terminal:
            self.live.update(Text(line), refresh=True)
        elif doing != self._said:
            err.print(line, soft_wrap=True)
        self._said = doing

    def warn(self, notice: Notice) -> None:
        self.warned.append(notice)
        warn(notice.message)
