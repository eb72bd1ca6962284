"""Loading a saved model of any format."""

from __future__ import annotations

import importlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tensorflow as tf

from numabench.errors import NumabenchError
from numabench.graph import get_op_name
from numabench.graph.proto import read_graph_def
from numabench.workloads.catalog import Source
from numabench.workloads.files.saved_model import Choice, choose, folder_of, read_graph_file
from numabench.workloads.out_of_memory import shortage_in
from numabench.workloads.spec import Spec, UnsupportedError
from numabench.workloads.tensorflow import internals
from numabench.workloads.tensorflow.models.keras_model import load_keras
from numabench.workloads.tensorflow.models.load_errors import explain
from numabench.workloads.tensorflow.models.network import Network
from numabench.workloads.tensorflow.models.saved_model import load_signature
from numabench.workloads.user_code import import_file

_NOT_OUTPUTS = ("Assert", "AssignVariableOp", "Const", "NoOp", "Placeholder")


class NeedsSessionError(Exception):
    """TensorFlow 2 cannot make a function of this TensorFlow 1 model."""

    def __init__(self, saved: Choice) -> None:
        self.saved = saved


@contextmanager
def explaining_errors(spec: Spec) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if isinstance(error, NeedsSessionError) or not _is_the_files_fault(error):
            raise
        reason = error if isinstance(error, NumabenchError) else explain(error)
        raise NumabenchError(f"{spec.model}: {reason}") from error


def _is_the_files_fault(error: Exception) -> bool:
    """Whether the model's file caused an error, and not a lack of memory or of support."""
    is_shortage = shortage_in(f"{type(error).__name__}: {error}") is not None
    return not is_shortage and not isinstance(error, UnsupportedError)


def load(spec: Spec) -> Network:
    source, custom = Source(spec.source), _custom_objects(spec.imports)
    path = Path(spec.model).expanduser()
    graph = read_graph_def(path) if source is Source.FROZEN else None
    with explaining_errors(spec):
        if source is Source.KERAS:
            return load_keras(path, custom, spec)
        return _frozen(graph) if graph else _saved_model(folder_of(path), spec)


def _custom_objects(imports: list[str]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name in imports:
        try:
            module = import_file(name) if name.endswith(".py") else importlib.import_module(name)
        except ModuleNotFoundError as error:
            raise NumabenchError(f"{error}; install it, or correct 'imports'") from error
        found.update({key: value for key, value in vars(module).items() if callable(value)})
    return found


def _saved_model(folder: Path, spec: Spec) -> Network:
    graph_file = read_graph_file(folder) or internals.read_saved_model(str(folder))
    saved = choose(folder, graph_file, spec.tags, spec.signature)
    try:
        return load_signature(saved)
    except Exception as error:
        if saved.object_graph or not _is_the_files_fault(error):
            raise
        raise NeedsSessionError(saved) from error


def _frozen(graph: Any) -> Network:
    consumed = {get_op_name(name) for node in graph.node for name in node.input}
    feeds = [node.name for node in graph.node if node.op == "Placeholder" and node.name in consumed]
    ends = [n.name for n in graph.node if n.name not in consumed and n.op not in _NOT_OUTPUTS]
    if not feeds or not ends:
        raise NumabenchError("the graph has no inputs or no outputs; correct 'model'")
    whole = tf.compat.v1.wrap_function(lambda: tf.graph_util.import_graph_def(graph, name=""), [])
    tensors = [whole.graph.get_tensor_by_name(f"{name}:0") for name in feeds]
    outputs = [out for name in ends for out in whole.graph.get_operation_by_name(name).outputs[:1]]
    function = whole.prune(tensors, outputs)
    return Network(
        {name: tf.TensorSpec(t.shape, t.dtype) for name, t in zip(feeds, tensors)},
        lambda inputs, _: function(*(inputs[name] for name in feeds)),
    )
