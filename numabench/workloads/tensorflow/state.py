"""Reading back TensorFlow's state."""

from __future__ import annotations

import os
import sys
from typing import Any

import tensorflow as tf

from numabench.workloads.tensorflow import internals
from numabench.workloads.tensorflow.installation import gpu_advice
from numabench.workloads.tensorflow.pipelines import read_back


def describe() -> dict[str, Any]:
    config, ran_ops = internals.call_config(), internals.ran_ops()
    threading = tf.config.threading
    return {
        "version": tf.__version__,
        "keras": getattr(sys.modules.get("keras"), "__version__", None),
        "ran_ops": ran_ops,
        "gpu_fault": gpu_fault() if ran_ops and os.environ.get("CUDA_VISIBLE_DEVICES") else None,
        "intra_op": _pool(threading.get_intra_op_parallelism_threads(), "TF_NUM_INTRAOP_THREADS"),
        "inter_op": _pool(threading.get_inter_op_parallelism_threads(), "TF_NUM_INTEROP_THREADS"),
        "onednn": internals.onednn_enabled(),
        "data": read_back.options_in_effect(),
        "grappler": {
            field.name: field.enum_type.values_by_number[value].name if field.enum_type else value
            for field, value in config.graph_options.rewrite_options.ListFields()
            if isinstance(value, (int, str))
        },
    }


def gpu_fault() -> str | None:
    """Why TensorFlow can use no GPU, though it was shown one."""
    if tf.test.is_built_with_cuda() and tf.config.list_physical_devices("GPU"):
        return None
    return gpu_advice(built_with_cuda=tf.test.is_built_with_cuda())


def _pool(configured: int, variable: str) -> int:
    inherited = os.environ.get(variable, "")
    return configured or (inherited.isdigit() and int(inherited)) or len(os.sched_getaffinity(0))
