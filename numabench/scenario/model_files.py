"""What a trial would refuse in a saved model, as far as a look at its files can tell."""

import json
from pathlib import Path
from typing import Any

from numabench.errors import NumabenchError
from numabench.workloads.catalog import Source, source_of
from numabench.workloads.files.saved_model import WARMUP_FILE, choose, folder_of, read_graph_file
from numabench.workloads.files.tfrecord import refuse_cut_short
from numabench.workloads.inputs.input_spec import InputSpec
from numabench.workloads.inputs.shapes import resolve_shapes
from numabench.workloads.runtimes.registry import OWN_RUNTIME, install_advice

Inputs = dict[str, InputSpec]
SETTINGS_THAT_BEAR_ON_FILES = ("model", "tags", "signature", "inputs", "batch", "safe_mode")


def model_file_fault(directory: Path, settings_json: str) -> str | None:
    """The settings come as JSON, so that the variants which share them can share one look."""
    settings = json.loads(settings_json)
    path = directory / Path(settings["model"]).expanduser()
    try:
        read = {Source.KERAS: _keras_inputs, Source.SAVED_MODEL: _signature_inputs}
        inputs = read.get(source_of(settings["model"]), _own_file_inputs)(path, settings)
        if isinstance(settings["inputs"], str):
            real = directory / Path(settings["inputs"]).expanduser()
            _check_real_inputs(real, inputs, settings["batch"])
        elif inputs and settings["batch"] != "max":
            resolve_shapes(inputs, settings["inputs"], settings["batch"])
    except NumabenchError as error:
        return str(error)
    return None


def _keras_inputs(path: Path, settings: dict[str, Any]) -> Inputs | None:
    from numabench.workloads.files import keras_file

    keras_file.refuse_unloadable(path, settings["safe_mode"])
    return keras_file.dense_inputs(path)


def _own_file_inputs(path: Path, settings: dict[str, Any]) -> Inputs | None:
    source = source_of(settings["model"])
    if install_advice(OWN_RUNTIME[source], source):  # The plan gives that advice.
        return None
    from numabench.workloads.runtimes.own_files import read_inputs

    return read_inputs(path)[0]


def _signature_inputs(path: Path, settings: dict[str, Any]) -> Inputs | None:
    """`None` where only a trial can tell what the model is called with."""
    folder = folder_of(path)
    graph_file = read_graph_file(folder)
    if graph_file is None:
        return None
    saved = choose(folder, graph_file, settings["tags"], settings["signature"])
    uses_warmup = not settings["inputs"] and (folder / WARMUP_FILE).exists()
    return None if uses_warmup else saved.dense_inputs()


def _check_real_inputs(path: Path, inputs: Inputs | None, batch: int | str) -> None:
    from numabench.workloads.inputs.real import read_npz, real_pool

    if path.suffix.lower() == ".npz":
        arrays = read_npz(path, inputs or {})
        if inputs and isinstance(batch, int):
            first_rows = {name: rows[:1] if rows.ndim else rows for name, rows in arrays.items()}
            real_pool([first_rows], inputs, batch, path.name)
    elif path.suffix != ".gz":
        refuse_cut_short(path)
