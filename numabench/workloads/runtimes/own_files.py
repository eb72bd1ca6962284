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
from numabench.workloads.inputs.real import read_rows, real_pool
from numabench.workloads.runtimes.backend import FACTS_FILE, NAMES_FILE, POOLS_FILE, SIGNATURE_FILE
from numabench.workloads.runtimes.registry import OWN_RUNTIME
from numabench.workloads.spec import Spec, Workload


def load(spec: Spec) -> Workload:
    """An empty workload, since the trial that prepares the batches does not need the model."""
    return Workload(lambda: None)


def read_inputs(
    path: Path, signature: str | None = None
) -> tuple[dict[str, InputSpec], dict[str, str]]:
    """The inputs under the names that users know, and the runtime's name for each."""
    if source_of(str(path)) is Source.ONNX:
        from numabench.workloads.files import onnx_file

        inputs = onnx_file.read_inputs(path)
        return inputs, {name: name for name in inputs}
    from numabench.workloads.files import tflite_file

    return tflite_file.read_inputs(path, signature)


def read_facts(path: Path, signature: str | None = None) -> dict[str, Any]:
    """Its outputs' names and scales, its coarsest type, and whether it draws random numbers."""
    if source_of(str(path)) is Source.ONNX:
        from numabench.workloads.files import onnx_file

        return onnx_file.read_facts(path)
    from numabench.workloads.files import tflite_file

    return tflite_file.read_facts(path, signature)


def save_batches(specs: list[Spec], cache: Path) -> Path:
    """Save a pool for each of `specs`, of which the first is that of a single request."""
    first = specs[0]
    path = Path(first.model).expanduser()
    _refuse_signatures_in_another_runtime(path, first)
    inputs, names = read_inputs(path, first.signature)
    pools = _pools(inputs, first.inputs, [spec.batch for spec in specs])
    content = pickle.dumps({batch: pool.renamed(names) for batch, pool in pools.items()})
    facts = read_facts(path, first.signature)
    shapes = {
        name: [-1 if size is None else int(size) for size in one.shape]
        for name, one in inputs.items()
        if one.shape is not None
    }
    files = {
        POOLS_FILE: content,
        SIGNATURE_FILE: pickle.dumps(inputs),
        FACTS_FILE: json.dumps(facts).encode(),
        NAMES_FILE: json.dumps(
            {"inputs": names, "outputs": facts["outputs"], "shapes": shapes}
        ).encode(),
    }
    folder = folder_for(cache, files.values())
    if not folder.exists():
        with filling(folder) as ready:
            for name, data in files.items():
                (ready / name).write_bytes(data)
    return folder


def _refuse_signatures_in_another_runtime(path: Path, spec: Spec) -> None:
    if Source(spec.source) is Source.TFLITE and spec.runtime != OWN_RUNTIME[Source.TFLITE]:
        from numabench.workloads.files import tflite_file

        if tflite_file.has_several_signatures(path):
            raise NumabenchError("only LiteRT can choose among a file's signatures")


def _pools(inputs: dict[str, InputSpec], given: Any, batches: list[int]) -> dict[int, Pool]:
    if not isinstance(given, str):
        return {n: made_up_pool(inputs, given, n, requests=n // batches[0]) for n in batches}
    rows = read_rows(Path(given).expanduser(), inputs, max(batches))
    return {n: real_pool(rows, inputs, n, requests=n // batches[0]) for n in batches}
