"""What numabench needs to know of a runtime."""

from __future__ import annotations

from abc import ABC, abstractmethod
from pathlib import Path
from typing import Any, NamedTuple

from numabench.workloads.catalog import Source
from numabench.workloads.inputs.pool import Batch
from numabench.workloads.runtimes.int8 import INT8, Int8Recipe, Kernel
from numabench.workloads.spec import OpTimes

INTERFACE_FILE = "model.txt"
"""The file beside a converted model that lists its inputs and outputs."""


class Controls(NamedTuple):
    """What a runtime is asked for, and what is read back from it."""

    intra_op: int
    inter_op: int
    precision: str | None
    """The type to compute in; `None` for a runtime that always uses the file's own types."""


class Runtime(ABC):
    title: str
    extra: str
    """The extra of numabench that installs it."""
    module: str
    converter: str
    """The module that converts a TensorFlow model for it."""
    file_name: str
    """The name of the file that a converted model is written to."""
    reads: tuple[Source, ...]
    """The files that it runs as they are."""
    precisions: tuple[str, ...] = ("float32", INT8)
    quantiser: str
    """The module that quantises a model for it."""
    int8_recipes: tuple[str, ...]
    has_inter_op = False
    has_profiler = False

    @abstractmethod
    def code(self, controls: Controls) -> str:
        """Python that defines `load_model(path)`. Trials execute it, and recipes print it.

        That function returns the runtime's model, and a step that takes arrays by name and
        returns a list of arrays.
        """

    def code_for_own_file(self, controls: Controls, signature: str | None) -> str:
        """The `code` for a file that was not converted here, which may have several signatures."""
        return self.code(controls)

    @abstractmethod
    def convert(self, frozen: Any, names: list[str], path: Path) -> None:
        """Write a frozen concrete function, whose inputs have these names, as `file_name`.

        The step's list must have the outputs in the function's order.
        """

    @abstractmethod
    def quantise(self, source: Path, target: Path, recipe: Int8Recipe, rows: list[Batch]) -> None:
        """Write the model in int8, with the same inputs and outputs. `rows` calibrate it."""

    @abstractmethod
    def kernels(self, model: Any, path: Path, batch: Batch) -> list[Kernel]:
        """The matrix products and convolutions that a loaded model runs for this batch."""

    @abstractmethod
    def input_names(self, model: Any) -> list[str]:
        """The inputs that a loaded model takes. A converter leaves out those it never reads."""

    @abstractmethod
    def output_names(self, model: Any) -> list[set[str]]:
        """The names that each output goes by, in the order of the step's list."""

    @abstractmethod
    def read_back(self, model: Any, threads_started: int) -> Controls:
        """What took effect. `threads_started` is how many threads loading the model added."""

    def time_ops(self, model: Any, path: Path, batches: list[Batch]) -> list[OpTimes]:
        """Each op's time in a step on each batch, if the runtime `has_profiler`.

        A profiler is switched on when a model is loaded, so this loads a copy like `model`.
        """
        raise NotImplementedError

    def serves_any_size(self) -> bool:
        """Whether one loaded model takes batches of changing size at no further cost."""
        return True
