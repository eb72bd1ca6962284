"""The values of the `runtime` setting, and what has to be installed for each."""

from __future__ import annotations

import importlib.util
from collections.abc import Callable

from numabench.workloads.catalog import Source
from numabench.workloads.runtimes.lite_rt import LiteRt
from numabench.workloads.runtimes.onnx_runtime import OnnxRuntime
from numabench.workloads.runtimes.open_vino import OpenVino
from numabench.workloads.runtimes.runtime import Runtime

TENSORFLOW = "tensorflow"
RUNTIMES: dict[str, Runtime] = {
    "onnxruntime": OnnxRuntime(),
    "openvino": OpenVino(),
    "litert": LiteRt(),
}
OWN_RUNTIME = {Source.ONNX: "onnxruntime", Source.TFLITE: "litert"}
_READERS = {Source.ONNX: "onnx", Source.TFLITE: "ai_edge_litert"}
"""The module that reads the signature of each such file."""


def is_installed(module: str) -> bool:
    return importlib.util.find_spec(module) is not None


def install_advice(
    name: str, source: Source, has_module: Callable[[str], bool] = is_installed
) -> str | None:
    """What to install before this runtime can run this kind of model, if anything."""
    runtime = RUNTIMES[name]
    extra_of = {runtime.module: runtime.extra}
    if source in OWN_RUNTIME:
        extra_of[_READERS[source]] = RUNTIMES[OWN_RUNTIME[source]].extra
    else:
        extra_of[runtime.converter] = runtime.extra
    missing = [module for module in extra_of if not has_module(module)]
    if not missing:
        return None
    extras = ",".join(sorted({extra_of[module] for module in missing}))
    return f"{missing[0]} is not installed; run: pip install 'numabench[{extras}]'"


def runtimes_to_try(source: Source) -> list[str]:
    """The installed ones that could run this kind of model in place of its own."""
    if source is Source.TRIAD:
        return []
    return [
        name
        for name, runtime in RUNTIMES.items()
        if name != OWN_RUNTIME.get(source)
        and (source in runtime.reads or source not in OWN_RUNTIME)
        if not install_advice(name, source)
    ]
