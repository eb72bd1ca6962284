"""What a variant's settings come to in a runtime other than TensorFlow's."""

from collections.abc import Sequence

from numabench.machine.tools import Tools
from numabench.plan.records import ImpossibleError
from numabench.scenario.settings import Scope, Settings
from numabench.workloads.catalog import Source, source_of
from numabench.workloads.runtimes.registry import OWN_RUNTIME, RUNTIMES, install_advice

_THREADS_FOR_AUTO = {"intra_op": "cores", "inter_op": 1}
"""Left to itself, a runtime may size its pool by the whole machine, and pin it there."""


def for_its_runtime(settings: Settings, changed: Sequence[str], tools: Tools) -> Settings:
    """TensorFlow's own settings are dropped if they come from `base`, and refused otherwise."""
    source = source_of(settings.model) if settings.model else None
    if source in OWN_RUNTIME and "runtime" not in settings.model_fields_set:
        settings = settings.model_copy(update={"runtime": OWN_RUNTIME[source]})
    if settings.in_tensorflow:
        if source in OWN_RUNTIME:
            raise ImpossibleError(f"TensorFlow does not run {settings.model}")
        return settings
    if source is None or source is Source.TRIAD:
        raise ImpossibleError("'runtime' needs a model to convert")
    _refuse_unsupported(settings, source, {key.partition(".")[0] for key in changed}, tools)
    if not settings.python and (
        advice := install_advice(settings.runtime, source, tools.has_module)
    ):
        raise ImpossibleError(advice)
    threads = {key: value for key, value in _THREADS_FOR_AUTO.items() if settings.is_default(key)}
    return settings.reset(*Settings.names_in(Scope.TENSORFLOW)).model_copy(update=threads)


def _refuse_unsupported(
    settings: Settings, source: Source, changed: set[str], tools: Tools
) -> None:
    runtime, precision = RUNTIMES[settings.runtime], settings.precision
    own_file = source in OWN_RUNTIME
    meaningless = [*Settings.names_in(Scope.TENSORFLOW), *(["shapes"] if own_file else [])]
    for key in meaningless:
        if key in changed and not settings.is_default(key):
            raise ImpossibleError(f"'{key}' means nothing to {runtime.title}")
    faults = {
        f"does not run {settings.model}": own_file and source not in runtime.reads,
        "is for inference only": settings.mode == "training",
        "is measured only on 'device: cpu'": settings.device != "cpu",
        "has no search for the largest batch; give a number": settings.batch == "max",
        f"has no switch for computing in {precision}": precision not in runtime.precisions,
        "computes in bfloat16 only on a CPU that has the instructions": precision == "bfloat16"
        and not tools.cpu_has_bfloat16(),
        "runs one op at a time, so 'inter_op' means nothing to it": not runtime.has_inter_op
        and settings.inter_op not in ("auto", 1),
    }
    for fault in filter(faults.get, faults):
        raise ImpossibleError(f"{runtime.title} {fault}")
