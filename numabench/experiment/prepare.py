"""What has to be built or found before variants are timed. It takes nothing from the budget."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import platformdirs

from numabench.machine.topology import Topology
from numabench.plan.records import Planned
from numabench.runner.inspection import resident
from numabench.runner.largest_batch import find_largest
from numabench.runner.processes.failures import InspectionError, TrialError, UnavailableError
from numabench.scenario.settings import Scope, Settings
from numabench.worker.messages import Convert

_MODEL_SCOPE = Scope.MODEL | Scope.LOADING | Scope.PROCESS


def prepare(
    variants: Sequence[Planned],
    directory: Path,
    topology: Topology,
    show: Callable[[str, float], None],
) -> tuple[Planned, ...]:
    """`show` takes what is being done, and the seconds so far."""
    began = time.monotonic()
    compiled: dict[str, Planned] = {}
    ready: dict[str, Planned] = {}
    for variant in variants:
        baseline = ready.get(variant.baseline)
        if variant.status == "ok" and baseline and baseline.status != "ok":
            variant = variant.without(baseline)

        def log_progress(doing: str, name: str = variant.name) -> None:
            show(f"{name}: {doing}", time.monotonic() - began)

        if variant.status == "ok" and variant.settings.batch == "max":
            variant = _with_largest_batch(variant, directory, topology, log_progress)
        if variant.status == "ok" and variant.settings.xla == "aot":
            key = variant.settings.model_dump_json(include={*Settings.names_in(_MODEL_SCOPE)})
            if key not in compiled:
                compiled[key] = _convert(variant, directory, topology, log_progress)
            done = compiled[key]
            variant = replace(
                variant, status=done.status, reason=done.reason, compiled=done.compiled
            )
        ready[variant.name] = variant
    return tuple(ready.values())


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
    plain = variant.settings.model_copy(update={"xla": "off", "freeze": False})
    unbound = replace(variant.instances[0], command=())
    try:
        log_progress("building the model")
        builder = replace(variant, settings=plain, instances=(unbound,))
        with resident([builder], directory, topology) as [trial]:
            process = trial.instances[0].process
            folder = trial.inspect(
                Convert(platformdirs.user_cache_dir("numabench")),
                lambda: log_progress(process.doing or "building the model"),
            )
    except InspectionError as error:
        return replace(variant, status="skipped", reason=f"it cannot be compiled ahead: {error}")
    except TrialError as error:
        return replace(variant, status="failed", reason=str(error))
    return replace(variant, compiled=folder)
