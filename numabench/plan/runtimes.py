"""What a variant's settings come to in a runtime other than TensorFlow's."""

from collections.abc import Sequence

from numabench.machine.discovery.tools import Tools
from numabench.plan.records import ImpossibleError
from numabench.scenario.settings import Scope, Settings
from numabench.workloads.capabilities import Can
from numabench.workloads.runtimes.int8 import AUTO, INT8
from numabench.workloads.runtimes.registry import RUNTIMES, install_advice, runs

_THREADS_FOR_AUTO = {"intra_op": "cores", "inter_op": 1}
"""What `auto` means here. Left alone, a runtime may size and pin its pool by the whole host."""


def for_its_runtime(settings: Settings, changed: Sequence[str], tools: Tools) -> Settings:
    """The settings for the runtime. TensorFlow's are dropped if from `base`, or else refused."""
    kind = settings.kind
    if kind.own_runtime and "runtime" not in settings.model_fields_set:
        settings = settings.model_copy(update={"runtime": kind.own_runtime})
    if settings.in_tensorflow:
        if kind.own_runtime:
            raise ImpossibleError(f"TensorFlow does not run {settings.model}")
        if settings.precision == INT8:
            raise ImpossibleError(f"int8 needs another 'runtime': {', '.join(RUNTIMES)}")
        return settings
    if not kind.own_runtime and not kind.can(Can.CONVERT):
        raise ImpossibleError("'runtime' needs a model to convert")
    _refuse_unsupported(settings, {key.partition(".")[0] for key in changed}, tools)
    quantises = settings.precision == INT8
    advice = install_advice(
        settings.runtime, settings.source, tools.has_module, quantises=quantises
    )
    if advice and not settings.python:
        raise ImpossibleError(advice)
    threads = {key: value for key, value in _THREADS_FOR_AUTO.items() if settings.is_default(key)}
    return settings.reset(*Settings.names_in(Scope.TENSORFLOW)).model_copy(update=threads)


def _refuse_unsupported(settings: Settings, changed: set[str], tools: Tools) -> None:
    runtime, precision = RUNTIMES[settings.runtime], settings.precision
    shapes = [] if settings.can(Can.CONVERT) else ["shapes"]
    for key in (*Settings.names_in(Scope.TENSORFLOW), *shapes):
        if key in changed and not settings.is_default(key):
            raise ImpossibleError(f"'{key}' means nothing to {runtime.title}")
    faults = {
        f"does not run {settings.model}": not runs(settings.runtime, settings.source),
        "is for inference only": settings.mode == "training" and not settings.can(Can.TRAIN),
        "is measured only on 'device: cpu'": settings.device != "cpu"
        and not settings.can(Can.USE_GPU),
        "has no search for the largest batch; give a number": settings.batch == "max"
        and not settings.can(Can.FIND_LARGEST_BATCH),
        f"has no switch for computing in {precision}": precision not in runtime.precisions,
        f"has no such int8 recipe; it has {', '.join(runtime.int8_recipes)}": settings.int8_recipe
        not in (AUTO, *runtime.int8_recipes),
        "computes in bfloat16 only on a CPU that has the instructions": precision == "bfloat16"
        and not tools.cpu_has_bfloat16(),
        "runs one op at a time, so 'inter_op' means nothing to it": settings.inter_op
        not in ("auto", 1)
        and not settings.can(Can.TAKE_INTER_OP),
    }
    for fault in filter(faults.get, faults):
        raise ImpossibleError(f"{runtime.title} {fault}")
