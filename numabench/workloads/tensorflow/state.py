"""Reading back TensorFlow's state. Much of this is private API, so it is all kept here."""

from __future__ import annotations

import os
import sys
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.eager.polymorphic_function import tracing_compilation
from tensorflow.python.util import _pywrap_util_port

from numabench.workloads.catalog import NO_CUDA_BUILD


def describe() -> dict[str, Any]:
    options = context.context().function_call_options
    config = tf.compat.v1.ConfigProto.FromString(options.config_proto_serialized)
    threading = tf.config.threading
    return {
        "version": tf.__version__,
        "keras": getattr(sys.modules.get("keras"), "__version__", None),
        "ran_ops": ran_ops(),
        "gpu_fault": gpu_fault() if ran_ops() and os.environ.get("CUDA_VISIBLE_DEVICES") else None,
        "intra_op": _pool(threading.get_intra_op_parallelism_threads(), "TF_NUM_INTRAOP_THREADS"),
        "inter_op": _pool(threading.get_inter_op_parallelism_threads(), "TF_NUM_INTEROP_THREADS"),
        "onednn": _pywrap_util_port.IsMklEnabled(),
        "grappler": {
            field.name: field.enum_type.values_by_number[value].name if field.enum_type else value
            for field, value in config.graph_options.rewrite_options.ListFields()
            if isinstance(value, (int, str))
        },
    }


def ran_ops() -> bool:
    return bool(context.context()._initialized)


def gpu_fault() -> str | None:
    """Why TensorFlow can use no GPU, though it was shown one."""
    if not tf.test.is_built_with_cuda():
        return NO_CUDA_BUILD
    if not tf.config.list_physical_devices("GPU"):
        return (
            "TensorFlow cannot open the GPU, most often for want of the CUDA libraries; run: pip "
            "install 'tensorflow[and-cuda]'"
        )
    return None


def _pool(configured: int, variable: str) -> int:
    inherited = os.environ.get(variable, "")
    return configured or (inherited.isdigit() and int(inherited)) or len(os.sched_getaffinity(0))


def traced_s() -> float:
    return float(tracing_compilation._graph_building_time_counter.get_cell().value() / 1e6)
