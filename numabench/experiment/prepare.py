"""Making variants ready to be timed: their copy, their largest batch and their converted model."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import platformdirs

from numabench.errors import NumabenchError
from numabench.machine.topology import Topology
from numabench.plan.records import Planned
from numabench.runner.inspection import resident
from numabench.runner.largest_batch import find_largest
from numabench.runner.processes.failures import InspectionError, TrialError, UnavailableError
from numabench.scenario.settings import Scope, Settings
from numabench.scratch import clear_abandoned
from numabench.sides.side import side_of
from numabench.worker.messages import Convert
from numabench.workloads.cache import UNFINISHED

_BUILD_SCOPE = Scope.MODEL | Scope.LOADING | Scope.PROCESS


class Preparer:
    """Every variant passes through here before its first trial, whenever it joins a run."""

    def __init__(
        self, directory: Path, topology: Topology, show: Callable[[str, float], None]
    ) -> None:
        """`show` takes what is being done, and the seconds so far."""
        self._directory = directory
        self._topology = topology
        self._show = show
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
            ready[variant.name] = variant
        return tuple(ready.values())

    def _converted(self, variant: Planned, log_progress: Callable[[str], None]) -> Planned:
        key = _conversion_key(variant.settings)
        if key not in self._conversions or is_evicted(self._conversions[key]):
            self._conversions[key] = _convert(
                variant, self._directory, self._topology, log_progress
            )
        done = self._conversions[key]
        return replace(variant, status=done.status, reason=done.reason, compiled=done.compiled)


def is_evicted(variant: Planned) -> bool:
    """Whether the variant's converted model has been deleted from the cache."""
    return variant.compiled is not None and not Path(variant.compiled).exists()


def _to_build(settings: Settings) -> Settings:
    """The settings of the trial that builds what is converted. A runtime lowers the precision."""
    plain = settings.reset("xla", "freeze", "rate", "batching", "server", "allocator")
    if settings.kind.own_runtime or settings.in_tensorflow:
        return plain
    plain = plain.reset("runtime", "precision")
    return plain.model_copy(update={"shapes": "dynamic"}) if settings.batching else plain


def _conversion_key(settings: Settings) -> str:
    built = _to_build(settings).model_dump_json(
        include={*Settings.names_in(_BUILD_SCOPE), "shapes"}
    )
    return f"{settings.runtime} {settings.merging.prepared_sizes} {built}"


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


def _convert(
    variant: Planned, directory: Path, topology: Topology, log_progress: Callable[[str], None]
) -> Planned:
    settings, cache = variant.settings, platformdirs.user_cache_dir("numabench")
    unbound = replace(variant.instances[0], command=())
    builder = replace(variant, settings=_to_build(settings), instances=(unbound,), compiled=None)
    batches = [size * settings.batch_size for size in settings.merging.prepared_sizes]
    try:
        log_progress("building the model")
        with resident([builder], directory, topology) as [trial]:
            process = trial.instances[0].process
            folder = trial.inspect(
                Convert(cache, settings.runtime, batches),
                lambda: log_progress(process.doing or "building the model"),
            )
    except (InspectionError, UnavailableError) as error:
        what = "compiled ahead" if settings.in_tensorflow else f"prepared for {settings.runtime}"
        return replace(variant, status="skipped", reason=f"it cannot be {what}: {error}")
    except TrialError as error:
        return replace(variant, status="failed", reason=str(error))
    return replace(variant, compiled=folder)
