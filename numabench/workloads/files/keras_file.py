"""A `.keras` archive or an HDF5 file, as far as its description of the model goes."""

from __future__ import annotations

import json
import zipfile
from pathlib import Path

import h5py

from numabench.errors import NumabenchError
from numabench.workloads.files.saved_model import WEIGHTS_ONLY
from numabench.workloads.inputs.input_spec import InputSpec

HOLDS_CODE = (
    "the model holds Python code, which Keras's safe mode does not load; if you trust the file, "
    "set 'safe_mode: false'"
)


def refuse_unloadable(path: Path, safe_mode: bool) -> None:
    if path.is_dir():  # Keras can save an archive's files unzipped.
        return
    try:
        config = _config(path)
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise NumabenchError(
            f"not a readable Keras file ({error}); copy or save it again, or correct 'model'"
        ) from None
    if not config:
        raise NumabenchError(WEIGHTS_ONLY)
    if safe_mode and '"class_name": "__lambda__"' in config:
        raise NumabenchError(HOLDS_CODE)


def dense_inputs(path: Path) -> dict[str, InputSpec] | None:
    """The model's inputs, if it is a list or a graph of layers and all of them are dense."""
    model = {} if path.is_dir() else json.loads(_config(path))
    if model.get("class_name") not in ("Sequential", "Functional"):
        return None
    layers = {
        layer["config"]["name"]: layer["config"]
        for layer in model["config"]["layers"]
        if layer["class_name"] == "InputLayer"
    }
    by_key = model["config"].get("input_layers")
    if isinstance(by_key, dict):  # The model takes a dictionary, whose keys name the inputs.
        layers = {key: layers.get(str(next(iter(by_key[key]))), {}) for key in by_key}
    inputs = {}
    for name, layer in layers.items():
        if "batch_shape" not in layer or layer.get("ragged") or layer.get("sparse"):
            return None
        inputs[name] = InputSpec(tuple(layer["batch_shape"]), str(layer["dtype"]))
    return inputs


def has_lambda_layer(path: Path) -> bool:
    return '"class_name": "Lambda"' in _config(path)


def is_from_keras_2(path: Path) -> bool:
    if zipfile.is_zipfile(path):
        with zipfile.ZipFile(path) as archive:
            return b'"keras_version": "2.' in archive.read("metadata.json")
    if not h5py.is_hdf5(path):
        return False
    with h5py.File(path) as file:
        return _text(file.attrs.get("keras_version", "")).startswith("2.")


def _config(path: Path) -> str:
    """The JSON that describes the model. Before TensorFlow 2.13, `.keras` files were HDF5 too."""
    if path.suffix.lower() == ".keras" and not h5py.is_hdf5(path):
        with zipfile.ZipFile(path) as archive:
            return archive.read("config.json").decode()
    with h5py.File(path) as file:
        return _text(file.attrs.get("model_config", ""))


def _text(attribute: str | bytes) -> str:
    return attribute.decode() if isinstance(attribute, bytes) else attribute
