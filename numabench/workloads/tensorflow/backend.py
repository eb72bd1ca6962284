"""The step of a TensorFlow model, wherever the model came from."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from numabench.graph import Graph
from numabench.workloads.answer import outputs_of
from numabench.workloads.catalog import Source
from numabench.workloads.spec import Fields, Spec, UnsupportedError, Workload
from numabench.workloads.tensorflow import state, swapping, training
from numabench.workloads.tensorflow.devices import HOST, Devices
from numabench.workloads.tensorflow.graphs import capture, profiler
from numabench.workloads.tensorflow.inputs import make_inputs
from numabench.workloads.tensorflow.models import builtin, loaders
from numabench.workloads.tensorflow.models.loaders import Network
from numabench.workloads.tensorflow.training_answer import TrainingAnswer
from numabench.workloads.user_code import seed


def load(spec: Spec) -> Workload:
    seed()
    if Source(spec.source) is Source.BUILTIN:
        return from_keras(lambda: builtin.build(spec.model, spec.args), spec)
    return TensorFlowModel(lambda: loaders.load(spec), spec)


def from_keras(make: Callable[[], Any], spec: Spec) -> Workload:
    return TensorFlowModel(lambda: loaders.wrap_keras(make(), spec), spec)


class TensorFlowStep(Workload):
    """Any step that runs in TensorFlow's runtime, where its graph and its ops can be seen."""

    def capture_graph(self, paths: list[str], xla: bool, weights: bool) -> Fields | None:
        kernels = capture.count_xla_kernels(self.step) if xla else None
        traced, ran = self._graphs()
        if not ran:
            return None
        facts = capture.save(capture.as_one(traced, weights=weights), ran, paths, kernels)
        return facts | self._further_facts(ran)

    def _graphs(self) -> tuple[list[Any], Graph]:
        traced, ran = capture.graphs_of(self.step)
        return traced, capture.as_one(ran)

    def _further_facts(self, ran: Graph) -> Fields:
        return {}

    def profile(self, steps: int) -> list[tuple[str, str, float]]:
        self.step()  # The first step after a pause has cold caches.
        return profiler.time_ops(self.step, steps)


class TensorFlowModel(TensorFlowStep):
    """A model whose step is made by the recipe's own `compile_step`."""

    def __init__(self, load_network: Callable[[], Network], spec: Spec) -> None:
        if spec.device.startswith("gpu") and (fault := state.gpu_fault()):
            raise UnsupportedError(fault)
        recipe: dict[str, Any] = {"tf": tf}
        exec(spec.step_code, recipe)
        self._spec, self._devices = spec, Devices(spec, recipe.get("strategy"))
        with self._devices.scope():
            network = load_network()
        began = time.perf_counter()
        self._python_step, arguments, optimizer = self._make_step(network, recipe)
        self.arguments = self._devices.shares(arguments)
        self._compiled = recipe["compile_step"](network.owner, self._python_step, *self.arguments)
        # Calling the concrete function saves 0.2 ms of dispatch. A frozen step is concrete already.
        self.function = function = (
            self._compiled
            if spec.freeze and spec.xla != "jit"
            else self._compiled.get_concrete_function(*self.arguments)
        )
        self._feed = feed = self._devices.feed(arguments)
        super().__init__(lambda: function(*feed()))
        self._training = TrainingAnswer(network.owner, optimizer, self.step) if optimizer else None
        self._early_answer: dict[str, Fields] = {}
        self.items = spec.batch * spec.replicas if spec.replicas > 1 else None
        self.first_calls_s = time.perf_counter() - began

    def _make_step(self, network: Network, recipe: dict[str, Any]) -> tuple[Any, Any, Any]:
        """The step as a Python function, its arguments, and its optimizer if it trains."""

        # The inputs are arguments: were they constants, Grappler could fold the model away.
        def infer(inputs: dict[str, Any]) -> Any:
            return network.call(inputs, False)

        spec, forward = self._spec, tf.function(infer)
        with tf.device(HOST):
            inputs = make_inputs(network, spec, forward)
        if spec.mode == "inference":
            return self._devices.replicate(infer, summed=False), (inputs,), None
        outputs = forward.get_concrete_function(inputs).structured_outputs
        with self._devices.scope():
            train, targets, optimizer, self.note = training.train_step(
                network, outputs, spec, recipe.get("wrap_optimizer")
            )
        return self._devices.replicate(train, summed=True), (inputs, targets), optimizer

    def prepare_answer(self) -> None:
        if self._training:
            self._training.prepare()

    def keep_answer(self, first_result: Any) -> None:
        if self._training:
            self._early_answer = self._training(first_result)
            return
        blank = self.function(*tf.nest.map_structure(tf.zeros_like, self._feed()))
        first = self._devices.first
        self._early_answer = outputs_of(first(self.step()), first(blank))

    def early_answer(self) -> dict[str, Fields]:
        return self._early_answer

    def late_answer(self) -> dict[str, Fields]:
        if self._training:
            return {"loss": outputs_of(self.step())["output"]}
        return outputs_of(self._devices.first(self.step()))

    def _graphs(self) -> tuple[list[Any], Graph]:
        if self._spec.xla != "jit":
            return super()._graphs()
        code = self._compiled.experimental_get_compiler_ir(*self.arguments)
        kernels = capture.kernels_of(code(stage="optimized_hlo_proto_serialized"))
        return [self.function.graph.as_graph_def()], kernels

    def _further_facts(self, ran: Graph) -> Fields:
        if not self._spec.swap:
            return {}
        options = self._spec.swap if isinstance(self._spec.swap, dict) else {}
        return {"swap": swapping.swap_facts(ran, self._python_step, self.arguments, options)}
