"""Scoring the variants of a run under `quality`, once for each distinct model."""

import hashlib
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from numabench.analysis.checks.quality import too_few_rows_message
from numabench.answers.tolerance import precisions_of
from numabench.errors import NumabenchError
from numabench.machine.topology import Topology
from numabench.plan.records import Planned, RowScores, Status
from numabench.runner.inspection import ask_alone
from numabench.runner.processes.failures import TrialError, UnavailableError
from numabench.scenario.quality import Quality
from numabench.scenario.settings import Scope, Settings
from numabench.scratch import scratch_folder
from numabench.worker.messages import Score
from numabench.workloads.quality.scoring import Scored, Scoring
from numabench.workloads.runtimes.int8 import INT8

_LAUNCH_ONLY = ("rate", "batching", "server", "allocator")
_COMPILATION = ("shapes", "freeze", "xla", "grappler", "onednn")


class Scorer:
    def __init__(self, quality: Quality, directory: Path, topology: Topology) -> None:
        self._quality, self._directory, self._topology = quality, directory, topology
        self._baselines: dict[str, Planned] = {}
        self._found: dict[tuple[str, str], Scored | TrialError] = {}
        """The outcome for each model that has been scored, beside each baseline's model."""

    def scored(self, variant: Planned, log_progress: Callable[[str], None]) -> Planned:
        """The variant with its scores, or with the reason why it has none.

        A baseline has to come before its variants.
        """
        if variant.is_baseline:
            self._baselines[variant.name] = variant
        baseline = self._baselines[variant.baseline]
        reference = _model_of(baseline.settings)
        stand_in = baseline if _differs_only_in_compiling(variant, baseline) else variant
        model = _model_of(stand_in.settings)
        if (model, reference) not in self._found:
            self._found[model, reference] = self._score(stand_in, reference, log_progress)
        found = self._found[model, reference]
        if isinstance(found, TrialError):
            return _unscored(variant, found)
        if reason := _why_unpaired(found, self._found[reference, reference]):
            return replace(variant, status="skipped", reason=reason)
        outputs = tuple(found.unscored_outputs)
        scores = RowScores(model, baseline.name, tuple(found.rows), found.distinct, outputs)
        if variant.is_baseline and (message := too_few_rows_message(scores, self._quality)):
            raise NumabenchError(f"{variant.settings.inputs}: {message}")
        return replace(variant, scores=scores)

    def _score(
        self, variant: Planned, reference: str, log_progress: Callable[[str], None]
    ) -> Scored | TrialError:
        quality, settings = self._quality, _as_scored(variant.settings)
        metric = quality.metric
        if quality.metric_file:  # Both sides of a gate are scored by today's function.
            metric = str(self._directory / Path(metric).expanduser())
        outputs = str(scratch_folder() / f"outputs-{reference}")
        asked = Scoring(
            metric, quality.labels, quality.output, quality.keep, outputs, variant.is_baseline
        )
        compiled = variant.compiled if settings.is_converted else None
        alone, order = (
            replace(variant, settings=settings, compiled=compiled),
            Score(asked._asdict()),
        )
        try:
            return Scored(*ask_alone(alone, order, self._directory, self._topology, log_progress))
        except TrialError as error:
            return error


def _unscored(variant: Planned, error: TrialError) -> Planned:
    if variant.is_baseline:
        raise NumabenchError(f"{variant.name} cannot be scored: {error}")
    status: Status = "skipped" if isinstance(error, UnavailableError) else "failed"
    return replace(variant, status=status, reason=f"it cannot be scored: {error}")


def _why_unpaired(own: Scored, baseline: Scored | TrialError) -> str | None:
    """Rows may be prepared in another way for another model, but they have to be the same rows."""
    assert isinstance(baseline, Scored)
    has_same_labels = own.labels_digest and own.labels_digest == baseline.labels_digest
    if own.file_digest == baseline.file_digest or has_same_labels:
        return None
    return (
        "its quality cannot be compared, since its inputs are not its baseline's; give both the "
        "same file, or the same rows in the same order, with the same 'quality.labels'"
    )


def _differs_only_in_compiling(variant: Planned, baseline: Planned) -> bool:
    """Whether it is its baseline's float32 model, which the output check then holds it to."""
    sides = (variant.settings, baseline.settings)
    models = {_model_of(settings.reset(*_COMPILATION)) for settings in sides}
    precisions = {precision for settings in sides for precision in precisions_of(settings)}
    return len(models) == 1 and precisions == {"float32"}


def _as_scored(settings: Settings) -> Settings:
    """The settings of the trial that scores a variant."""
    update: dict[str, object] = {}
    if settings.xla == "aot":  # That takes only the batches that were compiled into it.
        update["xla"] = "jit"
    if settings.precision == INT8:  # A dynamic recipe takes its ranges from all merged requests.
        update["batch"] = settings.batch_size * settings.merging.size
    return settings.reset(*_LAUNCH_ONLY).model_copy(update=update)


def _model_of(settings: Settings) -> str:
    """A digest that variants share if they compute the same, wherever their threads run."""
    spelt = _as_scored(settings).model_dump_json(exclude=set(Settings.names_in(Scope.PLACEMENT)))
    return hashlib.sha256(f"{settings.on_gpu} {spelt}".encode()).hexdigest()[:16]
