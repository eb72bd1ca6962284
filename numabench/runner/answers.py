"""Asking trials for their answers, and comparing those while the arrays are at hand."""

import time
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from numabench.answers.answer import Answer
from numabench.answers.sketches import sketches_of
from numabench.answers.tolerance import Tolerance
from numabench.answers.trial_check import TrialCheck
from numabench.plan.records import Planned
from numabench.store.records import Trial
from numabench.store.run import Run
from numabench.workloads.answers import cases
from numabench.workloads.capabilities import Can

ANSWER_FILE = ".answer"
"""The file in an instance's own folder to which it writes its answer."""
_SAMPLING_SHARE = 0.015
"""The part of the budget for all variants' samples. The whole check is to stay under 5%."""
_LONGEST_SAMPLE_S = 2
"""The most time for one sample, since a run may be decided long before its budget ends."""
_CANDIDATES = 50
"""How many variants a search is assumed to try, since it cannot know beforehand."""


class _Asked(NamedTuple):
    sample_s: float | None
    files: dict[int, Path]


class Answers:
    """Compares trials' answers with their baseline's first one, which it keeps in memory."""

    def __init__(self, run: Run | None = None) -> None:
        """Without a `run`, trials are never compared, and take only a spot check."""
        self._run = run
        self._references: dict[str, list[Answer]] = {}
        self._asked: dict[str, _Asked] = {}

    def ask(self, variant: Planned, earlier_trials: int, index: int, folder: Path) -> float | None:
        """How long an instance that is about to start may take for its sample, if it takes one.

        A variant's second answer shows whether the first can be repeated at all. That of a baseline
        can excuse its variants, so it has to cover as much as theirs do.
        """
        sample_s = None
        if variant.is_baseline and (earlier_trials < 2 or not self._references.get(variant.name)):
            sample_s = self._sample_s()
        elif earlier_trials < 2:
            sample_s = 0 if earlier_trials else self._sample_s()
        if index == 0:
            self._asked[variant.name] = _Asked(sample_s, {})
        self._asked[variant.name].files[index] = folder / ANSWER_FILE
        return sample_s

    def _sample_s(self) -> float:
        if not (run := self._run):
            return 0
        variants = _CANDIDATES if run.search.proposals else sum(map(run.is_ok, run.variants))
        return min(_LONGEST_SAMPLE_S, _SAMPLING_SHARE * run.measure.budget_s / max(variants, 1))

    def checked(self, trials: list[Trial], run: Run) -> list[Trial]:
        """The records of a group's trials, with their answers sketched and compared."""
        baseline_first = sorted(trials, key=lambda one: not run.variants[one.variant].is_baseline)
        done = {trial.variant: self._checked(trial, run) for trial in baseline_first}
        return [done[trial.variant] for trial in trials]

    def _checked(self, trial: Trial, run: Run) -> Trial:
        variant, asked = run.variants[trial.variant], self._asked.pop(trial.variant)
        if not variant.settings.can(Can.SHOW_ANSWER):
            return trial
        began, check = time.monotonic(), TrialCheck(variant.baseline, len(asked.files))
        baseline = run.variants[variant.baseline]
        is_first = variant.is_baseline and not self._references.get(variant.name)
        references = self._references.setdefault(baseline.name, [])
        for index, file in asked.files.items():
            answer = Answer.of(cases.read(file))
            rank = index if variant.settings.sync else 0  # Ranks take different inputs.
            if is_first and rank == index:
                references.append(answer)
            reference = references[rank] if rank < len(references) else None
            answer = answer.named_like(reference or answer)
            tolerance = Tolerance.between(
                variant.settings,
                baseline.settings,
                (reference or answer).about.precision,
                one_model=not run.header.check,
            )
            check.add(index, answer, reference, tolerance, spot_check=asked.sample_s == 0)
            if index == 0:
                trial = replace(trial, answer=sketches_of(answer) or None)
        result = replace(check.result(), seconds=round(time.monotonic() - began, 4))
        return replace(trial, answer_check=result)
