"""numabench: find the fastest way to launch a TensorFlow model on this machine.

The names in `__all__` are the public interface. Every submodule is private.
"""

from __future__ import annotations

# Trials import this file, so it loads nothing until a name is used; even `typing` costs 5 ms.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from numabench.api import Results, load, run
    from numabench.errors import NumabenchError
    from numabench.worker.scripts.script import keras_callback, steps
    from numabench.workloads.tensorflow.swapping import predict_swapping, swapped

__version__ = "0.1.0"
__all__ = [
    "NumabenchError",
    "Results",
    "keras_callback",
    "load",
    "predict_swapping",
    "run",
    "steps",
    "swapped",
]

_MODULES = {
    "NumabenchError": "errors",
    "keras_callback": "worker.scripts.script",
    "predict_swapping": "workloads.tensorflow.swapping",
    "steps": "worker.scripts.script",
    "swapped": "workloads.tensorflow.swapping",
}


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'numabench' has no attribute '{name}'")
    import importlib

    return getattr(importlib.import_module(f"numabench.{_MODULES.get(name, 'api')}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
