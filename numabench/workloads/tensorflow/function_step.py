"""The step of a model as a `tf.function`, made by the recipe's own `compile_step`."""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import tensorflow as tf

from numabench.errors import NumabenchError
from numabench.graph import Graph
from numabench.workloads.answers.recorder import Recorder
from numabench.workloads.exporting import Exported
from numabench.workloads.inputs.pool import Batch, Pool
from numabench.workloads.spec import Fields, Spec, UnsupportedError, Workload
from numabench.workloads.tensorflow import exporting, freezing, state, swapping, training
from numabench.workloads.tensorflow.devices import HOST, Devices
from numabench.workloads.tensorflow.graphs import capture, counting
from numabench.workloads.tensorflow.inputs.tensors import make_pool, uses_in_function
from numabench.workloads.tensorflow.models.network import Network
from numabench.workloads.tensorflow.step import TensorFlowStep
from numabench.workloads.tensorflow.training_answer import TrainingAnswer
from numabench.workloads.work import Work, only_batch

Arguments = tuple[Any, ...]


@cache
def run_step_code(code: str) -> dict[str, Any]:
    """The names that the recipe defines. It runs once, since a process joins its ranks once."""
    names: dict[str, Any] = {"tf": tf}
    try:
        exec(code, names)
    except RuntimeError as error:
        if "must be configured at program startup" not in str(error):
            raise
        raise NumabenchError(
            "TensorFlow ran an op before the ranks could connect; import it at the top of the "
            "file, and create tensors and models only inside the function"
        ) from error
    return names


class TensorFlowModel(TensorFlowStep):
    pool: Pool

    def __init__(self, load_network: Callable[[], Network], spec: Spec, requests: int = 1) -> None:
        """Load the model and make its step, whose batch merges that many `requests`."""
        if spec.device.startswith("gpu") and (fault := state.gpu_fault()):
            raise UnsupportedError(fault)
        recipe = run_step_code(spec.step_code)
        self._spec, self._devices = spec, Devices(spec, recipe.get("strategy"))
        self._requests = requests
        with self._devices.scope():
            self._network = network = load_network()
        began = time.perf_counter()
        self._python_step, batches, optimizer = self._make_step(network, recipe)
        self.arguments = self._devices.shares(batches[0])
        examples = [self._devices.shares(batches[i]) for i in self.pool.one_of_each_shape]
        self.function = function = self._compile(network, recipe["compile_step"], examples)
        next_batch = self._devices.feed(batches)
        super().__init__(lambda: function(*next_batch()))
        self._first_batch = batches[0]
        self._training = None
        if optimizer:
            self._training = TrainingAnswer(network.owner, optimizer, self._step_on_first_batch)
        else:
            for example in examples[1:]:  # Each shape is compiled when it is first met.
                function(*example)
        self.items = spec.batch * spec.replicas if spec.replicas > 1 else None
        self.first_calls_s = time.perf_counter() - began

    def _make_step(
        self, network: Network, recipe: dict[str, Any]
    ) -> tuple[Any, list[Arguments], Any]:
        """The step as a Python function, its arguments in each batch, and any optimizer."""

        # The inputs are arguments: were they constants, Grappler could fold the model away.
        def infer(inputs: dict[str, Any]) -> Any:
            return network.call(inputs, False)

        spec, forward = self._spec, tf.function(infer)
        with tf.device(HOST):
            read_uses = partial(uses_in_function, forward)
            pool = make_pool(network.specs, read_uses, spec, network.saved, self._requests)
        self.pool = pool
        self.add_note(pool.note)
        inputs = [pool.batch(index) for index in range(len(pool))]
        if spec.mode == "inference":
            return self._devices.replicate(infer, summed=False), [(one,) for one in inputs], None
        targets = {
            index: training.random_targets(
                network.owner,
                forward.get_concrete_function(inputs[index]).structured_outputs,
                spec.rank,
            )
            for index in pool.one_of_each_shape
        }
        with self._devices.scope():
            train, optimizer, note = training.train_step(
                network, spec, recipe.get("wrap_optimizer")
            )
        self.add_note(note)
        batches = [(one, targets[first]) for one, first in zip(inputs, pool.first_alike)]
        return self._devices.replicate(train, summed=True), batches, optimizer

    def _compile(self, network: Network, compile_step: Any, examples: list[Arguments]) -> Any:
        spec, types = self._spec, tf.nest.map_structure(_common_type, *examples)
        _refuse_varying_sizes(tf.nest.flatten(types), spec)
        with freezing.skipping_the_unfreezable(self._python_step, types, spec.freeze):
            self._compiled = compile_step(network.owner, self._python_step, *types)
            if spec.freeze:  # What freezing has missed shows only when the step is called.
                self._compiled(*examples[0])
        # Calling the concrete function saves 0.2 ms of dispatch. A frozen step is concrete already.
        if spec.freeze and spec.xla != "jit":
            return self._compiled
        return self._compiled.get_concrete_function(*types)

    def resized(self, spec: Spec) -> TensorFlowModel:
        return TensorFlowModel(lambda: self._network, spec, spec.batch // self._spec.batch)

    def export(self, folder: Path, *, merges: bool) -> Exported:
        if self._spec.replicas > 1:
            raise NumabenchError("it spreads each step over several devices")
        return exporting.save_step(self._compiled, self.pool, folder, merges=merges)

    def _step_on(self, arguments: Arguments) -> Any:
        return self.function(*self._devices.feed([arguments])())

    def _step_on_first_batch(self) -> Any:
        return self._step_on(self._first_batch)

    def prepare_answer(self) -> None:
        if self._training:
            self._training.prepare()

    def compute(self, batch: Batch) -> list[Any]:
        return self._devices.each(self._step_on((batch,)))

    def record_answer(self, recorder: Recorder, first_result: Any) -> None:
        if self._training:
            self._training.record(recorder, first_result, len(self.pool))
        else:
            super().record_answer(recorder, first_result)

    def record_merged(self, recorder: Recorder, size: int, merged: Workload) -> None:
        if not self._training:
            super().record_merged(recorder, size, merged)

    def record_late_answer(self, recorder: Recorder) -> None:
        if self._training:
            self._training.record_late(recorder)
        else:
            super().record_late_answer(recorder)

    def count_work(self) -> Work:
        only_batch(self.pool)
        function = self.function
        if not hasattr(function, "graph"):  # A frozen step is a Python function around its graph.
            function = tf.function(self._python_step).get_concrete_function(*self.arguments)
        return counting.count_work(function, self.arguments)

    def _graphs(self) -> tuple[list[Any], Graph]:
        if self._spec.xla != "jit":
            return super()._graphs()
        code = self._compiled.experimental_get_compiler_ir(*self.arguments)
        kernels = capture.kernels_of(code(stage="optimized_hlo_proto_serialized"))
        return [self.function.graph.as_graph_def()], kernels

    def _further_facts(self, ran: Graph) -> Fields:
        if self._spec.freeze:
            return {"variables_left": freezing.count_variables(ran)}
        if not self._spec.swap:
            return {}
        options = self._spec.swap if isinstance(self._spec.swap, dict) else {}
        return {"swap": swapping.swap_facts(ran, self._python_step, self.arguments, options)}


def _common_type(first: Any, *others: Any) -> Any:
    types = [tf.type_spec_from_value(other) for other in others]
    return tf.type_spec_from_value(first).most_specific_common_supertype(types)


def _refuse_varying_sizes(types: list[Any], spec: Spec) -> None:
    dense = all(isinstance(one, tf.TensorSpec) for one in types)
    if not dense and spec.xla in ("jit", "aot"):
        raise UnsupportedError("XLA would compile anew for each size of a ragged or sparse input")
    fixed = dense and all(one.shape.is_fully_defined() for one in types)
    if not fixed and (spec.swap or spec.xla == "aot"):
        setting = "swap" if spec.swap else "xla: aot"
        raise UnsupportedError(f"'{setting}' needs inputs of one size, and these vary")
