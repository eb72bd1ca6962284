"""The step of a model in another runtime. It never imports TensorFlow."""

from __future__ import annotations

import copy
import json
import pickle
import shutil
import sys
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle
from pathlib import Path
from typing import Any

from numabench.errors import NumabenchError, abridged, quoted
from numabench.workloads.answers.cases import About
from numabench.workloads.catalog import Source
from numabench.workloads.exporting import MODEL_FOLDER, Exported, input_in
from numabench.workloads.files.parts import parts_of
from numabench.workloads.inputs.pool import Batch, Pool
from numabench.workloads.inputs.real import read_rows, real_pool
from numabench.workloads.runtimes.int8 import INT8, Kernel
from numabench.workloads.runtimes.registry import OWN_RUNTIME, RUNTIMES
from numabench.workloads.runtimes.runtime import INTERFACE_FILE
from numabench.workloads.spec import Fields, OpTimes, Spec, UnsupportedError, Workload
from numabench.workloads.work import Work, load_work, only_batch

POOLS_FILE = "inputs.pickle"
"""The file with a `Pool` of arrays for each batch size. It never leaves the user's cache."""
FACTS_FILE = "facts.json"
"""The file with what `own_files.read_facts` returns, for a model in a runtime's own format."""
NAMES_FILE = "names.json"
"""The file with the runtime's name for each input, and the outputs' names in their order."""
SIGNATURE_FILE = "signature.pickle"
"""The file with an `InputSpec` for each input, so that other rows can be read for the model."""
CALIBRATION_FILE = "calibration.json"
"""The file beside a quantised model that lists the digests of the rows that calibrated it."""
_LONGEST_CAUSE = 400
_MOST_INPUTS_SHOWN = 4


def load(spec: Spec) -> RuntimeModel:
    pools = pickle.loads(Path(spec.converted or "", POOLS_FILE).read_bytes())
    return RuntimeModel(spec, pools)


class RuntimeModel(Workload):
    pool: Pool

    def __init__(self, spec: Spec, pools: dict[int, Pool]) -> None:
        self._spec, self._pools, self._runtime = spec, pools, RUNTIMES[spec.runtime]
        self._folder = Path(spec.converted or "")
        recipe: dict[str, Any] = {}
        exec(spec.step_code, recipe)
        threads = _count_threads()
        try:
            model, self._run = recipe["load_model"](str(self.path))
            self._controls = self._runtime.read_back(model, _count_threads() - threads)
            self._names = self._runtime.input_names(model)
            super().__init__(self._step_through(pools[spec.batch]))
        except Exception as error:  # Each runtime has error types of its own.
            cause = quoted(error, _LONGEST_CAUSE)
            is_own_file = self._is_users_file and OWN_RUNTIME[Source(spec.source)] == spec.runtime
            fault = NumabenchError if is_own_file else UnsupportedError
            if is_own_file and hasattr(self, "_run"):
                cause = f"{cause.rstrip('.')}; {_advice_on_inputs(pools[spec.batch])}"
            raise fault(f"{self._runtime.title} cannot run {spec.model}: {cause}") from error
        self._model = model
        self.add_note(pools[spec.batch].note)
        self.pool = pools[spec.batch]
        self.calibration_rows = set(self._read(CALIBRATION_FILE))
        self._ports = self._read(NAMES_FILE)
        facts = self._read(FACTS_FILE)
        self._outputs = _positions(facts.get("outputs", []), self._runtime.output_names(model))
        self._output_scales = facts.get("output_scales", {})
        self.about_answer = About(
            named=bool(self._outputs),
            precision=facts.get("precision", "float32"),
            random=facts.get("random", False),
        )

    def _read(self, name: str) -> Any:
        file = self._folder / name
        return json.loads(file.read_bytes()) if file.exists() else {}

    @property
    def _is_users_file(self) -> bool:
        """Whether it runs a file as the user gave it, not one that was converted or quantised."""
        return not (self._folder / self._runtime.file_name).exists()

    @property
    def path(self) -> Path:
        if self._is_users_file:
            return Path(self._spec.model).expanduser()
        return self._folder / self._runtime.file_name

    @property
    def files(self) -> list[Path]:
        """The model's file, and those that hold its weights."""
        if self._is_users_file:
            return list(parts_of(self.path))
        return sorted(
            set(self._folder.glob(f"{self.path.stem}.*")) - {self._folder / INTERFACE_FILE}
        )

    def feed(self, batch: Batch) -> Batch:
        return {name: array for name, array in batch.items() if name in self._names}

    def _step_through(self, pool: Pool) -> Callable[[], Any]:
        run, batches = self._run, [self.feed(pool.batch(index)) for index in range(len(pool))]
        for index in pool.one_of_each_shape[::-1]:  # A runtime prepares for each shape it meets.
            run(batches[index])
        next_batch = cycle(batches).__next__
        return lambda: run(next_batch())

    def resized(self, spec: Spec) -> Workload:
        if self._runtime.serves_any_size():
            resized = copy.copy(self)
            resized.pool = self._pools[spec.batch]
            resized.step = self._step_through(resized.pool)
            return resized
        return RuntimeModel(spec, self._pools)

    def on_other_rows(self, spec: Spec) -> RuntimeModel:
        inputs = pickle.loads((self._folder / SIGNATURE_FILE).read_bytes())
        rows = read_rows(Path(spec.inputs).expanduser(), inputs, spec.batch, spec.first_row)
        other = copy.copy(self)
        other.pool = real_pool(rows, inputs, spec.batch).renamed(self._ports["inputs"])
        return other

    def kernels(self) -> list[Kernel]:
        return self._runtime.kernels(self._model, self.path, self.feed(self.pool.batch(0)))

    def export(self, folder: Path, *, merges: bool) -> Exported:
        path, target = self.path, folder / MODEL_FOLDER
        for part in [*self.files, *self._folder.glob(INTERFACE_FILE)]:
            copy_path = target / part.relative_to(path.parent)
            copy_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(part, copy_path)
        fed_as = self._ports["inputs"]
        pool = self._pools[self._spec.batch].renamed({fed: name for name, fed in fed_as.items()})
        inputs = [
            input_in(pool, name, fed if fed in self._names else None, merges=merges)
            for name, fed in fed_as.items()
        ]
        shapes = self._ports.get("shapes", {})  # A user's file may take more sizes than were tried.
        inputs = [replace(one, shape=shapes.get(one.name, one.shape)) for one in inputs]
        return Exported(target / path.name, inputs, self._output_places, pool, self._runtime.module)

    @property
    def _output_places(self) -> dict[str, int]:
        return self._outputs or {name: n for n, name in enumerate(self._ports["outputs"])}

    def runtime_effect(self) -> Fields:
        version = sys.modules[self._runtime.module].__version__
        controls = self._controls
        if self._spec.precision == INT8:  # No switch shows that; its kernels were counted instead.
            controls = controls._replace(precision=INT8)
        return {"name": self._spec.runtime, "version": version, **controls._asdict()}

    def profile(self, steps: int) -> OpTimes:
        pool = self._pools[self._spec.batch]
        timed = [index % len(pool) for index in range(steps)]
        # A runtime prepares for each shape that it meets, so each is run once beforehand.
        indices = [*dict.fromkeys(pool.first_alike[index] for index in timed), *timed]
        batches = [self.feed(pool.batch(index)) for index in indices]
        total_ms: dict[tuple[str, str], float] = defaultdict(float)
        for run in self._runtime.time_ops(self._model, self.path, batches)[-steps:]:
            for name, op, ms in run:
                total_ms[name, op] += ms
        return [(*op, max(0, ms / steps)) for op, ms in total_ms.items()]

    def count_work(self) -> Work:
        if Source(self._spec.source) is not Source.ONNX:
            return load_work(self._folder)
        from numabench.workloads.runtimes import onnx_counting

        batch = self.feed(only_batch(self._pools[self._spec.batch]))
        return onnx_counting.count_work(self.path, batch, self.about_answer.precision)

    def compute(self, batch: Batch) -> list[Any]:
        arrays = self._run(self.feed(batch))
        if not self._outputs:
            return [arrays]
        return [{name: arrays[position] for name, position in self._outputs.items()}]

    def named_outputs(self, batch: Batch) -> dict[str, Any]:
        arrays = self._run(self.feed(batch))
        return {
            name: _dequantised(arrays[place], self._output_scales.get(name))
            for name, place in self._output_places.items()
        }


def _dequantised(output: Any, quantisation: tuple[float, int] | None) -> Any:
    """The real numbers that a quantised output stands for, or any other output as it is."""
    if not quantisation or output.dtype.kind not in "iu":
        return output
    scale, zero_point = quantisation
    return scale * (output.astype("float32") - zero_point)


def _advice_on_inputs(pool: Pool) -> str:
    """Advice for a model that refuses its inputs, as one may whose open size is really fixed."""
    shapes = [f"{name} {list(array.shape)}" for name, array in pool.batch(0).items()]
    return (
        f"it was given {abridged(shapes, _MOST_INPUTS_SHOWN)}, so correct 'inputs' if it takes "
        "other sizes or values"
    )


def _positions(names: list[str], ports: list[set[str]]) -> dict[str, int]:
    """Where the runtime puts each of a file's outputs. A lone output needs no name."""
    positions = {name: position for position, known_as in enumerate(ports) for name in known_as}
    if len(names) < 2 or not positions.keys() >= set(names):
        return {}
    return {name: positions[name] for name in names}


def _count_threads() -> int:
    return sum(1 for _ in Path("/proc/self/task").iterdir())
