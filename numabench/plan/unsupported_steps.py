"""The ways of compiling a step that a workload or this machine rules out."""

from numabench.machine.tools import Tools
from numabench.plan.records import ImpossibleError
from numabench.scenario.settings import Scope, Settings
from numabench.workloads.catalog import Source, compiler, source_of


def refuse_uncompilable(settings: Settings, tools: Tools) -> None:
    source = source_of(settings.model) if settings.model else None
    if source in (None, Source.TRIAD):
        asked = [key for key in Settings.names_in(Scope.STEP) if not settings.is_default(key)]
        asked += [f"xla: {settings.xla}"] if settings.xla in ("jit", "aot") else []
        if asked:
            raise ImpossibleError(f"'{asked[0]}' needs a model, of which numabench makes the step")
    has_fixed_types = settings.in_tensorflow and source in (Source.SAVED_MODEL, Source.FROZEN)
    if source and has_fixed_types and settings.precision != "float32":
        raise ImpossibleError(
            f"the types in a {source.value} are fixed; give the Keras model, or vary "
            "'grappler.auto_mixed_precision_onednn_bfloat16'"
        )
    if settings.mode == "training" and (settings.freeze or settings.xla == "aot"):
        what = "freezing" if settings.freeze else "compiling ahead of time"
        raise ImpossibleError(f"{what} makes the weights constants, so it is for inference only")
    if settings.batching and (source is Source.TRIAD or settings.xla == "aot"):
        what = "triad" if source is Source.TRIAD else "a model that is compiled ahead of time"
        raise ImpossibleError(f"'batching' needs steps of several sizes, and {what} has only one")
    if settings.swap:
        _refuse_unswappable(settings, source)
    if settings.xla == "aot":
        if settings.shapes == "dynamic":
            raise ImpossibleError("compiling ahead of time needs static shapes")
        if not tools.has_program(compiler(), None):
            raise ImpossibleError(
                f"compiling ahead of time needs {compiler()}; run: sudo apt-get install g++"
            )


def _refuse_unswappable(settings: Settings, source: Source | None) -> None:
    faults = {
        "only training keeps tensors waiting for their gradients": settings.mode != "training",
        "XLA compiles the swap nodes away": settings.xla != "off",
        "the sizes of tensors are known only with static shapes": settings.shapes == "dynamic",
        "the rewrite is for one device, not for replicas": settings.replicas > 1,
        "a SavedModel's passes are one op each; give the Keras model": source is Source.SAVED_MODEL,
    }
    for reason in filter(faults.get, faults):
        raise ImpossibleError(f"cannot swap: {reason}")
