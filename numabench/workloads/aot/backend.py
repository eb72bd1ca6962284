"""The step of a compiled model."""

from __future__ import annotations

import ctypes
import json
import os
import shutil
from pathlib import Path
from typing import Any

import numpy as np

from numabench.workloads.answer import outputs_of
from numabench.workloads.spec import Fields, Spec, Workload

LIBRARY = "model.so"
TENSORS = "tensors.npz"
"""The inputs, `feed_x0`, ..., and arrays like the outputs, `fetch_y0`, ..."""


def load(spec: Spec) -> Workload:
    return CompiledModel(Path(spec.converted or ""), spec.threads or len(os.sched_getaffinity(0)))


class CompiledModel(Workload):
    def __init__(self, folder: Path, threads: int) -> None:
        super().__init__(self._run)
        self._folder = folder
        self._early_answer: dict[str, Fields] = {}
        self._library = library = ctypes.CDLL(str(folder / LIBRARY))
        library.input.restype = library.output.restype = ctypes.c_void_p
        library.step.restype = ctypes.c_bool
        library.start(threads)
        with np.load(folder / TENSORS) as file:
            self._inputs = {name: file[name] for name in file if name.startswith("feed")}
            self._outputs = {name: file[name] for name in file if name.startswith("fetch")}
        self._feed(blank=False)

    def _run(self) -> None:
        if not self._library.step():
            raise RuntimeError("the compiled model reported an error")

    def _feed(self, *, blank: bool) -> None:
        for name, array in self._inputs.items():
            if address := self._library.input(name.encode()):
                content = bytes(array.nbytes) if blank else array.tobytes()
                ctypes.memmove(address, content, array.nbytes)

    def _result(self, *, blank: bool) -> list[Any]:
        self._feed(blank=blank)
        self._run()
        output = self._library.output
        return [
            np.frombuffer(ctypes.string_at(output(name.encode()), like.nbytes), like.dtype)
            for name, like in self._outputs.items()
        ]

    def keep_answer(self, first_result: Any) -> None:
        blank = self._result(blank=True)
        self._early_answer = outputs_of(self._result(blank=False), blank)

    def early_answer(self) -> dict[str, Fields]:
        return self._early_answer

    def late_answer(self) -> dict[str, Fields]:
        return outputs_of(self._result(blank=False))

    def capture_graph(self, paths: list[str], xla: bool, weights: bool) -> Fields | None:
        for name, path in zip(("before.pb", "after.pb"), paths):
            Path(path).parent.mkdir(exist_ok=True)
            shutil.copy(self._folder / name, path)
        return dict(json.loads((self._folder / "graph.json").read_text()))
