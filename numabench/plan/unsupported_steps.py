"""The ways of compiling a step that a workload or this machine rules out."""

from numabench.machine.discovery.tools import Tools
from numabench.plan.records import ImpossibleError
from numabench.scenario.settings import Scope, Settings
from numabench.workloads.capabilities import Can
from numabench.workloads.catalog import compiler


def refuse_uncompilable(settings: Settings, tools: Tools) -> None:
    kind = settings.kind
    if settings.in_tensorflow and not kind.can(Can.COMPILE_STEP):
        asked = [key for key in Settings.names_in(Scope.STEP) if not settings.is_default(key)]
        asked = [key for key in asked if key != "inputs" or not settings.server]
        asked += [f"xla: {settings.xla}"] if settings.xla in ("jit", "aot") else []
        if asked:
            raise ImpossibleError(f"'{asked[0]}' needs a model, of which numabench makes the step")
    if settings.in_tensorflow and settings.precision != "float32" and not kind.can(Can.RETYPE):
        raise ImpossibleError(
            f"the types in {kind.title} are fixed; give the Keras model, or vary "
            "'grappler.auto_mixed_precision_onednn_bfloat16'"
        )
    if settings.mode == "training" and (settings.freeze or settings.xla == "aot"):
        what = "freezing" if settings.freeze else "compiling ahead of time"
        raise ImpossibleError(f"{what} makes the weights constants, so it is for inference only")
    if settings.batching and (fixed := settings.ruled_out_by(Can.RESIZE)):
        raise ImpossibleError(f"'batching' needs steps of several sizes, and {fixed} has only one")
    if settings.swap:
        _refuse_unswappable(settings)
    if settings.xla == "aot":
        if settings.shapes == "dynamic":
            raise ImpossibleError("compiling ahead of time needs static shapes")
        if not tools.has_program(compiler(), None):
            raise ImpossibleError(
                f"compiling ahead of time needs {compiler()}; run: sudo apt-get install g++"
            )


def _refuse_unswappable(settings: Settings) -> None:
    kind = settings.kind
    faults = {
        "only training keeps tensors waiting for their gradients": settings.mode != "training",
        "XLA compiles the swap nodes away": settings.xla != "off",
        "the sizes of tensors are known only with static shapes": settings.shapes == "dynamic",
        "the rewrite is for one device, not for replicas": settings.replicas > 1,
        f"{kind.title}'s passes are one op each; give the Keras model": not kind.can(Can.SWAP),
    }
    for reason in filter(faults.get, faults):
        raise ImpossibleError(f"cannot swap: {reason}")
