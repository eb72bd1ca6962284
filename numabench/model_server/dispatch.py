"""The one queue of the server, from which each instance is fed whenever it is idle."""

from __future__ import annotations

import asyncio
import pickle
import time
from typing import Any, NamedTuple

from .config import Config
from .link import LENGTH, Body, Reply, framed, refusal


class _Waiting(NamedTuple):
    body: Body
    since: float
    reply: asyncio.Future[Reply]


class Dispatcher:
    """Hands waiting requests to idle instances. It must be created inside the event loop."""

    def __init__(self, config: Config, instances: int) -> None:
        self.metadata: dict[str, Any] = {}
        self._config = config
        self._missing = instances
        self._queue: asyncio.Queue[_Waiting] = asyncio.Queue()
        self._collecting = asyncio.Lock()

    @property
    def is_ready(self) -> bool:
        return not self._missing

    async def answer(self, body: Body) -> Reply:
        waiting = _Waiting(body, time.monotonic(), asyncio.get_running_loop().create_future())
        self._queue.put_nowait(waiting)
        return await waiting.reply

    async def feed(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        """Keep one instance at work, from when it has loaded the model until it is gone."""
        self.metadata = await _receive(reader)
        self._missing -= 1
        batch: list[_Waiting] = []
        try:
            while True:
                async with self._collecting:
                    batch = await self._next_batch()
                writer.write(framed([waiting.body for waiting in batch]))
                _hand_over(batch, await _receive(reader))
        except (asyncio.IncompleteReadError, ConnectionError):
            self._missing += 1
            batch += (self._queue.get_nowait() for _ in range(self._queue.qsize()))
            _hand_over(batch, [refusal(503, "an instance of the model has ended")] * len(batch))
        except asyncio.CancelledError:  # The server is ending, and has finished its requests.
            writer.close()

    async def _next_batch(self) -> list[_Waiting]:
        batch = [await self._queue.get()]
        while len(batch) < self._config.batch_sizes[-1]:
            left_s = batch[0].since + self._config.batch_wait_s - time.monotonic()
            if not self._queue.empty():
                batch.append(self._queue.get_nowait())
            elif left_s <= 0:
                break
            else:
                try:
                    batch.append(await asyncio.wait_for(self._queue.get(), left_s))
                except asyncio.TimeoutError:
                    break
        return batch


def _hand_over(batch: list[_Waiting], replies: list[Reply]) -> None:
    for waiting, reply in zip(batch, replies):
        if not waiting.reply.done():
            waiting.reply.set_result(reply)


async def _receive(reader: asyncio.StreamReader) -> Any:
    [length] = LENGTH.unpack(await reader.readexactly(LENGTH.size))
    return pickle.loads(await reader.readexactly(length))
