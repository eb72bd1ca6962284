"""From a model to the folder that its trials run from. The folder is named by its content."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from numabench.errors import NumabenchError
from numabench.workloads.aot.backend import LIBRARY, TENSORS
from numabench.workloads.aot.toolchain import Toolchain, call
from numabench.workloads.cache import filling, folder_for
from numabench.workloads.inputs.pool import Pool
from numabench.workloads.spec import LogProgress, Workload
from numabench.workloads.tensorflow import internals
from numabench.workloads.tensorflow.function_step import TensorFlowModel
from numabench.workloads.tensorflow.graphs import capture

_KERNEL_CALLS = ("XLA_CPU_KernelError* tfcompile_", "::internal::EigenConv", "::TypedMatMul<")
_COMPILE = [
    *("-m", internals.SAVED_MODEL_CLI, "aot_compile_cpu"),
    *("--tag_set", "serve", "--signature_def_key", "serving_default"),
    *("--cpp_class", "Model", "--multithreading", "true"),
]


def compile_model(workload: Workload, cache: Path, log_progress: LogProgress) -> Path:
    if not isinstance(workload, TensorFlowModel):
        raise NumabenchError("this TensorFlow 1 model runs only in a session")
    toolchain = Toolchain(cache)
    log_progress("freezing the model")
    inputs = {f"x{n}": x for n, x in enumerate(tf.nest.flatten(workload.arguments))}
    if any(tensor.dtype == tf.string for tensor in inputs.values()):
        raise NumabenchError("XLA has no strings")
    constant = internals.freeze(workload.function)
    graph = capture.as_one([constant.graph.as_graph_def()])
    tensors, wrapper = (
        _pool_arrays(workload.pool),
        Path(__file__).with_name("model.cc").read_bytes(),
    )
    arrays = (array.tobytes() for array in tensors.values())
    code = [wrapper, Path(__file__).read_bytes()]
    folder = folder_for(toolchain.folder, [*code, *capture.exact_content(constant), *arrays])
    if folder.exists():
        return folder

    with filling(folder) as ready:
        saved, generated = ready.with_name("saved"), ready.with_name("code")
        log_progress("compiling the model")
        function = _with_names(constant, inputs)
        tf.saved_model.save(tf.Module(), str(saved), signatures=function)
        paths = ["--dir", str(saved), "--output_prefix", str(generated / "model")]
        call([sys.executable, *_COMPILE, *paths, *toolchain.target])
        toolchain.link(generated, ready / LIBRARY, log_progress)

        outputs = tf.nest.flatten(workload.step())
        tensors |= {f"fetch_y{n}": np.zeros_like(_for_numpy(y)) for n, y in enumerate(outputs)}
        np.savez(ready / TENSORS, **tensors)
        kernels = sum(map((generated / "model.h").read_text().count, _KERNEL_CALLS))
        before = capture.as_one([workload.function.graph.as_graph_def()])
        files = [str(ready / name) for name in ("before.pb", "after.pb")]
        facts = capture.save(before, graph, files, kernels)
        (ready / "graph.json").write_text(json.dumps(facts))
    return folder


def _pool_arrays(pool: Pool) -> dict[str, Any]:
    arrays = {}
    for number, name in enumerate(sorted(pool.values)):
        arrays[f"feed_x{number}"] = np.stack(pool.values[name])
        if pool.contrast:
            arrays[f"other_x{number}"] = np.stack([pool.contrast[name]])
    return arrays


def _with_names(constant: Any, inputs: dict[str, Any]) -> Any:
    def flat(**named: Any) -> dict[str, Any]:
        results = tf.nest.flatten(constant(*(named[name] for name in inputs)))
        return {f"y{n}": _for_numpy(y) for n, y in enumerate(results)}

    specs = {name: tf.TensorSpec(x.shape, x.dtype, name) for name, x in inputs.items()}
    return tf.function(flat, autograph=False).get_concrete_function(**specs)


def _for_numpy(tensor: Any) -> Any:
    return tf.cast(tensor, tf.float32) if tensor.dtype == tf.bfloat16 else tensor
