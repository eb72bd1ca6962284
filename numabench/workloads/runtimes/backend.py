"""The step of a model in another runtime. It never imports TensorFlow."""

from __future__ import annotations

import pickle
import sys
from collections.abc import Callable
from itertools import cycle
from pathlib import Path
from typing import Any

from numabench.errors import NumabenchError
from numabench.workloads.answer import outputs_of
from numabench.workloads.catalog import Source
from numabench.workloads.inputs.pool import Batch, Pool
from numabench.workloads.runtimes.registry import OWN_RUNTIME, RUNTIMES
from numabench.workloads.spec import Fields, Spec, UnsupportedError, Workload

POOLS_FILE = "inputs.pickle"
"""It holds a `Pool` of arrays for each batch size, and never leaves the user's own cache."""
_LONGEST_CAUSE = 400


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
            cause = " ".join(str(error).split())[-_LONGEST_CAUSE:]
            is_own_file = OWN_RUNTIME.get(Source(spec.source)) == spec.runtime
            fault = NumabenchError if is_own_file else UnsupportedError
            raise fault(f"{self._runtime.title} cannot run {spec.model}: {cause}") from error
        self.add_note(pools[spec.batch].note)
        self._early_answer: dict[str, Fields] = {}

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
            return Workload(self._step_through(self._pools[spec.batch]))
        return RuntimeModel(spec, self._pools)

    def runtime_effect(self) -> Fields:
        version = sys.modules[self._runtime.module].__version__
        return {"name": self._spec.runtime, "version": version, **self._controls._asdict()}

    def keep_answer(self, first_result: Any) -> None:
        pool = self._pools[self._spec.batch]
        other = self._run(self._feed(pool.contrast)) if pool.contrast else None
        self._early_answer = outputs_of(self._run(self._feed(pool.batch(0))), other)

    def early_answer(self) -> dict[str, Fields]:
        return self._early_answer

    def late_answer(self) -> dict[str, Fields]:
        return outputs_of(self._run(self._feed(self._pools[self._spec.batch].batch(0))))


def _count_threads() -> int:
    return sum(1 for _ in Path("/proc/self/task").iterdir())
