"""`file.py:function`: a user's function that returns a Keras model, or a step of its own."""

from __future__ import annotations

import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from numabench.errors import NumabenchError, unknown
from numabench.workloads.answers.recorder import Recorder
from numabench.workloads.spec import Fields, OpTimes, Spec, Workload
from numabench.workloads.tensorflow import internals
from numabench.workloads.user_code import import_file, seed


class OwnStep(Workload):
    """A user's callable, which may or may not run TensorFlow."""

    has_own_step = True

    _returns_something = True

    def __init__(self, step: Callable[[], Any], build: Callable[[Spec], Workload]) -> None:
        super().__init__(step)
        self._build = build

    def resized(self, spec: Spec) -> Workload:
        if "batch" in self.unused:
            raise NumabenchError("its function takes no 'batch'; declare that parameter")
        return self._build(spec)

    def record_answer(self, recorder: Recorder, first_result: Any) -> None:
        self._returns_something = first_result is not None
        if self._returns_something:
            self.step()  # Auto-clustering compiles only what has run before.
            recorder.sample_steps(self.step)
        else:
            recorder.add("sample", [None])

    def record_merged(self, recorder: Recorder, size: int, merged: Workload) -> None:
        if self._returns_something:
            recorder.add("merged", [merged.step()], size=size)

    def record_late_answer(self, recorder: Recorder) -> None:
        if self._returns_something:
            recorder.add("late", [self.step()])

    def capture_graph(self, paths: list[str], xla: bool, weights: bool) -> Fields | None:
        return self._as_inspected().capture_graph(paths, xla, weights)

    def profile(self, steps: int) -> OpTimes:
        return self._as_inspected().profile(steps)

    def _as_inspected(self) -> Workload:
        if "tensorflow" not in sys.modules or not internals.ran_ops():
            return Workload(self.step)
        from numabench.workloads.tensorflow.step import TensorFlowStep

        return TensorFlowStep(self.step)


def load(spec: Spec) -> Workload:
    path, _, name = spec.model.rpartition(":")
    seed()
    module = import_file(path)
    tensorflow_on_import = "tensorflow" in sys.modules
    function = getattr(module, name, None)
    if not callable(function):
        own = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise NumabenchError(f"{path}: {unknown('function', name, own)}")
    if spec.sync and tensorflow_on_import and not internals.ran_ops():
        from numabench.workloads.tensorflow.function_step import run_step_code

        run_step_code(spec.step_code)  # Ranks have to connect before the function runs any op.
    workload = _call(function, f"{path}: {name}", spec)
    workload.tensorflow_on_import = tensorflow_on_import
    return workload


def _refuse_other_keras_backend(model: Any, title: str) -> None:
    keras = sys.modules.get("keras")
    if keras and isinstance(model, keras.Model) and keras.backend.backend() != "tensorflow":
        raise NumabenchError(
            f"{title} returned a Keras model on the backend '{keras.backend.backend()}', and "
            "numabench makes a model's step only in TensorFlow; return a step of your own, such "
            "as 'lambda: model.predict_on_batch(inputs)'"
        )


def _call(function: Callable[..., Any], title: str, spec: Spec) -> Workload:
    signature = inspect.signature(function)
    offered = {"batch": spec.batch, "mode": spec.mode, "copy_inputs": spec.copy_inputs}
    keywords = {key: value for key, value in offered.items() if key in signature.parameters}
    try:
        signature.bind(**(keywords | spec.args))
    except TypeError as error:
        raise NumabenchError(f"{title}{signature}: {error}; correct 'args'") from None

    def make() -> Any:
        seed()
        return function(**(keywords | spec.args))

    made = make()
    if any(cls.__name__ == "Model" and "keras" in cls.__module__ for cls in type(made).__mro__):
        _refuse_other_keras_backend(made, title)
        from numabench.workloads.tensorflow import backend

        # Only now is it known to be a model, which has to be built under the strategy.
        if spec.replicas > 1 or spec.sync:
            del made
            return backend.from_keras(make, spec)
        return backend.from_keras(lambda: made, spec)
    if not callable(made):
        raise NumabenchError(
            f"{title} returned {type(made).__name__}; return a Keras model, or a callable "
            "without arguments that runs one step"
        )
    step = OwnStep(made, partial(_call, function, title))
    unreached = {"xla": spec.xla == "jit", "device": spec.device.startswith("cpu:")}
    step.unused = [
        *(key for key in offered if key not in keywords),
        *filter(unreached.get, unreached),
    ]
    return step
