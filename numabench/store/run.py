"""A run as its records tell it, read from its folder or kept up to date while it goes on."""

import json
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, TypeAdapter

from numabench.errors import NumabenchError
from numabench.plan.records import Notice
from numabench.store.records import (
    FORMAT,
    Added,
    Choice,
    End,
    Failure,
    Group,
    Header,
    Proposal,
    Record,
    Resumed,
    RoundEnd,
    Series,
    Stopped,
    Warned,
)

HEADER_FILE = "run.json"
RECORDS_FILE = "records.jsonl"
STEPS_FILE = "steps.f32"
STEP = np.dtype("<f4")
HEADER = TypeAdapter(Header)
RECORD: TypeAdapter[Record] = TypeAdapter(Annotated[Record, Field(discriminator="kind")])

Seconds = NDArray[np.float32]


class Run:
    def __init__(self, folder: Path, header: Header) -> None:
        self.folder = folder
        self.header = header
        self.variants = {variant.name: variant for variant in header.variants}
        self.groups: list[Group] = []
        """Those of finished rounds."""
        self.failures: dict[str, Failure] = {}
        self.stopped: set[str] = set()
        self.notices: list[Notice] = []
        self.choices: dict[str, Choice] = {}
        self.proposals: dict[int, Proposal] = {}
        """A search's, by round."""
        self.rounds = 0
        """Finished rounds, not counting those that confirm the winner."""
        self.elapsed_s = 0.0
        self.ended = False
        self.current_measure = header.measure
        """The scenario's, with the budget that `--more` has raised."""
        self.extensions = 0
        self._pending: list[Group] = []
        self._baselines = {v.name for v in header.variants if v.is_baseline and v.status == "ok"}

    def add(self, record: Record) -> None:
        match record:
            case Group():
                self._pending.append(record)
            case RoundEnd():
                self.rounds += any(not group.confirming for group in self._pending)
                self.groups += self._pending
                self._pending = []
                self.elapsed_s = record.elapsed_s
            case Resumed():
                self._resume(record)
            case Failure():
                self.failures.setdefault(record.variant, record)
            case Stopped():
                self.stopped.update(record.variants)
            case Warned():
                self.notices.append(record.notice)
            case Added():
                self.variants[record.variant.name] = record.variant
                self.choices[record.variant.name] = record.choice
            case Proposal():
                self.proposals[record.round] = record
            case End():
                self.ended, self.elapsed_s = True, record.elapsed_s

    def _resume(self, record: Resumed) -> None:
        self._pending = []
        if self.halted:  # The baselines get another try.
            kept = (f for f in self.failures.values() if f.variant not in self._baselines)
            self.failures = {failure.variant: failure for failure in kept}
        if record.budget_s:
            self.current_measure = self.current_measure.with_budget(record.budget_s)
            self.extensions += 1
            self.ended, self.stopped = False, set()
            self.notices = [notice for notice in self.notices if notice.code != "short-budget"]

    def budget_with(self, more_s: float) -> float:
        """What is left of an unfinished run's budget is still spent, and `more_s` after it."""
        unspent = not self.ended and not self.current_measure.rounds
        return more_s + max(self.elapsed_s, self.current_measure.budget_s if unspent else 0)

    @property
    def halted(self) -> bool:
        """Whether every baseline has failed, which leaves the run unfinished."""
        return self._baselines <= self.failures.keys()

    @property
    def finalists(self) -> tuple[str, ...] | None:
        """What a search has handed over to be proved, once it has."""
        return next((p.variants for p in self.proposals.values() if p.stage == "proving"), None)

    def is_ok(self, name: str) -> bool:
        return self.variants[name].status == "ok" and name not in self.failures

    def steps(self, series: Series) -> Seconds:
        """The time of every step of an instance, in order."""
        count = series.warmup_steps + sum(series.aside) + sum(series.steps)
        path = self.folder / STEPS_FILE
        times = np.fromfile(path, STEP, count, offset=series.offset * STEP.itemsize)
        if len(times) < count:
            raise NumabenchError(f"{path}: the file is cut short; copy the run's folder again")
        return times


def turn_of_each_step(series: Series) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
    """For each of `Run.steps`: its turn (-1 in the warm-up), and whether it was set aside."""
    lengths = [series.warmup_steps, *np.column_stack([series.aside, series.steps]).ravel()]
    stretch = np.repeat(np.arange(len(lengths)), lengths)
    return (stretch - 1) // 2, stretch % 2 == 1


def read_run(folder: Path) -> Run:
    run = Run(folder, _read_header(folder))
    path = folder / RECORDS_FILE
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if not line.endswith(b"\n"):
                break  # The runner was killed, or the disk filled up, while it wrote this.
            try:
                run.add(RECORD.validate_json(line))
            except ValueError:
                raise NumabenchError(
                    f"{path}:{number}: this record is damaged; restore the file, or delete the "
                    "lines from this one on to keep the earlier rounds"
                ) from None
    return run


def _read_header(folder: Path) -> Header:
    path = folder / HEADER_FILE
    for name in (HEADER_FILE, RECORDS_FILE, STEPS_FILE):
        if not (folder / name).is_file():
            raise NumabenchError(
                f"{folder}: not the folder of a run, since it has no {name}; give one such as "
                "results/NAME/TIME"
            )
    try:
        if json.loads(path.read_bytes())["format"] > FORMAT:
            raise NumabenchError(f"{folder}: a newer numabench wrote this run; upgrade to read it")
        return HEADER.validate_json(path.read_bytes())
    except (ValueError, LookupError, TypeError):
        raise NumabenchError(f"{path}: the file is damaged; restore it from a copy") from None
