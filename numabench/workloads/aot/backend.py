"""The step of a compiled model."""

from __future__ import annotations

import ctypes
import json
import os
import shutil
from itertools import cycle
from pathlib import Path
from typing import Any

import numpy as np

from numabench.workloads.answers.cases import About
from numabench.workloads.inputs.pool import Batch, Pool
from numabench.workloads.spec import Fields, Spec, Workload
from numabench.workloads.work import Work, load_work

LIBRARY = "model.so"
TENSORS = "tensors.npz"
"""The file of input batches (`feed_x0`), their contrasts (`other_x0`) and outputs (`fetch_y0`)."""
_ALIGNMENT = 64


def load(spec: Spec) -> Workload:
    return CompiledModel(Path(spec.converted or ""), spec.threads or len(os.sched_getaffinity(0)))


class CompiledModel(Workload):
    about_answer = About(named=False)

    def __init__(self, folder: Path, threads: int) -> None:
        super().__init__(self._step)
        self._folder = folder
        self._library = library = ctypes.CDLL(str(folder / LIBRARY))
        library.output.restype = ctypes.c_void_p
        library.set_input.argtypes = (ctypes.c_int, ctypes.c_void_p)
        library.step.restype = ctypes.c_bool
        library.start(threads)
        self._buffers: list[Any] = []
        with np.load(folder / TENSORS) as file:
            self._outputs = {name: file[name] for name in file if name.startswith("fetch")}
            batches, contrast = (self._addresses(file, kind) for kind in ("feed", "other"))
        self.pool = Pool(
            {str(index): addresses for index, addresses in batches.items()},
            [0] * max(map(len, batches.values()), default=1),
            {str(index): address for index, [address] in contrast.items()},
        )
        self._feeds = [(index, cycle(addresses)) for index, addresses in batches.items()]

    def _addresses(self, file: Any, kind: str) -> dict[int, list[int]]:
        """Where each batch lies, for each input that the model reads."""
        found = {}
        for name in (name for name in file if name.startswith(kind)):
            index = self._library.input_index(name.replace(kind, "feed").encode())
            if index >= 0:
                found[index] = [self._aligned_copy(batch) for batch in file[name]]
        return found

    def _aligned_copy(self, array: Any) -> int:
        self._buffers.append(ctypes.create_string_buffer(array.nbytes + _ALIGNMENT))
        address = -(-ctypes.addressof(self._buffers[-1]) // _ALIGNMENT) * _ALIGNMENT
        ctypes.memmove(address, array.tobytes(), array.nbytes)
        return int(address)

    def _step(self) -> None:
        for index, addresses in self._feeds:
            self._library.set_input(index, next(addresses))
        self._run()

    def _run(self) -> None:
        if not self._library.step():
            raise RuntimeError("the compiled model reported an error")

    def compute(self, batch: Batch) -> list[Any]:
        """Run a batch, which has the address of each input under that input's index."""
        for index, address in batch.items():
            self._library.set_input(int(index), address)
        self._run()
        return [[self._output(name, like) for name, like in self._outputs.items()]]

    def _output(self, name: str, like: Any) -> Any:
        content = ctypes.string_at(self._library.output(name.encode()), like.nbytes)
        return np.frombuffer(content, like.dtype).reshape(like.shape)

    def count_work(self) -> Work:
        return load_work(self._folder)

    def capture_graph(self, paths: list[str], xla: bool, weights: bool) -> Fields | None:
        for name, path in zip(("before.pb", "after.pb"), paths):
            Path(path).parent.mkdir(exist_ok=True)
            shutil.copy(self._folder / name, path)
        return dict(json.loads((self._folder / "graph.json").read_text()))
