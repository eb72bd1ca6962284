"""Making variants ready to be timed: their copy, largest batch, converted model and scores."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import platformdirs

from numabench.errors import NumabenchError
from numabench.experiment.scoring import Scorer
from numabench.machine.topology import Topology
from numabench.plan.records import Planned, Quantised
from numabench.runner.inspection import ask_alone
from numabench.runner.largest_batch import find_largest
from numabench.runner.processes.failures import InspectionError, TrialError, UnavailableError
from numabench.scenario.quality import Quality
from numabench.scenario.settings import Scope, Settings
from numabench.scratch import clear_abandoned
from numabench.sides.side import side_of
from numabench.worker.messages import Convert, Message, Quantise
from numabench.workloads.cache import UNFINISHED
from numabench.workloads.runtimes.int8 import INT8

_BUILD_SCOPE = Scope.MODEL | Scope.LOADING | Scope.PROCESS
_TRAFFIC = Settings.names_in(Scope.TRAFFIC)


class Preparer:
    """Makes each variant ready before its first trial, whenever it joins a run."""

    def __init__(
        self,
        directory: Path,
        topology: Topology,
        show: Callable[[str, float], None],
        quality: Quality | None = None,
    ) -> None:
        """Prepare in `directory`, and tell `show` what is being done and the seconds so far."""
        self._directory = directory
        self._topology = topology
        self._show = show
        self._scorer = Scorer(quality, directory, topology) if quality else None
        self._conversions: dict[str, Planned] = {}
        """A variant for each conversion that has been made, or has been found impossible."""
        clear_abandoned(platformdirs.user_cache_path("numabench"), f"*/{UNFINISHED}*")

    def prepare(self, variants: Sequence[Planned]) -> tuple[Planned, ...]:
        began = time.monotonic()
        ready: dict[str, Planned] = {}
        for variant in variants:
            baseline = ready.get(variant.baseline)
            if variant.status == "ok" and baseline and baseline.status != "ok":
                variant = variant.without(baseline)

            def log_progress(doing: str, name: str = variant.name) -> None:
                self._show(f"{name}: {doing}", time.monotonic() - began)

            if variant.status == "ok":
                variant = _with_side(variant, self._directory)
            if variant.status == "ok" and variant.settings.batch == "max":
                variant = _with_largest_batch(
                    variant, self._directory, self._topology, log_progress
                )
            is_done = variant.compiled and not is_evicted(variant)
            if variant.status == "ok" and variant.settings.is_converted and not is_done:
                variant = self._converted(variant, log_progress)
            if variant.status == "ok" and self._scorer and not variant.scores:
                variant = self._scorer.scored(variant, log_progress)
            ready[variant.name] = variant
        return tuple(ready.values())

    def _converted(self, variant: Planned, log_progress: Callable[[str], None]) -> Planned:
        settings, key = variant.settings, _conversion_key(variant)
        if key not in self._conversions or is_evicted(self._conversions[key]):
            self._conversions[key] = self._convert(variant, log_progress)
        done = self._conversions[key]
        return replace(
            variant,
            settings=settings.model_copy(update={"int8_recipe": done.settings.int8_recipe}),
            status=done.status,
            reason=done.reason,
            compiled=done.compiled,
            quantised=done.quantised,
        )

    def _convert(self, variant: Planned, log_progress: Callable[[str], None]) -> Planned:
        """An int8 model is made from the float one, which is converted first."""
        settings, cache = variant.settings, platformdirs.user_cache_dir("numabench")

        def ask(asked: Planned, order: Message) -> Any:
            return ask_alone(asked, order, self._directory, self._topology, log_progress)

        try:
            if settings.precision != INT8:
                builder = replace(variant, settings=_to_build(settings), compiled=None)
                batches = [size * settings.batch_size for size in settings.merging.prepared_sizes]
                return replace(
                    variant, compiled=ask(builder, Convert(cache, settings.runtime, batches))
                )
            in_float = replace(variant, settings=settings.reset("precision", "int8_recipe"))
            if (original := self._converted(in_float, log_progress)).status != "ok":
                return replace(variant, status=original.status, reason=original.reason)
            original = replace(original, settings=original.settings.reset(*_TRAFFIC))
            made = ask(original, Quantise(cache, settings.int8_recipe, variant.calibration))
        except (InspectionError, UnavailableError) as error:
            return replace(
                variant, status="skipped", reason=f"it cannot be {_aim(settings)}: {error}"
            )
        except TrialError as error:
            return replace(variant, status="failed", reason=str(error))
        chosen = settings.model_copy(update={"int8_recipe": made.pop("recipe")})
        folder = made.pop("folder")
        return replace(variant, settings=chosen, compiled=folder, quantised=Quantised(**made))


def _aim(settings: Settings) -> str:
    if settings.in_tensorflow:
        return "compiled ahead"
    return f"{'quantised' if settings.precision == INT8 else 'prepared'} for {settings.runtime}"


def is_evicted(variant: Planned) -> bool:
    """Whether the variant's converted model has been deleted from the cache."""
    return variant.compiled is not None and not Path(variant.compiled).exists()


def _to_build(settings: Settings) -> Settings:
    """The settings of the trial that builds what is converted. A runtime lowers the precision."""
    plain = settings.reset("xla", "freeze", "allocator", *_TRAFFIC)
    if settings.kind.own_runtime or settings.in_tensorflow:
        return plain
    plain = plain.reset("runtime", "precision")
    return plain.model_copy(update={"shapes": "dynamic"}) if settings.batching else plain


def _conversion_key(variant: Planned) -> str:
    settings = variant.settings
    built = _to_build(settings).model_dump_json(
        include={*Settings.names_in(_BUILD_SCOPE), "shapes"}
    )
    quantised = settings.precision == INT8 and (settings.int8_recipe, variant.calibration)
    return f"{settings.runtime} {settings.merging.prepared_sizes} {quantised} {built}"


def _with_side(variant: Planned, directory: Path) -> Planned:
    try:
        side_of(variant, directory)
    except NumabenchError as error:
        return replace(variant, status="failed", reason=str(error))
    return variant


def _with_largest_batch(
    variant: Planned, directory: Path, topology: Topology, log_progress: Callable[[str], None]
) -> Planned:
    try:
        return find_largest(variant, directory, topology, log_progress)
    except UnavailableError as error:
        return replace(variant, status="skipped", reason=str(error))
    except TrialError as error:
        reason = str(error) if error.bad_input else f"with a batch of 1: {error}"
        return replace(variant, status="failed", reason=reason)
