"""The state of a run as built from its records, whether it is stored or under way."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from numabench.plan.records import Notice
from numabench.store import records
from numabench.store.records import Choice, Failure, Group, Header, Proposal, Series
from numabench.store.steps import Seconds, read_request_values, read_steps


@dataclass
class SearchLog:
    """What a search has tried. It stays empty in any other run."""

    choices: dict[str, Choice] = field(default_factory=dict)
    proposals: dict[int, Proposal] = field(default_factory=dict)
    """What the search chose to measure, by round."""

    @property
    def finalists(self) -> tuple[str, ...] | None:
        """The candidates that the search has handed over to be proved, once it has."""
        return next((p.variants for p in self.proposals.values() if p.stage == "proving"), None)


class Run:
    def __init__(self, folder: Path, header: Header) -> None:
        self.folder = folder
        self.header = header
        self.variants = {variant.name: variant for variant in header.variants}
        self.groups: list[Group] = []
        """The groups of all finished rounds."""
        self.failures: dict[str, Failure] = {}
        self.load_tests: dict[str, records.LoadTest] = {}
        self.last_rates_tried: dict[str, float] = {}
        """Where each load test that ran out of time had got to, before `--more` reopened it."""
        self.stopped: set[str] = set()
        self.notices: list[Notice] = []
        self.search = SearchLog()
        self.modules: dict[str, str] = {}
        """A digest of each of the user's modules that a trial has imported."""
        self.data_files: dict[str, str] = {}
        """A digest of each other file that a trial has read."""
        self.peaks: list[records.Peak] = []
        self.rounds = 0
        """The number of finished rounds, without the confirming ones."""
        self.elapsed_s = 0.0
        self.ended = False
        self.measure = header.measure
        """The scenario's `measure` section, with the budget that `--more` has raised."""
        self.extensions = 0
        self.confirms = header.confirms
        self._pending: list[Group] = []
        self._baselines = {v.name for v in header.variants if v.is_baseline and v.status == "ok"}

    def add(self, record: records.Record) -> None:  # noqa: C901
        match record:
            case Group():
                self._pending.append(record)
                self.modules |= record.modules
                self.data_files |= record.data_files
                self.peaks += record.peaks
            case records.RoundEnd():
                racing = [group for group in self._pending if not group.confirming]
                self.rounds += bool(racing)
                # A variant returns to the race if the winner that had beaten it is overturned.
                self.stopped -= {trial.variant for group in racing for trial in group.trials}
                self.groups += self._pending
                self._pending = []
                self.elapsed_s = record.elapsed_s
            case records.Resumed():
                self._resume(record)
            case Failure():
                self.failures.setdefault(record.variant, record)
            case records.LoadTest():
                self.load_tests[record.variant] = record
            case records.Stopped():
                self.stopped.update(record.variants)
            case records.Warned():
                self.notices.append(record.notice)
            case records.Added():
                self.variants[record.variant.name] = record.variant
                self.search.choices[record.variant.name] = record.choice
            case Proposal():
                self.search.proposals[record.round] = record
            case records.End():
                self.ended, self.elapsed_s = True, record.elapsed_s

    def _resume(self, record: records.Resumed) -> None:
        self._pending = []
        if self.halted:  # The baselines get another try.
            kept = (f for f in self.failures.values() if f.variant not in self._baselines)
            self.failures = {failure.variant: failure for failure in kept}
        if record.budget_s:
            self.measure = self.measure.with_budget(record.budget_s)
            self.extensions += 1
            self._reopen_load_tests()
            self.ended, self.stopped = False, set()
            self.notices = [notice for notice in self.notices if notice.code != "short-budget"]
        self.confirms = self.measure.confirms

    def _reopen_load_tests(self) -> None:
        """Drop the load tests that more time may change, so that they are run again."""
        for name, test in list(self.load_tests.items()):
            if not test.failure and (not test.passed or self.holds_too_little(name)):
                if test.attempts:
                    self.last_rates_tried[name] = test.attempts[-1].rate_per_s
                del self.load_tests[name]

    def holds_too_little(self, name: str) -> bool:
        """Whether a variant's load test has confirmed less than its fixed `rate`."""
        held, wanted = self.load_tests[name].confirmed_per_s, self.variants[name].settings.rate
        return bool(held and isinstance(wanted, int | float) and held < wanted)

    def budget_with(self, more_s: float) -> float:
        """The budget under `--more`: the time spent, any that is still unspent, and `more_s`."""
        unspent = not self.ended and not self.measure.rounds
        return more_s + max(self.elapsed_s, self.measure.budget_s if unspent else 0)

    @property
    def next_round(self) -> int:
        """The number of the round that is under way, or that comes next."""
        return 1 + (self.groups[-1].round if self.groups else 0)

    @property
    def halted(self) -> bool:
        """Whether every baseline has failed, which leaves the run unfinished."""
        return self._baselines <= self.failures.keys()

    @property
    def fatal_failures(self) -> list[Failure]:
        """The baselines' failures, if they have halted the run."""
        return [self.failures[name] for name in sorted(self._baselines)] if self.halted else []

    def is_ok(self, name: str) -> bool:
        return self.variants[name].status == "ok" and name not in self.failures

    def reason_of(self, name: str) -> str:
        """Why a variant is not measured, whether its plan or a trial has shown that."""
        failure = self.failures.get(name)
        return failure.reason if failure else self.variants[name].reason or ""

    def steps(self, series: Series) -> Seconds:
        """The time of every step of an instance, in order."""
        return read_steps(self.folder, series)

    def stored_values(self, series: Series) -> Seconds:
        """All that the file of steps holds of an instance: its steps, and then any requests."""
        requests = [read_request_values(self.folder, series)] if series.requests else []
        return np.concatenate([self.steps(series), *requests])
