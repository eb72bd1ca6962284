"""A model that is in a runtime's own format already, so that only its batches have to be made."""

from __future__ import annotations

import json
import pickle
from pathlib import Path
from typing import Any

from numabench.errors import NumabenchError
from numabench.workloads.cache import filling, folder_for
from numabench.workloads.catalog import Source, source_of
from numabench.workloads.inputs.input_spec import InputSpec
from numabench.workloads.inputs.made_up import made_up_pool
from numabench.workloads.inputs.pool import Pool
from numabench.workloads.inputs.real import read_npz, real_pool, refuse_lossy_cast
from numabench.workloads.runtimes.backend import FACTS_FILE, POOLS_FILE
from numabench.workloads.spec import Spec, Workload


def load(spec: Spec) -> Workload:
    """The trial that prepares the batches has no need of the model."""
    return Workload(lambda: None)


def read_inputs(path: Path) -> tuple[dict[str, InputSpec], dict[str, str]]:
    """The inputs under the names that users know, and the runtime's name for each."""
    if source_of(str(path)) is Source.ONNX:
        from numabench.workloads.files import onnx_file

        inputs = onnx_file.read_inputs(path)
        return inputs, {name: name for name in inputs}
    from numabench.workloads.files import tflite_file

    inputs = tflite_file.read_inputs(path)
    names = {tflite_file.signature_name(tensor): tensor for tensor in inputs}
    return {name: inputs[tensor] for name, tensor in names.items()}, names


def read_facts(path: Path) -> dict[str, Any]:
    """The names of its outputs, and the coarsest type that it computes in."""
    if source_of(str(path)) is Source.ONNX:
        from numabench.workloads.files import onnx_file

        return onnx_file.read_facts(path)
    from numabench.workloads.files import tflite_file

    return tflite_file.read_facts(path)


def save_batches(specs: list[Spec], cache: Path) -> Path:
    """`specs` has one for each batch size."""
    path = Path(specs[0].model).expanduser()
    inputs, names = read_inputs(path)
    content = pickle.dumps({spec.batch: _pool(inputs, spec).renamed(names) for spec in specs})
    facts = json.dumps(read_facts(path)).encode()
    folder = folder_for(cache, [content, facts])
    if not folder.exists():
        with filling(folder) as ready:
            (ready / POOLS_FILE).write_bytes(content)
            (ready / FACTS_FILE).write_bytes(facts)
    return folder


def _pool(inputs: dict[str, InputSpec], spec: Spec) -> Pool:
    if not isinstance(spec.inputs, str):
        return made_up_pool(inputs, spec.inputs, spec.batch)
    path = Path(spec.inputs).expanduser()
    if path.suffix.lower() != ".npz":
        raise NumabenchError("only TensorFlow reads records; save the inputs as an .npz file")

    def cast(name: str, array: Any) -> Any:
        refuse_lossy_cast(name, array, inputs[name].dtype)
        return array.astype(inputs[name].dtype)

    return real_pool([read_npz(path, inputs)], inputs, spec.batch, path.name).converted(cast)
