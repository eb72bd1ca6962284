"""Scoring the variants of a run under `quality`, once for each distinct model."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from numabench.analysis.checks.quality import too_few_rows_message
from numabench.answers.tolerance import precisions_of
from numabench.errors import NumabenchError
from numabench.machine.topology import Topology
from numabench.plan.records import Planned, Scores
from numabench.runner.inspection import ask_alone
from numabench.runner.processes.failures import TrialError, UnavailableError
from numabench.scenario.quality import Quality
from numabench.scenario.settings import Scope, Settings
from numabench.scratch import scratch_folder
from numabench.worker.messages import Score

_LAUNCH_ONLY = ("rate", "batching", "server", "allocator")
_COMPILATION = ("shapes", "freeze", "xla", "grappler", "onednn")
"""The settings that change a float32 answer only by rounding, as the output check ensures."""


class Scorer:
    def __init__(self, quality: Quality, directory: Path, topology: Topology) -> None:
        self._quality, self._directory, self._topology = quality, directory, topology
        self._baselines: dict[str, Planned] = {}
        self._scored: dict[tuple[str, str], Planned] = {}
        """A variant for each pair of a model and a baseline's model that has been scored."""

    def scored(self, variant: Planned, log_progress: Callable[[str], None]) -> Planned:
        """The variant with its scores, or with the reason why it has none.

        A baseline has to come before its variants.
        """
        if variant.is_baseline:
            self._baselines[variant.name] = variant
        baseline = self._baselines[variant.baseline]
        models = _model_of(variant), _model_of(baseline)
        if models not in self._scored:
            self._scored[models] = self._score(variant, *models, log_progress)
        done, of_baseline = self._scored[models], self._scored[models[1], models[1]].scores
        if not done.scores or not of_baseline:
            if variant.is_baseline:
                raise NumabenchError(f"{variant.name}: {done.reason}")
            return replace(variant, status=done.status, reason=done.reason)
        if variant.is_baseline and (message := too_few_rows_message(done.scores, self._quality)):
            raise NumabenchError(f"{variant.settings.inputs}: {message}")
        own, theirs = len(done.scores.rows), len(of_baseline.rows)
        if own != theirs and _source_of_rows(variant) != _source_of_rows(baseline):
            reason = (
                f"its inputs have {own:,} rows and its baseline's {theirs:,}; give both the same"
            )
            return replace(variant, status="failed", reason=reason)
        return replace(variant, scores=replace(done.scores, reference=baseline.name))

    def _score(
        self, variant: Planned, model: str, reference: str, log_progress: Callable[[str], None]
    ) -> Planned:
        quality, settings = self._quality, _as_scored(variant.settings)
        metric = quality.metric
        if quality.metric_file:  # Both sides of a gate are scored by today's function.
            metric = str(self._directory / Path(metric).expanduser())
        scoring = {
            "metric": metric,
            "labels": quality.labels,
            "output": quality.output,
            "baseline_file": str(scratch_folder() / f"outputs-{reference}"),
            "is_baseline": model == reference,
        }
        compiled = variant.compiled if settings.is_converted else None
        try:
            rows = ask_alone(
                replace(variant, settings=settings, compiled=compiled),
                Score(scoring),
                self._directory,
                self._topology,
                log_progress,
            )
        except UnavailableError as error:
            return replace(variant, status="skipped", reason=str(error))
        except TrialError as error:
            return replace(variant, status="failed", reason=f"it cannot be scored: {error}")
        return replace(variant, scores=Scores(model, variant.baseline, tuple(rows)))


def _as_scored(settings: Settings) -> Settings:
    """The settings without those that cannot change a score."""
    settings = settings.reset(*_LAUNCH_ONLY)
    if set(precisions_of(settings)) == {"float32"}:
        return settings.reset(*_COMPILATION)
    # A model that is compiled ahead of time takes only the batches that were compiled into it.
    return settings.model_copy(update={"xla": "jit"}) if settings.xla == "aot" else settings


def _model_of(variant: Planned) -> str:
    """A digest that variants share if they compute the same, wherever their threads run."""
    settings = _as_scored(variant.settings)
    spelt = settings.model_dump_json(exclude=set(Settings.names_in(Scope.PLACEMENT)))
    return hashlib.sha256(f"{settings.on_gpu} {spelt}".encode()).hexdigest()[:16]


def _source_of_rows(variant: Planned) -> object:
    """A key that variants share if their rows are the same, apart from where a pool ends."""
    return variant.settings.inputs, variant.settings.revision
