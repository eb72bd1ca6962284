"""Writing a loaded model as the files that `numabench.model_server` runs."""

from __future__ import annotations

import pickle
from importlib import metadata
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from numabench.errors import NumabenchError
from numabench.model_server.config import EXAMPLE_FILE, Input
from numabench.model_server.protocol import DATATYPES, write_message
from numabench.workloads.inputs.pool import Pool

MODEL_FOLDER = "model"
REQUESTS_FILE = "requests.pickle"
"""The file of the bodies that trials post. It stays out of the run's folder and of exports."""


class Exported(NamedTuple):
    model_file: Path
    inputs: list[Input]
    outputs: dict[str, int]
    pool: Pool
    """The batches, as arrays under the names that clients use."""
    module: str
    """The module that the server has to import to run the model."""


def input_in(pool: Pool, name: str, fed_as: str | None, *, merges: bool) -> Input:
    """An input as its model was traced: with a size open only if that varies."""
    arrays, batch_axis = pool.values[name], pool.batch_axes.get(name)
    sizes = zip(*(array.shape for array in arrays))
    shape = [
        -1 if len(set(along)) > 1 or (merges and axis == batch_axis) else int(along[0])
        for axis, along in enumerate(sizes)
    ]
    return Input(name, arrays[0].dtype.name, shape, batch_axis, fed_as)


def write_requests(exported: Exported, folder: Path) -> dict[str, Any]:
    """Write a request for each batch of the pool. Returns what the runner needs of the model."""
    pool = exported.pool
    for one in (one for one in exported.inputs if one.dtype not in DATATYPES):
        raise NumabenchError(f"the protocol has no datatype for '{one.name}', which is {one.dtype}")

    def body(index: int, *, binary: bool) -> tuple[bytes, int | None]:
        arrays = {name: np.asarray(value) for name, value in pool.batch(index).items()}
        fields = {"parameters": {"binary_data_output": True}} if binary else {}
        return write_message(fields, "inputs", arrays, dict.fromkeys(arrays, binary))

    (folder / EXAMPLE_FILE).write_bytes(body(0, binary=False)[0])
    bodies = [body(index, binary=True) for index in range(len(pool))]
    (folder / REQUESTS_FILE).write_bytes(pickle.dumps(bodies, 4))
    return {
        "model_file": str(exported.model_file.relative_to(folder)),
        "inputs": [vars(one) for one in exported.inputs],
        "outputs": exported.outputs,
        "requirements": [*_pinned(exported.module), *_pinned("numpy")],
    }


def _pinned(module: str) -> list[str]:
    """The requirement that pins a module, whose distribution may end in `-cpu` or `-gpu`."""
    names = (f"{module.replace('_', '-')}{suffix}" for suffix in ("", "-cpu", "-gpu"))
    found = (one for name in names for one in metadata.distributions(name=name))
    return [f"{one.metadata['Name']}=={one.version}" for one in found][:1]
