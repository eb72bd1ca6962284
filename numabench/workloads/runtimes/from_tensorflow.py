"""Converting a TensorFlow model for another runtime, along with the batches that it is given."""

from __future__ import annotations

import inspect
import json
import pickle
from importlib import metadata
from itertools import chain
from pathlib import Path
from typing import Any

import tensorflow as tf

from numabench.errors import NumabenchError
from numabench.workloads.cache import filling, folder_for
from numabench.workloads.inputs.batch_axis import BATCH
from numabench.workloads.inputs.input_spec import InputSpec
from numabench.workloads.runtimes.backend import NAMES_FILE, POOLS_FILE, SIGNATURE_FILE
from numabench.workloads.runtimes.runtime import INTERFACE_FILE, Runtime
from numabench.workloads.spec import LogProgress, Spec, Workload
from numabench.workloads.tensorflow import internals
from numabench.workloads.tensorflow.exporting import (
    as_arrays,
    output_names,
    plain_names,
    refuse_unless_dense,
)
from numabench.workloads.tensorflow.function_step import TensorFlowModel
from numabench.workloads.tensorflow.graphs import capture


def convert(
    workload: Workload, specs: list[Spec], runtime: Runtime, cache: Path, log_progress: LogProgress
) -> Path:
    """Convert a model, with a pool for each of `specs`, of which the first is the model's own."""
    if not isinstance(workload, TensorFlowModel):
        raise NumabenchError("this TensorFlow 1 model runs only in a session")
    [[types], _] = workload.function.structured_input_signature
    refuse_unless_dense(types)
    names = plain_names(sorted(types))
    pools = {
        spec.batch: as_arrays(workload.resized(spec).pool if index else workload.pool).renamed(
            names
        )
        for index, spec in enumerate(specs)
    }

    log_progress("freezing the model")
    frozen = internals.freeze(_with_flat_ends(workload.function, types, names))
    inputs, interface = pickle.dumps(pools), _interface(workload.function, types, names)
    versions = f"{runtime.converter} {_version_of(runtime.converter)} {tf.__version__}"
    # With numabench's own converting code in the key, a fix to it reaches cached models.
    code = [Path(file).read_bytes() for file in (__file__, inspect.getfile(type(runtime)))]
    key = [f"{versions} {interface}".encode(), *code, inputs]
    folder = folder_for(cache, chain(key, capture.exact_content(frozen)))
    if not folder.exists():
        log_progress(f"converting the model for {runtime.title}")
        with filling(folder) as ready:
            runtime.convert(frozen, list(names.values()), ready / runtime.file_name)
            (ready / POOLS_FILE).write_bytes(inputs)
            axes = workload.pool.batch_axes
            signature = {name: _input_spec(types[name], axes[name]) for name in names}
            (ready / SIGNATURE_FILE).write_bytes(pickle.dumps(signature))
            outputs = output_names(workload.function.structured_outputs)
            (ready / NAMES_FILE).write_text(json.dumps({"inputs": names, "outputs": outputs}))
            (ready / INTERFACE_FILE).write_text(interface, encoding="utf-8")
    return folder


def _input_spec(tensor: Any, batch_axis: int | None) -> InputSpec:
    """The input as a model's file would list it, with an open batch on the axis that has one."""
    if tensor.shape.rank is None:
        return InputSpec(None, tensor.dtype.name)
    axes = tuple(BATCH if axis == batch_axis else None for axis in range(tensor.shape.rank))
    shape = tuple(None if name else size for name, size in zip(axes, tensor.shape.as_list()))
    return InputSpec(shape, tensor.dtype.name, axis_names=axes)


def _interface(function: Any, types: dict[str, Any], names: dict[str, str]) -> str:
    outputs = function.structured_outputs
    positions = tf.nest.pack_sequence_as(outputs, list(range(len(tf.nest.flatten(outputs)))))
    lines = [
        f"input {plain} (the model's {name}): {types[name].dtype.name} {types[name].shape}\n"
        for name, plain in names.items()
    ]
    return "".join([*lines, f"the place of each output in the step's list: {positions}\n"])


def _version_of(module: str) -> str:
    """A distribution's version, or nothing if it has another name, as TensorFlow's may."""
    return next((found.version for found in metadata.distributions(name=module)), "")


def _with_flat_ends(function: Any, types: dict[str, Any], names: dict[str, str]) -> Any:
    def flat(*tensors: Any) -> list[Any]:
        return list(tf.nest.flatten(function(dict(zip(names, tensors)))))

    specs = [tf.TensorSpec(types[name].shape, types[name].dtype, names[name]) for name in names]
    return tf.function(flat, autograph=False).get_concrete_function(*specs)
