"""Every private interface of TensorFlow and Keras that numabench uses.

Each function imports its own, so a release that moves one breaks only what needs it. Recipes run
without numabench, so the interfaces that they use are here as lines of code.
"""

from __future__ import annotations

import functools
import os
import traceback
from collections.abc import Callable
from typing import Any

SCRATCH = "NUMABENCH_SCRATCH"
"""The variable that names the runner's temporary folder, which is cleared after any ending."""
SAVED_MODEL_CLI = "tensorflow.python.tools.saved_model_cli"
ALL_LAYERS_CODE = "model._flatten_layers(include_self=False)"
IMPORT_FREEZING_CODE = "from tensorflow.python.framework import convert_to_constants as freezing"
CALL_OPTIONS_CODE = """\
# Private to TensorFlow, per thread, and undone by set_experimental_options.
from tensorflow.python.eager import context
options = context.context().function_call_options"""
_KERAS_SOURCES = {
    "PyDatasetAdapter": "PyDataset",
    "TorchDataLoaderAdapter": "DataLoader",
    "GeneratorDataAdapter": "generator",
    "ArrayDataAdapter": "arrays",
}


def _context() -> Any:
    from tensorflow.python.eager import context

    return context.context()


def ran_ops() -> bool:
    return bool(_context()._initialized)


def call_config() -> Any:
    """The `ConfigProto` under which this thread calls functions."""
    from tensorflow.core.protobuf.config_pb2 import ConfigProto

    return ConfigProto.FromString(_context().function_call_options.config_proto_serialized)


def collect_graphs(step: Callable[[], object], config: Any) -> Any:
    """Run a step under `config`, and return the graphs of the functions that it optimised."""
    context, usual = _context(), call_config()
    context.function_call_options.config_proto_serialized = config
    context.enable_graph_collection()
    try:
        step()
        return context.export_run_metadata().function_graphs
    finally:
        context.disable_graph_collection()
        context.function_call_options.config_proto_serialized = usual


def onednn_enabled() -> bool:
    from tensorflow.python.util import _pywrap_util_port

    return bool(_pywrap_util_port.IsMklEnabled())


def traced_s() -> float:
    from tensorflow.python.eager.polymorphic_function import tracing_compilation

    return float(tracing_compilation._graph_building_time_counter.get_cell().value() / 1e6)


def generate_code_in_scratch() -> None:
    """Send AutoGraph's files to the scratch folder, since a killed trial would leave them."""
    import tempfile
    from types import SimpleNamespace

    from tensorflow.python.autograph.pyct import loader

    in_scratch = functools.partial(tempfile.NamedTemporaryFile, dir=os.environ[SCRATCH])
    loader.tempfile = SimpleNamespace(NamedTemporaryFile=in_scratch)


def lengthen_heartbeat_timeout() -> None:
    """Make the strategies that are created from now on wait a day for a silent rank."""
    context = _context()
    context.configure_coordination_service = functools.partial(
        context.configure_coordination_service, heartbeat_timeout_in_ms=86_400_000
    )


def keep_to_one_strategy() -> None:
    """Make a second `MultiWorkerMirroredStrategy()` give the first one again.

    Both a trial and the function that it calls may ask for one, and two would deadlock the ranks.
    """
    import tensorflow as tf

    kind, made = tf.distribute.MultiWorkerMirroredStrategy, list[Any]()
    initialise = kind.__init__

    def initialise_once(strategy: Any, *args: Any, **keywords: Any) -> None:
        if not made:
            initialise(strategy, *args, **keywords)
            made.append(strategy)

    kind.__new__ = lambda cls, *args, **keywords: made[0] if made else object.__new__(cls)
    kind.__init__ = initialise_once


def iterator_fetches() -> tuple[type, tuple[str, ...]]:
    """The class of tf.data's iterators, and the methods through which every batch is fetched."""
    from tensorflow.python.data.ops.iterator_ops import OwnedIterator

    return OwnedIterator, ("_next_internal", "get_next_as_optional")


def after_each_iterator(note: Callable[[Any], None]) -> None:
    """Have `note` called with each iterator that is made from a dataset."""
    kind: Any = iterator_fetches()[0]
    create = kind._create_iterator

    @functools.wraps(create)
    def create_and_note(iterator: Any, dataset: Any) -> None:
        create(iterator, dataset)
        note(iterator)

    kind._create_iterator = create_and_note


def point_at(iterator: Any, dataset: Any) -> None:
    """End an iterator's pipeline, and let it give this dataset's elements instead."""
    import tensorflow as tf

    tf.raw_ops.MakeIterator(dataset=dataset._variant_tensor, iterator=iterator._iterator_resource)


def python_function_registry() -> Any:
    """The class through whose `__call__` every `numpy_function` and `py_function` runs."""
    from tensorflow.python.ops.script_ops import FuncRegistry

    return FuncRegistry


def keras_source() -> str | None:
    """What the user gave to `fit`, if the caller is Keras and has made a dataset of that itself."""
    for frame, _ in traceback.walk_stack(None):
        if frame.f_globals.get("__name__", "").startswith("keras."):
            adapter = getattr(frame.f_locals.get("self"), "data_adapter", None)
            return _KERAS_SOURCES.get(type(adapter).__name__)
    return None


def graphs_may_read_the_clock() -> bool:
    """Whether `tf.timestamp` may be used: not under deterministic ops, nor while saving."""
    from tensorflow.python.framework.config import is_op_determinism_enabled
    from tensorflow.python.saved_model.save_context import in_save_context

    return not is_op_determinism_enabled() and not in_save_context()


def stages_of(dataset: Any) -> list[tuple[str, Any]]:
    """Each stage's kind from the last on, with its parallel calls, buffer's size or cache file."""
    stages, waiting = [], [dataset]
    while waiting:
        stage = waiting.pop()
        waiting += stage._inputs()
        kinds = {
            "_MapDataset": ("map", 1),
            "_ParallelMapDataset": ("map", getattr(stage, "_num_parallel_calls", None)),
            "_PrefetchDataset": ("prefetch", getattr(stage, "_buffer_size", None)),
            "_OptionsDataset": ("options", None),
            "CacheDataset": ("cache", getattr(stage, "_filename", None)),
        }
        stages.append(kinds.get(type(stage).__name__, ("other", None)))
    return stages


def options_of(dataset: Any) -> Any:
    """A dataset's options. Unlike `dataset.options()`, this runs no op, so tracing allows it."""
    return dataset._options_attr


def freeze(function: Any) -> Any:
    from tensorflow.python.framework import convert_to_constants

    return convert_to_constants.convert_variables_to_constants_v2(function, False)


def function_named(graph: Any, name: str) -> Any:
    """The `FunctionDef` of a function that this graph, or one around it, has."""
    while not graph._is_function(name) and hasattr(graph, "outer_graph"):
        graph = graph.outer_graph
    return graph._get_function(name).cached_definition


def retraced(graph: Any, definition: Any, arguments: Any) -> Any:
    """The graph of one of `graph`'s functions, with the shapes that follow from these arguments."""
    import tensorflow as tf
    from tensorflow.python.framework.func_graph import FuncGraph
    from tensorflow.python.framework.function_def_to_graph import function_def_to_graph_def
    from tensorflow.python.ops.handle_data_util import copy_handle_data

    signature = definition.signature
    with graph.as_default():
        nodes, flat_names = function_def_to_graph_def(definition)
        inner = FuncGraph(signature.name)
    with inner.as_default():
        inner.inputs = [
            tf.compat.v1.placeholder(one.dtype, one.shape, "numabench_argument")
            for one in arguments
        ]
        for argument, placeholder in zip(arguments, inner.inputs):
            copy_handle_data(argument, placeholder)
        given = dict(zip((flat_names[one.name] for one in signature.input_arg), inner.inputs))
        results = [flat_names[definition.ret[result.name]] for result in signature.output_arg]
        inner.outputs = tf.graph_util.import_graph_def(nodes, given, results, name="") or []
    inner.control_outputs = list(map(inner.get_operation_by_name, definition.control_ret.values()))
    return inner


def constant_of(tensor: Any) -> Any:
    """A tensor's value if constants alone give it. `tf.get_static_value` knows fewer ops."""
    from tensorflow.python.framework.smart_cond import smart_constant_value

    return smart_constant_value(tensor)


def held_by(resource: Any) -> Any:
    """The shape and type of each tensor behind a resource handle."""
    from tensorflow.python.ops.handle_data_util import get_resource_handle_data

    return get_resource_handle_data(resource).shape_and_type


def is_compiled_by_xla(step: Any) -> bool:
    """Whether `step` asks for XLA, or is being traced inside a function that does."""
    from tensorflow.python.ops.control_flow_ops import get_enclosing_xla_context

    return bool(getattr(step, "_jit_compile", None) or get_enclosing_xla_context())


def new_grappler() -> Callable[[Any, Any], Any]:
    """A function that optimises a `MetaGraphDef` under a `ConfigProto`."""
    from tensorflow.python.grappler import cluster, tf_optimizer

    devices = cluster.Cluster()
    return lambda config, graph: tf_optimizer.OptimizeGraph(config, graph, cluster=devices)


def parse_profile(content: bytes) -> Any:
    from tensorflow.tsl.profiler.protobuf.xplane_pb2 import XSpace

    return XSpace.FromString(content)


def parse_hlo(content: bytes) -> Any:
    from tensorflow.compiler.xla.service.hlo_pb2 import HloProto

    return HloProto.FromString(content).hlo_module


def parse_tensor(content: bytes) -> Any:
    """A serialised `TensorProto` as an array."""
    from tensorflow.core.framework.tensor_pb2 import TensorProto
    from tensorflow.python.framework.tensor_util import MakeNdarray

    return MakeNdarray(TensorProto.FromString(content))


def parse_signature(content: bytes) -> Any:
    from tensorflow.core.protobuf.meta_graph_pb2 import SignatureDef

    return SignatureDef.FromString(content)


def read_saved_model(folder: str) -> bytes:
    """What its saved_model.pb holds, or would hold in place of a saved_model.pbtxt."""
    from tensorflow.python.saved_model.loader_impl import parse_saved_model

    return bytes(parse_saved_model(folder).SerializeToString())


def traced_input_types(object_graph: bytes) -> list[Any]:
    """Everything that the functions of a SavedModel take, as they were traced."""
    from tensorflow.core.protobuf.saved_object_graph_pb2 import SavedObjectGraph
    from tensorflow.python.saved_model.nested_structure_coder import decode_proto
    from tensorflow.python.util.nest import flatten

    functions = SavedObjectGraph.FromString(object_graph).concrete_functions
    signatures = [functions[name].canonicalized_input_signature for name in sorted(functions)]
    return list(flatten([decode_proto(signature) for signature in signatures]))
