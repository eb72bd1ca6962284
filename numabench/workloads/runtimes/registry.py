"""The values of the `runtime` setting: what each can do, and what has to be installed for it."""

from __future__ import annotations

from collections.abc import Callable

from numabench.workloads.capabilities import LOADING, Can, Capabilities
from numabench.workloads.catalog import Source
from numabench.workloads.frameworks import FRAMEWORKS, is_installed
from numabench.workloads.frameworks import TENSORFLOW as TENSORFLOW
from numabench.workloads.kinds import KINDS
from numabench.workloads.runtimes.int8 import INT8
from numabench.workloads.runtimes.lite_rt import LiteRt
from numabench.workloads.runtimes.onnx_runtime import OnnxRuntime
from numabench.workloads.runtimes.open_vino import OpenVino
from numabench.workloads.runtimes.runtime import Runtime

RUNTIMES: dict[str, Runtime] = {
    "onnxruntime": OnnxRuntime(),
    "openvino": OpenVino(),
    "litert": LiteRt(),
}
OWN_RUNTIME = {source: kind.own_runtime for source, kind in KINDS.items() if kind.own_runtime}
_READERS = {Source.ONNX: "onnx", Source.TFLITE: "ai_edge_litert"}
"""The module that reads the signature of each such file."""
_INFERENCE = (
    LOADING
    | Can.SERVE
    | Can.SHARE_WORK
    | Can.SHOW_ANSWER
    | Can.TAKE_BATCH
    | Can.TAKE_INTRA_OP
    | Can.COUNT_WORK
)
AHEAD_OF_TIME = Capabilities(
    "a model that is compiled ahead of time", _INFERENCE | Can.COMPILE_STEP | Can.RETYPE
)
"""What takes the place of TensorFlow's runtime under `xla: aot`."""


def runtime_capabilities(name: str) -> Capabilities:
    if name == TENSORFLOW:
        return FRAMEWORKS[TENSORFLOW]
    runtime = RUNTIMES[name]
    inter_op = Can.TAKE_INTER_OP if runtime.has_inter_op else Can(0)
    profile = Can.PROFILE if runtime.has_profiler else Can(0)
    return Capabilities(runtime.title, _INFERENCE | Can.RESIZE | Can.CONVERT | inter_op | profile)


def runs(name: str, source: Source) -> bool:
    """Whether a runtime other than TensorFlow's can run this kind of workload, converted or not."""
    return KINDS[source].can(Can.CONVERT) or source in RUNTIMES[name].reads


def install_advice(
    name: str,
    source: Source,
    has_module: Callable[[str], bool] = is_installed,
    *,
    quantises: bool = False,
) -> str | None:
    """What to install before this runtime can run this kind of model, if anything."""
    runtime = RUNTIMES[name]
    extra_of = {runtime.module: runtime.extra}
    if own := KINDS[source].own_runtime:
        extra_of[_READERS[source]] = RUNTIMES[own].extra
    else:
        extra_of[runtime.converter] = runtime.extra
    if quantises:
        extra_of.setdefault(runtime.quantiser, INT8)
    missing = [module for module in extra_of if not has_module(module)]
    if not missing:
        return None
    extras = ",".join(sorted({extra_of[module] for module in missing}))
    return f"{missing[0]} is not installed; run: pip install 'numabench[{extras}]'"


def runtimes_to_try(source: Source, able: Can) -> list[str]:
    """The installed runtimes that could replace that of a workload which is `able` to do this."""
    if Can.CONVERT not in able and not KINDS[source].own_runtime:
        return []
    others = (name for name in RUNTIMES if name != KINDS[source].own_runtime)
    return [name for name in others if runs(name, source) and not install_advice(name, source)]
