"""Running and loading from Python."""

import json
import logging
import os
from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from numabench.analysis.evidence import Evidence
from numabench.analysis.summary.fields import Summary
from numabench.analysis.summary.summarise import summarise
from numabench.errors import NumabenchError
from numabench.experiment.loop import Progress
from numabench.experiment.run import RunOptions, run_scenario
from numabench.machine.discovery.sysfs import read_topology
from numabench.plan.records import Notice
from numabench.report.step_table import step_table
from numabench.report.text import decision, words
from numabench.runner.group import RoundPlan
from numabench.scenario.reading import read_mapping
from numabench.scenario.starter import read_source
from numabench.scenario.values.kinds import duration
from numabench.secrets import SECRETS
from numabench.store.reading import read_run
from numabench.store.run import Run

_log = logging.getLogger("numabench")


class Results:
    """A run's figures. Get one from `numabench.run` or `numabench.load`."""

    def __init__(self, run: Run, summary: Summary) -> None:
        self.folder = run.folder
        self.winner = summary.winner
        """The winning variant's name, or `None`."""
        self._run = run
        self._summary = summary

    @cached_property
    def summary(self) -> pd.DataFrame:
        """A row for each variant, with the fields of `summary.json` under dotted names."""
        variants = json.loads(self._summary.as_json())["variants"]
        table = pd.json_normalize(variants, max_level=1)
        # A field that is null for some variants also leaves an empty column under its own name.
        return table.drop(columns=[c for c in table if table.columns.str.startswith(f"{c}.").any()])

    @cached_property
    def steps(self) -> pd.DataFrame:
        """A row for each step that counts towards the summary."""
        return step_table(self._run, steady_only=True)

    @cached_property
    def all_steps(self) -> pd.DataFrame:
        """Every step, with its `phase`: `warm-up`, `aside`, `steady` or `confirming`."""
        return step_table(self._run, steady_only=False)

    def __repr__(self) -> str:
        sentences = (sentence for sentence, _ in decision.conclusions(self._summary))
        return f"<numabench run in {self.folder}: {' '.join(sentences)}>"


class _Logged(Progress):
    def __init__(self) -> None:
        self._round = 0
        self._doing = ""

    def prepare(self, doing: str, spent_s: float) -> None:
        if doing != self._doing:
            self._doing = doing
            _log.info("%s", doing)

    def show(self, round_plan: RoundPlan, left_s: float) -> None:
        if round_plan.number != self._round:
            self._round = round_plan.number
            _log.info("round %d, at most %s left", round_plan.number, duration(left_s))

    def warn(self, notice: Notice) -> None:
        _log.warning("%s", notice.message)


def run(
    scenario: str | os.PathLike[str] | Mapping[str, Any],
    *,
    output: str | os.PathLike[str] | None = None,
    set: Sequence[str] = (),
    only: Sequence[str] = (),
    resume: bool = False,
) -> Results:
    """Measure a scenario file, a model, or a scenario given as a mapping.

    The keywords are those of `numabench run`. Raises `NumabenchError` for bad input, or if the
    baseline fails; other failed variants are in the summary.
    """
    SECRETS.forget()
    topology = read_topology()
    overrides, names = ([value] if isinstance(value, str) else value for value in (set, only))
    if isinstance(scenario, Mapping):
        parsed = read_mapping(scenario, overrides)
    else:
        parsed = read_source(os.fspath(scenario), topology, overrides)
    options = RunOptions(None if output is None else Path(output), names, resume)
    result = run_scenario(parsed, topology, options, _Logged())
    if result.interrupted:
        raise KeyboardInterrupt
    if result.run.halted or not result.summary.measured:
        first = result.summary.variants[0]
        raise NumabenchError(f"{result.run.folder}: {first.name} {first.status}: {first.reason}")
    late = tuple(notice for notice in result.summary.warnings if notice.code != "short-budget")
    for line in words.warning_lines(late):
        _log.warning("%s", line)
    return Results(result.run, result.summary)


def load(run: str | os.PathLike[str]) -> Results:
    """Read the folder of a run, finished or not."""
    stored = read_run(Path(run))
    return Results(stored, summarise(Evidence(stored)))
