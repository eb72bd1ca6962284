"""From the description of a workload to its step, importing only what that workload needs."""

from __future__ import annotations

import importlib.util
import inspect
import random
import sys
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import Any

from numabench.errors import NumabenchError, unknown
from numabench.workloads.catalog import Source

SEED = 0
MODEL_SETTINGS = ("inputs", "shapes", "precision", "freeze", "swap")
"""These reach only a model, of which numabench makes the step."""


class NoGpuError(Exception):
    """The framework cannot use the GPU. The message is the reason for the skip."""


@dataclass(frozen=True)
class Spec:
    """The settings that bear on a workload, and what kind of model `model` names."""

    source: str
    model: str
    args: dict[str, Any]
    mode: str
    batch: int
    inputs: str | dict[str, dict[str, Any]]
    signature: str | None
    imports: list[str]
    safe_mode: bool
    shapes: str = "static"
    precision: str = "float32"
    freeze: bool = False
    xla: str = "off"
    swap: bool | dict[str, Any] = False
    compiled: str | None = None
    """For `xla: aot`: the folder of the compiled model, and the size of its pool."""
    threads: int | None = None
    device: str = "cpu"
    copy_inputs: bool = False

    @property
    def replicas(self) -> int:
        return self.device.count("+") + 1


@dataclass(frozen=True)
class Workload:
    step: Callable[[], object]
    answer: Callable[[Any], dict[str, Any]] | None = None
    """Given the result of the first step, runs a fixed number more and says what they computed."""
    before_answer: Callable[[], None] | None = None
    """What `answer` needs done before the first step."""
    function: Any = None
    """The concrete function that a model's step calls, with `arguments`."""
    arguments: tuple[Any, ...] = ()
    hlo: Callable[[], bytes] | None = None
    swap_facts: Callable[[Any], dict[str, Any]] | None = None
    compiled: Path | None = None
    items: float | None = None
    """Items in a step, where that is not the batch."""
    unit: str = "items"
    unused: list[str] = field(default_factory=list)
    """Settings that cannot reach this workload."""
    note: str | None = None
    """What numabench chose on the user's behalf."""
    first_calls_s: float = 0
    """Time already spent calling the model, which belongs with the first step."""
    tensorflow_on_import: bool = False
    """Whether a user's file had loaded TensorFlow before its function was called."""


def build(spec: Spec) -> Workload:
    source = Source(spec.source)
    if spec.compiled:
        from numabench.workloads.aot.run import load

        return load(Path(spec.compiled), spec.threads)
    if source is Source.TRIAD:
        from numabench.workloads.triad import triad

        return triad(spec.args["mib"])
    if source is Source.FUNCTION:
        return _from_function(spec)
    from numabench.workloads.tensorflow import backend

    return backend.from_spec(spec, source)


def import_file(path: str) -> ModuleType:
    """Import a user's file, which can then import its neighbours as under `python file.py`."""
    file = Path(path).expanduser().resolve()
    sys.path.insert(0, str(file.parent))
    sys.argv = [str(file)]
    name = f"{file.stem}_workload" if file.stem in sys.modules else file.stem
    module_spec = importlib.util.spec_from_file_location(name, file)
    assert module_spec is not None and module_spec.loader is not None  # noqa: PT018
    module = sys.modules[name] = importlib.util.module_from_spec(module_spec)
    module_spec.loader.exec_module(module)
    return module


def _from_function(spec: Spec) -> Workload:
    path, _, name = spec.model.rpartition(":")
    seed()
    module = import_file(path)
    on_import = "tensorflow" in sys.modules
    return replace(_call(module, path, name, spec), tensorflow_on_import=on_import)


def _call(module: ModuleType, path: str, name: str, spec: Spec) -> Workload:
    function = getattr(module, name, None)
    if not callable(function):
        own = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise NumabenchError(f"{path}: {unknown('function', name, own)}")

    signature = inspect.signature(function)
    offered = {"batch": spec.batch, "mode": spec.mode, "copy_inputs": spec.copy_inputs}
    keywords = {key: value for key, value in offered.items() if key in signature.parameters}
    try:
        signature.bind(**(keywords | spec.args))
    except TypeError as error:
        raise NumabenchError(f"{path}: {name}{signature}: {error}; correct 'args'") from None

    def make() -> Any:
        seed()
        return function(**(keywords | spec.args))

    made = make()
    if any(cls.__name__ == "Model" and "keras" in cls.__module__ for cls in type(made).__mro__):
        from numabench.workloads.tensorflow import backend

        if spec.replicas > 1:  # Only now is it known to be a model, which has to be built mirrored.
            del made
            return backend.from_keras(make, spec)
        return backend.from_keras(lambda: made, spec)
    if not callable(made):
        raise NumabenchError(
            f"{path}: {name} returned {type(made).__name__}; return a Keras model, or a callable "
            "without arguments that runs one step"
        )
    unused = [*(key for key in offered if key not in keywords), *MODEL_SETTINGS]
    if spec.xla == "jit":
        unused.append("xla")
    if spec.device.startswith("cpu:"):
        unused.append("device")
    return Workload(made, answer=partial(_returned, made), unused=unused)


def _returned(step: Callable[[], object], first: object) -> dict[str, Any]:
    if first is None or not importlib.util.find_spec("numpy"):
        return {}
    from numabench.workloads.answer import outputs_of

    step()  # Auto-clustering compiles only what has run before.
    return outputs_of(step())


def seed() -> None:
    """Seed the libraries that are loaded, without loading any."""
    random.seed(SEED)
    if "keras" in sys.modules:
        sys.modules["keras"].utils.set_random_seed(SEED)
    elif "numpy" in sys.modules:
        sys.modules["numpy"].random.seed(SEED)
