"""What a trial would refuse in a saved model, as far as a look at its files can tell."""

import json
from pathlib import Path
from typing import Any

from numabench.errors import NumabenchError
from numabench.workloads.catalog import Source, source_of
from numabench.workloads.files.other_formats import way_in_for
from numabench.workloads.files.saved_model import WARMUP_FILE, choose, folder_of, read_graph_file
from numabench.workloads.files.tfrecord import refuse_cut_short
from numabench.workloads.inputs.input_spec import InputSpec
from numabench.workloads.inputs.shapes import resolve_shapes
from numabench.workloads.runtimes.registry import OWN_RUNTIME, install_advice

Inputs = dict[str, InputSpec]
SETTINGS_THAT_BEAR_ON_FILES = ("model", "tags", "signature", "inputs", "batch", "safe_mode")


def model_file_fault(directory: Path, settings_json: str) -> str | None:
    """Why a trial would refuse this model, if it would. JSON settings make it cacheable."""
    settings = json.loads(settings_json)
    path = directory / Path(settings["model"]).expanduser()
    source, given = source_of(settings["model"]), settings["inputs"]
    if isinstance(given, str):
        given = directory / Path(given).expanduser()
    try:
        if source in OWN_RUNTIME:
            _check_own_file(path, given, settings)
        else:
            read = _keras_inputs if source is Source.KERAS else _signature_inputs
            _check_tensorflow_inputs(read(path, settings), given, settings["batch"])
    except NumabenchError as error:
        return way_in_for(path) or str(error)
    return None


def _keras_inputs(path: Path, settings: dict[str, Any]) -> Inputs | None:
    from numabench.workloads.files import keras_file

    keras_file.refuse_unloadable(path, settings["safe_mode"])
    return keras_file.dense_inputs(path)


def _check_own_file(path: Path, given: Path | dict[str, Any], settings: dict[str, Any]) -> None:
    source = source_of(settings["model"])
    if install_advice(OWN_RUNTIME[source], source):  # The plan gives that advice.
        return
    from numabench.workloads.inputs.made_up import checked_shapes
    from numabench.workloads.inputs.real import read_rows, real_pool
    from numabench.workloads.runtimes.own_files import read_inputs

    inputs, batch = read_inputs(path, settings["signature"])[0], settings["batch"]
    if batch == "max":  # The plan refuses that.
        return
    if isinstance(given, Path):
        real_pool(read_rows(given, inputs, batch), inputs, batch)
    else:
        checked_shapes(inputs, given, batch)


def _signature_inputs(path: Path, settings: dict[str, Any]) -> Inputs | None:
    """The inputs of a SavedModel's signature, or `None` where only a trial can tell them."""
    folder = folder_of(path)
    graph_file = read_graph_file(folder)
    if graph_file is None:
        return None
    saved = choose(folder, graph_file, settings["tags"], settings["signature"])
    uses_warmup = not settings["inputs"] and (folder / WARMUP_FILE).exists()
    return None if uses_warmup else saved.dense_inputs()


def _check_tensorflow_inputs(
    inputs: Inputs | None, given: Path | dict[str, Any], batch: int | str
) -> None:
    """Check the shapes of the inputs. It takes TensorFlow to check their values."""
    size = batch if isinstance(batch, int) else None
    if not isinstance(given, Path):
        if inputs and size:
            resolve_shapes(inputs, given, size)
        return
    from numabench.workloads.inputs.real import read_arrays, real_pool

    rows = read_arrays(given, inputs or {}, size or 1)
    if rows and inputs and size:
        real_pool(rows, inputs, size)
    elif not rows and given.suffix != ".gz":
        refuse_cut_short(given)
