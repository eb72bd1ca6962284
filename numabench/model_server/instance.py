"""One process with the model. Run it as `python -m model_server.instance INDEX`, in the folder."""

from __future__ import annotations

import os
import pickle
import runpy
import signal
import socket
import sys
import time
from collections import defaultdict
from collections.abc import Hashable, Sequence
from pathlib import Path
from typing import Any

from .batching import Batcher
from .config import EXAMPLE_FILE, LOADER_FILE, SOCKET, Config
from .link import LENGTH, Body, Reply, framed, refusal
from .protocol import (
    DATATYPES,
    Arrays,
    BadRequestError,
    Request,
    as_known_type,
    read_request,
    write_message,
)

_LONGEST_CAUSE = 600
_WARM_UP_STEPS = 3


class Model:
    def __init__(self, folder: Path, index: int) -> None:
        self._config = config = Config.read(folder)
        load = runpy.run_path(str(folder / LOADER_FILE), {"INSTANCE": index})["load_model"]
        sizes = config.batch_sizes if config.loads_each_size else [1]
        self._steps = {size: load(str(folder / config.model_file))[1] for size in sizes}
        example = self._read(((folder / EXAMPLE_FILE).read_bytes(), None)).arrays
        for _ in range(_WARM_UP_STEPS):
            self._example_outputs = self._step(example, 1)
        self._batcher = Batcher(config, self._step, example)

    def metadata(self) -> dict[str, Any]:
        """The protocol's model metadata. Outputs have sizes only if no input size is open."""
        config = self._config
        is_fixed = all(size >= 0 for one in config.inputs for size in one.shape)
        inputs = [(one.name, one.dtype, one.shape) for one in config.inputs]
        outputs = [
            (name, array.dtype.name, [size if is_fixed else -1 for size in array.shape])
            for name, array in self._example_outputs.items()
        ]
        return {"name": config.name, "versions": ["1"], "platform": config.model_file} | {
            key: [{"name": n, "datatype": DATATYPES[t], "shape": s} for n, t, s in tensors]
            for key, tensors in (("inputs", inputs), ("outputs", outputs))
        }

    def answer(self, bodies: Sequence[Body]) -> list[Reply]:
        replies: dict[int, Reply] = {}
        kinds: dict[Hashable, dict[int, Request]] = defaultdict(dict)
        for position, body in enumerate(bodies):
            try:
                request = self._read(body)
                kinds[self._batcher.kind_of(request.arrays)][position] = request
            except BadRequestError as error:
                replies[position] = refusal(400, str(error))
            except Exception as error:  # No request may end the process.
                replies[position] = refusal(400, f"the request cannot be read: {error}")
        for requests in kinds.values():
            replies.update(zip(requests, self._run(list(requests.values()))))
        return [replies[position] for position in range(len(bodies))]

    def _read(self, body: Body) -> Request:
        return read_request(*body, self._config.inputs, list(self._config.outputs))

    def _run(self, requests: list[Request]) -> list[Reply]:
        try:
            results = self._batcher.run([request.arrays for request in requests])
            return list(map(self._reply, requests, results))
        except Exception as error:  # Each runtime has error types of its own.
            if len(requests) > 1:  # One bad request must not fail those that it was merged with.
                return [reply for request in requests for reply in self._run([request])]
            cause = " ".join(str(error).split())
            if len(cause) > _LONGEST_CAUSE:  # Runtimes give their call stack first.
                cause = f"... {cause[-_LONGEST_CAUSE:].partition(' ')[2]}"
            return [refusal(400, f"the model cannot run on these inputs: {cause}")]

    def _step(self, arrays: Arrays, requests: int) -> Arrays:
        fed = {one.fed_as: arrays[one.name] for one in self._config.inputs if one.fed_as}
        results = self._steps.get(requests, self._steps[1])(fed)
        return {name: as_known_type(results[n]) for name, n in self._config.outputs.items()}

    def _reply(self, request: Request, arrays: Arrays) -> Reply:
        fields = {"model_name": self._config.name, **({"id": request.id} if request.id else {})}
        return (200, *write_message(fields, "outputs", arrays, request.outputs))


def main() -> None:
    model = Model(Path(__file__).absolute().parents[1], int(sys.argv[1]))
    with socket.socket(socket.AF_UNIX) as front:
        while front.connect_ex(os.environ[SOCKET]):
            time.sleep(0.05)
        for number in (signal.SIGTERM, signal.SIGINT):  # It ends when the front has finished.
            signal.signal(number, signal.SIG_IGN)
        front.sendall(framed(model.metadata()))
        messages = front.makefile("rb")
        while length := messages.read(LENGTH.size):
            bodies = pickle.loads(messages.read(*LENGTH.unpack(length)))
            front.sendall(framed(model.answer(bodies)))


if __name__ == "__main__":
    main()
