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
from numabench.workloads.runtimes.registry import OWN_RUNTIME, RUNTIMES
from numabench.workloads.spec import Fields, OpTimes, Spec, UnsupportedError, Workload
from numabench.workloads.work import Work, load_work, only_batch

POOLS_FILE = "inputs.pickle"
"""It holds a `Pool` of arrays for each batch size, and never leaves the user's own cache."""
FACTS_FILE = "facts.json"
"""For a model in a runtime's own format, it holds what `own_files.read_facts` returns."""
NAMES_FILE = "names.json"
"""It holds the runtime's name for each input, and the names of the outputs in their order."""
_LONGEST_CAUSE = 400
_MOST_INPUTS_SHOWN = 4


def load(spec: Spec) -> Workload:
    pools = pickle.loads(Path(spec.converted or "", POOLS_FILE).read_bytes())
    return RuntimeModel(spec, pools)


class RuntimeModel(Workload):
    def __init__(self, spec: Spec, pools: dict[int, Pool]) -> None:
        self._spec, self._pools, self._runtime = spec, pools, RUNTIMES[spec.runtime]
        recipe: dict[str, Any] = {}
        exec(spec.step_code, recipe)
        threads = _count_threads()
        try:
            model, self._run = recipe["load_model"](str(self._path))
            self._controls = self._runtime.read_back(model, _count_threads() - threads)
            self._names = self._runtime.input_names(model)
            super().__init__(self._step_through(pools[spec.batch]))
        except Exception as error:  # Each runtime has error types of its own.
            cause = quoted(error, _LONGEST_CAUSE)
            is_own_file = OWN_RUNTIME.get(Source(spec.source)) == spec.runtime
            fault = NumabenchError if is_own_file else UnsupportedError
            if is_own_file and hasattr(self, "_run"):
                cause = f"{cause.rstrip('.')}; {_advice_on_inputs(pools[spec.batch])}"
            raise fault(f"{self._runtime.title} cannot run {spec.model}: {cause}") from error
        self._model = model
        self.add_note(pools[spec.batch].note)
        self.pool = pools[spec.batch]
        facts_file = Path(spec.converted or "", FACTS_FILE)
        facts = json.loads(facts_file.read_text()) if facts_file.exists() else {}
        self._outputs = _positions(facts.get("outputs", []), self._runtime.output_names(model))
        self.about_answer = About(
            named=bool(self._outputs),
            precision=facts.get("precision", "float32"),
            random=facts.get("random", False),
        )

    @property
    def _path(self) -> Path:
        if Source(self._spec.source) in OWN_RUNTIME:
            return Path(self._spec.model).expanduser()
        return Path(self._spec.converted or "", self._runtime.file_name)

    def _feed(self, batch: Batch) -> Batch:
        return {name: array for name, array in batch.items() if name in self._names}

    def _step_through(self, pool: Pool) -> Callable[[], Any]:
        run, batches = self._run, [self._feed(pool.batch(index)) for index in range(len(pool))]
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

    def export(self, folder: Path, *, merges: bool) -> Exported:
        path, target = self._path, folder / MODEL_FOLDER
        is_own_file = Source(self._spec.source) in OWN_RUNTIME
        for part in parts_of(path) if is_own_file else path.parent.glob(f"{path.stem}.*"):
            copy_path = target / part.relative_to(path.parent)
            copy_path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(part, copy_path)
        names = json.loads(Path(self._spec.converted or "", NAMES_FILE).read_bytes())
        fed_as = names["inputs"]
        pool = self._pools[self._spec.batch].renamed({fed: name for name, fed in fed_as.items()})
        inputs = [
            input_in(pool, name, fed if fed in self._names else None, merges=merges)
            for name, fed in fed_as.items()
        ]
        shapes = names.get("shapes", {})  # A file of its own may take more sizes than were tried.
        inputs = [replace(one, shape=shapes.get(one.name, one.shape)) for one in inputs]
        outputs = self._outputs or {name: n for n, name in enumerate(names["outputs"])}
        return Exported(target / path.name, inputs, outputs, pool, self._runtime.module)

    def runtime_effect(self) -> Fields:
        version = sys.modules[self._runtime.module].__version__
        return {"name": self._spec.runtime, "version": version, **self._controls._asdict()}

    def profile(self, steps: int) -> OpTimes:
        pool = self._pools[self._spec.batch]
        timed = [index % len(pool) for index in range(steps)]
        # A runtime prepares for each shape that it meets, so each is run once beforehand.
        indices = [*dict.fromkeys(pool.first_alike[index] for index in timed), *timed]
        batches = [self._feed(pool.batch(index)) for index in indices]
        total_ms: dict[tuple[str, str], float] = defaultdict(float)
        for run in self._runtime.time_ops(self._model, self._path, batches)[-steps:]:
            for name, op, ms in run:
                total_ms[name, op] += ms
        return [(*op, max(0, ms / steps)) for op, ms in total_ms.items()]

    def count_work(self) -> Work:
        if Source(self._spec.source) is not Source.ONNX:
            return load_work(Path(self._spec.converted or ""))
        from numabench.workloads.runtimes import onnx_counting

        batch = self._feed(only_batch(self._pools[self._spec.batch]))
        return onnx_counting.count_work(self._path, batch, self.about_answer.precision)

    def compute(self, batch: Batch) -> list[Any]:
        arrays = self._run(self._feed(batch))
        if not self._outputs:
            return [arrays]
        return [{name: arrays[position] for name, position in self._outputs.items()}]


def _advice_on_inputs(pool: Pool) -> str:
    """A file may leave open a size of which its graph takes only one, such as an image's height."""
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
