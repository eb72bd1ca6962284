"""The step of a TensorFlow model, wherever the model came from."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from numabench.workloads import answer
from numabench.workloads.catalog import Source
from numabench.workloads.spec import Spec, Workload, seed
from numabench.workloads.tensorflow import swapping, training
from numabench.workloads.tensorflow.devices import HOST, Devices
from numabench.workloads.tensorflow.inputs import make_inputs
from numabench.workloads.tensorflow.models import builtin, loaders
from numabench.workloads.tensorflow.models.loaders import Network
from numabench.workloads.tensorflow.training_answer import TrainingAnswer


def from_spec(spec: Spec, source: Source) -> Workload:
    seed()
    if source is Source.BUILTIN:
        return from_keras(lambda: builtin.build(spec.model, spec.args), spec)
    return _workload(lambda: loaders.load(spec, source), spec)


def from_keras(make: Callable[[], Any], spec: Spec) -> Workload:
    return _workload(lambda: loaders.wrap_keras(make(), spec), spec)


def _workload(load: Callable[[], Network], spec: Spec) -> Workload:
    devices = Devices(spec)
    with devices.scope():
        network = load()
    # The inputs are arguments: were they constants, Grappler could fold the model away.
    forward = tf.function(lambda inputs: network.call(inputs, False))
    began = time.perf_counter()
    with tf.device(HOST):
        inputs = make_inputs(network, spec, forward)
    if spec.mode == "inference":
        python, arguments, optimizer, note = forward, (inputs,), None, None
    else:
        outputs = forward.get_concrete_function(inputs).structured_outputs
        with devices.scope():
            python, targets, optimizer, note = training.train_step(network, outputs, spec)
        arguments = (inputs, targets)  # type: ignore[assignment]
    python, swap_facts = swapping.apply_setting(spec.swap, python, arguments)
    python = devices.replicate(python, summed=spec.mode == "training")
    shares = devices.shares(arguments)
    function, hlo = _compile(python, shares, spec)
    # A frozen function takes its tensors flat.
    feed = devices.feed(tuple(tf.nest.flatten(arguments)) if spec.freeze else arguments)

    def step() -> Any:
        return function(*feed())

    def inferred(first: Any) -> dict[str, Any]:
        blank = function(*tf.nest.map_structure(tf.zeros_like, feed()))
        return answer.outputs_of(devices.first(step()), devices.first(blank))

    trained = TrainingAnswer(network.owner, optimizer, step) if optimizer else None
    return Workload(
        step,
        answer=trained or inferred,
        before_answer=trained.prepare if trained else None,
        function=function,
        arguments=shares,
        hlo=hlo,
        swap_facts=swap_facts,
        items=spec.batch * spec.replicas if spec.replicas > 1 else None,
        note=note,
        first_calls_s=time.perf_counter() - began,
    )


def _compile(
    python: Any, arguments: tuple[Any, ...], spec: Spec
) -> tuple[Any, Callable[[], bytes] | None]:
    """The concrete function, and under `xla: jit` what gives XLA's code for it."""
    signature = tf.nest.map_structure(lambda tensor: _tensor_spec(tensor, spec), arguments)
    if spec.freeze:
        body = freeze(python.get_concrete_function(*signature))
        signature, arguments = tf.nest.flatten(signature), tf.nest.flatten(arguments)
    else:
        body = python.python_function
    if spec.xla != "jit":
        return body if spec.freeze else python.get_concrete_function(*signature), None
    compiled = tf.function(lambda *given: body(*given), jit_compile=True, input_signature=signature)

    def hlo() -> bytes:
        code = compiled.experimental_get_compiler_ir(*arguments)
        return bytes(code(stage="optimized_hlo_proto_serialized"))

    return compiled.get_concrete_function(), hlo


def freeze(function: Any) -> Any:
    return convert_variables_to_constants_v2(function, lower_control_flow=False)


def _tensor_spec(tensor: Any, spec: Spec) -> Any:
    shape = list(tensor.shape)
    if spec.shapes == "dynamic" and shape[:1] == [spec.batch]:
        shape[0] = None
    return tf.TensorSpec(shape, tensor.dtype)
