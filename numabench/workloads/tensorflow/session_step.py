"""The step of a TensorFlow 1 model that only a session can run, as one with reference variables."""

from __future__ import annotations

import copy
from collections.abc import Callable
from itertools import cycle
from typing import Any

import tensorflow as tf

from numabench.errors import NumabenchError
from numabench.graph import Graph, get_op_name
from numabench.workloads.files.saved_model import Choice
from numabench.workloads.inputs.pool import Batch, Pool
from numabench.workloads.spec import Spec, UnsupportedError, Workload
from numabench.workloads.tensorflow import internals
from numabench.workloads.tensorflow.graphs import capture
from numabench.workloads.tensorflow.inputs.graph_uses import describe_uses
from numabench.workloads.tensorflow.inputs.tensors import Inputs, make_pool
from numabench.workloads.tensorflow.models.loaders import explaining_errors
from numabench.workloads.tensorflow.step import TensorFlowStep
from numabench.workloads.work import UncountedError, Work

v1 = tf.compat.v1


class SessionModel(TensorFlowStep):
    note = "run in a TensorFlow 1 session"
    unused = ("shapes", "copy_inputs")

    def __init__(self, saved: Choice, spec: Spec) -> None:
        _refuse_function_settings(spec)
        self._session = session = v1.Session(graph=tf.Graph(), config=internals.call_config())
        with explaining_errors(spec), session.graph.as_default():
            loaded = v1.saved_model.load(session, list(saved.tags), str(saved.folder))
            signature = loaded.signature_def[saved.signature]
            self._inputs, self._outputs = (
                {name: v1.saved_model.get_tensor_from_tensor_info(infos[name]) for name in infos}
                for infos in (signature.inputs, signature.outputs)
            )
        self._saved, self._request_size = saved, spec.batch
        pool, feeds = self._make_feeds(spec)
        self.add_note(pool.note)
        self._first_feed, self.pool = feeds[0], pool
        super().__init__(self._step_through(feeds))

    def _make_feeds(self, spec: Spec) -> tuple[Pool, list[dict[Any, Any]]]:
        types = {name: tf.type_spec_from_value(self._inputs[name]) for name in sorted(self._inputs)}
        requests = spec.batch // self._request_size
        pool = make_pool(types, self._read_uses, spec, self._saved, requests).converted(_as_arrays)
        return pool, [self._feed_dict(pool.batch(index)) for index in range(len(pool))]

    def _step_through(self, feeds: list[dict[Any, Any]]) -> Callable[[], Any]:
        next_feed = cycle(feeds).__next__
        return lambda: self._session.run(self._outputs, next_feed())

    def resized(self, spec: Spec) -> Workload:
        resized = copy.copy(self)
        resized.pool, feeds = self._make_feeds(spec)
        resized.step = self._step_through(feeds)
        return resized

    def _read_uses(self, inputs: Inputs, types: dict[str, Any]) -> None:
        values = {name: getattr(tensor, "values", tensor) for name, tensor in self._inputs.items()}
        fed = {get_op_name(values[name].name): inputs[name] for name in inputs}
        describe_uses(self._session.graph.as_graph_def(add_shapes=True), fed, {})

    def _feed_dict(self, batch: Batch) -> dict[Any, Any]:
        return {
            part: array
            for name, arrays in batch.items()
            for part, array in zip(_parts(self._inputs[name]), _parts(arrays))
        }

    def compute(self, batch: Batch) -> list[Any]:
        return [self._session.run(self._outputs, self._feed_dict(batch))]

    def count_work(self) -> Work:
        raise UncountedError("it runs in a TensorFlow 1 session, whose ops are not counted")

    def _graphs(self) -> tuple[list[Any], Graph]:
        options, metadata = v1.RunOptions(output_partition_graphs=True), v1.RunMetadata()
        self._session.run(self._outputs, self._first_feed, options, metadata)
        ends = [get_op_name(tensor.name) for tensor in _parts(self._outputs)]
        traced = v1.graph_util.extract_sub_graph(self._session.graph_def, ends)
        return [traced], capture.as_one([capture.joined(metadata.partition_graphs)])


def _parts(tensors: Any) -> list[Any]:
    return list(tf.nest.flatten(tensors, expand_composites=True))


def _as_arrays(name: str, tensor: Any) -> Any:
    """An array for a dense tensor, and a list of them for a ragged or sparse one."""
    arrays = [part.numpy() for part in _parts(tensor)]
    return arrays if len(arrays) > 1 else arrays[0]


def _refuse_function_settings(spec: Spec) -> None:
    reason = "this TensorFlow 1 model runs only in a session"
    if spec.mode == "training":
        raise NumabenchError(
            f"{spec.model}: {reason}, which cannot train it; use 'mode: inference'"
        )
    asked = {
        "freeze": spec.freeze,
        f"xla: {spec.xla}": spec.xla in ("jit", "aot"),
        f"device: {spec.device}": spec.replicas > 1,
    }
    for setting in filter(asked.get, asked):
        raise UnsupportedError(f"'{setting}' needs a tf.function, and {reason}")
