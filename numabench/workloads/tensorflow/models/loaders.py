"""Models in any format, behind one record."""

from __future__ import annotations

import importlib
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import keras
import tensorflow as tf

from numabench.errors import NumabenchError
from numabench.graph import get_op_name
from numabench.graph.proto import read_graph_def
from numabench.workloads.catalog import Source
from numabench.workloads.spec import Spec
from numabench.workloads.user_code import import_file

_NOT_FOUND = re.compile(r"(?:Could not (?:locate|deserialize) \w+|Unknown [\w ]+:) '([^']+)'")
_NOT_OUTPUTS = ("Assert", "AssignVariableOp", "Const", "NoOp", "Placeholder")


@dataclass(frozen=True)
class Network:
    specs: dict[str, Any]
    """A `TensorSpec` for each input, by name."""
    call: Callable[[dict[str, Any], bool], Any]
    """Takes the inputs by name, and whether this is training."""
    owner: Any = None
    """What holds the variables: a Keras model or a SavedModel's signature."""


def load(spec: Spec) -> Network:
    source, custom = Source(spec.source), _custom_objects(spec.imports)
    path = Path(spec.model).expanduser()
    try:
        if source is Source.KERAS:
            model = keras.saving.load_model(
                path, custom, compile=spec.mode == "training", safe_mode=spec.safe_mode
            )
            return wrap_keras(model, spec)
        return _frozen(path) if source is Source.FROZEN else _saved_model(path, spec)
    except (NumabenchError, MemoryError):
        raise
    except Exception as error:
        raise NumabenchError(f"{spec.model}: {_explain(error, source)}") from error


def _custom_objects(imports: list[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in imports:
        try:
            module = import_file(name) if name.endswith(".py") else importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise NumabenchError(f"{error}; install it, or correct 'imports'") from error
        found.update({key: value for key, value in vars(module).items() if callable(value)})
    return found


def _explain(error: Exception, source: Source) -> str:
    said = str(error)
    if "safe_mode" in said or "unsafe_deserialization" in said:
        return (
            "the model holds Python code, which Keras's safe mode does not load; if you trust the "
            "file, set 'safe_mode: false'"
        )
    if missing := _NOT_FOUND.findall(said):
        return (
            f"cannot find '{missing[-1]}'; name the module or .py file that defines it in "
            "'imports', and install what that needs"
        )
    if "accessible `.keras` zip file" in said:
        said = "it is not a zip archive"
    cause = said.strip().partition("\n")[0][:300]
    return f"not a readable {source.value} ({cause}); save it again, or correct 'model'"


def wrap_keras(model: Any, spec: Spec) -> Network:
    structure = _keras_inputs(model, spec)
    flat = tf.nest.flatten(structure)
    by_key = isinstance(structure, dict) and len(structure) == len(flat)
    names = sorted(structure) if by_key else [tensor.name for tensor in flat]

    def call(inputs: dict[str, Any], training: bool) -> Any:
        packed = tf.nest.pack_sequence_as(structure, [inputs[name] for name in names])
        return model(packed, training=training)

    specs = [tf.TensorSpec(tensor.shape, tensor.dtype) for tensor in flat]
    return Network(dict(zip(names, specs)), call, model)


def _keras_inputs(model: Any, spec: Spec) -> Any:
    if declared := getattr(model, "inputs", None):
        return declared[0] if isinstance(model, keras.Sequential) else model.input
    # A subclassed model declares nothing, but remembers the shape that it was built for.
    built: Any = (model.get_build_config() or {}).get("input_shape")
    names = list(spec.inputs) if isinstance(spec.inputs, dict) else []
    if len(names) > 1:
        return {name: tf.TensorSpec(None, name=name) for name in names}
    plain = isinstance(built, (list, tuple)) and all(isinstance(n, int) for n in built[1:])
    return tf.TensorSpec([None, *built[1:]] if plain else None, name=(names or ["input"])[0])


def _saved_model(path: Path, spec: Spec) -> Network:
    loaded = tf.saved_model.load(str(path.parent if path.name == "saved_model.pb" else path))
    names = list(loaded.signatures)
    if not names:
        raise NumabenchError(f"{spec.model}: it has no signature; save it with 'signatures='")
    name = spec.signature or ("serving_default" if len(names) > 1 else names[0])
    if name not in names:
        raise NumabenchError(
            f"{spec.model}: there is no signature '{name}'; set 'signature' to one of "
            + ", ".join(names)
        )
    function = loaded.signatures[name]
    # Going through `loaded` keeps it, and so the variables, alive.
    return Network(
        function.structured_input_signature[1],
        lambda inputs, _: loaded.signatures[name](**inputs),
        function,
    )


def _frozen(path: Path) -> Network:
    graph = read_graph_def(path)
    consumed = {get_op_name(name) for node in graph.node for name in node.input}
    feeds = [node.name for node in graph.node if node.op == "Placeholder" and node.name in consumed]
    ends = [n.name for n in graph.node if n.name not in consumed and n.op not in _NOT_OUTPUTS]
    if not feeds or not ends:
        raise ValueError("it has no inputs or no outputs")
    whole = tf.compat.v1.wrap_function(lambda: tf.graph_util.import_graph_def(graph, name=""), [])
    tensors = [whole.graph.get_tensor_by_name(f"{name}:0") for name in feeds]
    outputs = [out for name in ends for out in whole.graph.get_operation_by_name(name).outputs[:1]]
    function = whole.prune(tensors, outputs)
    return Network(
        {name: tf.TensorSpec(t.shape, t.dtype) for name, t in zip(feeds, tensors)},
        lambda inputs, _: function(*(inputs[name] for name in feeds)),
    )
