"""What a trial would refuse in a saved model, as far as a look at its files can tell."""

import json
from pathlib import Path
from typing import Any

from numabench.errors import NumabenchError
from numabench.workloads.catalog import Source, source_of
from numabench.workloads.files.saved_model import WARMUP_FILE, choose, folder_of, read_graph_file
from numabench.workloads.inputs.shapes import resolve_shapes

SETTINGS_THAT_BEAR_ON_FILES = ("model", "tags", "signature", "inputs", "batch", "safe_mode")


def model_file_fault(directory: Path, settings_json: str) -> str | None:
    """The settings come as JSON, so that the variants which share them can share one look."""
    settings = json.loads(settings_json)
    path = directory / Path(settings["model"]).expanduser()
    try:
        if source_of(settings["model"]) is Source.KERAS:
            from numabench.workloads.files.keras_file import refuse_unloadable

            refuse_unloadable(path, settings["safe_mode"])
        else:
            _check_saved_model(path, settings)
    except NumabenchError as error:
        return str(error)
    return None


def _check_saved_model(path: Path, settings: dict[str, Any]) -> None:
    folder, given = folder_of(path), settings["inputs"]
    graph_file = read_graph_file(folder)
    if graph_file is None:
        return
    saved = choose(folder, graph_file, settings["tags"], settings["signature"])
    has_real_inputs = isinstance(given, str) or (not given and (folder / WARMUP_FILE).exists())
    if not has_real_inputs and settings["batch"] != "max" and (inputs := saved.dense_inputs()):
        resolve_shapes(inputs, given, settings["batch"])
