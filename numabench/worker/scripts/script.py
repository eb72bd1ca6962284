"""The one line that lets a script's own loop take the turns. Outside numabench it does nothing."""

from __future__ import annotations

import atexit
import os
import sys
import time

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any, TypeVar

    from numabench.worker.devices.gpus import Wait
    from numabench.worker.turns import Turns

    T = TypeVar("T")

CHANNEL = "NUMABENCH_CHANNEL"
"""The descriptor, its inode, and the file whose creation claims it."""

_loop: _TimedLoop | None = None


def steps(iterable: Iterable[T]) -> Iterable[T]:
    """Make each iteration a step: `for batch in numabench.steps(dataset):`.

    It may be called once for each epoch. Outside numabench, it returns `iterable` itself.
    """
    loop = _connect()
    if loop is None:
        return iterable
    timed = _Steps(iterable, loop)
    return iter(timed) if hasattr(iterable, "__next__") else timed


def keras_callback() -> Any:
    """Make each training batch a step: `model.fit(..., callbacks=[numabench.keras_callback()])`."""
    from numabench.workloads.keras_callback import batch_callback

    return batch_callback(_connect())


class _TimedLoop:
    def __init__(self, turns: Turns) -> None:
        self.enter, self.leave = turns.begin_epoch, turns.leave_steps
        self.turns = turns
        self._record = turns.times_ns.append
        self._left = 0
        self._wait: Wait | None = None
        self._pid = os.getpid()
        atexit.register(self._end)

    def step_done(self, time_ns: int, waited_ns: int = 0) -> None:
        if not self._left:
            self._start(time_ns)
            return
        if self._wait:
            time_ns += self._wait_ns(self._wait)
        self._record(time_ns)
        self.turns.waited_ns += waited_ns
        self._left -= 1
        if not self._left:
            self._left = self.turns.next()

    def steps_done(self, time_ns: int, count: int) -> None:
        """Record several steps that were timed together, giving each an even share."""
        if self._left:
            self.turns.times_ns += [time_ns // count] * (count - 1)
            self._left, time_ns = max(1, self._left - (count - 1)), time_ns // count
        self.step_done(time_ns)

    def _start(self, time_ns: int) -> None:
        from numabench.worker.devices import gpus
        from numabench.worker.messages import Ready
        from numabench.worker.scripts import hook

        self._wait = gpus.waiter()
        if self._wait:
            time_ns += self._wait_ns(self._wait)
            gpus.forget_peaks()
        ready = Ready(time.monotonic(), time_ns / 1e9, has_pipeline=_has_helpers())
        ready.forkable = hook.is_forkable()
        self.turns.announce(ready)
        self._left = self.turns.next()

    @staticmethod
    def _wait_ns(wait: Wait) -> int:
        began = time.perf_counter_ns()
        wait(None)
        return time.perf_counter_ns() - began

    def _end(self) -> None:
        if self._left and os.getpid() == self._pid:
            self.turns.enter_steps()
            self.turns.report(last=True)


class _Steps:
    def __init__(self, iterable: Iterable[Any], loop: _TimedLoop) -> None:
        self._iterable = iterable
        self._loop = loop

    def __len__(self) -> int:
        return len(self._iterable)  # type: ignore[arg-type]

    def __iter__(self) -> Iterator[Any]:
        clock, step_done, turns = time.perf_counter_ns, self._loop.step_done, self._loop.turns
        self._loop.enter()
        turns.loop_has_batches = lambda: _is_batch(item)
        began = clock()
        items = iter(self._iterable)
        for item in items:
            fetched = clock()
            yield item
            step_done(clock() - began, fetched - began)
            if turns.replays_items:
                yield from self._replay(items)
            began = clock()
        self._loop.leave()

    def _replay(self, items: Iterator[Any]) -> Iterator[Any]:
        """Repeat the next few items for ever, as copies, since a step may change its item."""
        import copy
        import itertools

        from numabench.workloads.batches_to_replay import batches_to_replay

        for item in map(copy.deepcopy, itertools.cycle(batches_to_replay(items))):
            began = time.perf_counter_ns()
            yield item
            self._loop.step_done(time.perf_counter_ns() - began)


def _is_batch(item: object) -> bool:
    """Whether a loop's item may be its input, and is not a count or a name that leads to it."""
    is_scalar = getattr(item, "ndim", None) == 0
    return not (item is None or is_scalar or isinstance(item, (int, str, os.PathLike)))


def _has_helpers() -> bool:
    """Whether other threads or processes may be preparing the script's input."""
    threading, multiprocessing = map(sys.modules.get, ("threading", "multiprocessing"))
    has_threads = threading and threading.active_count() > 1
    return bool(has_threads or (multiprocessing and multiprocessing.active_children()))


def _connect() -> _TimedLoop | None:
    global _loop
    offer = os.environ.pop(CHANNEL, None)
    if offer is None:
        return _loop
    descriptor, inode, claim_file = offer.split(":", 2)
    try:
        passed_on = os.fstat(int(descriptor)).st_ino == int(inode)
    except OSError:
        passed_on = False
    try:
        with open(claim_file, "x") as claim:  # noqa: PTH123
            claim.write("" if passed_on else "lost")
    except FileExistsError:
        return None  # Another copy of the script takes the turns.
    if not passed_on:
        raise SystemExit("numabench: a launcher closed the descriptor that steps are timed through")

    import socket

    from numabench.worker import readback
    from numabench.worker.messages import Channel
    from numabench.worker.turns import Turns

    _loop = _TimedLoop(Turns(Channel(socket.socket(fileno=int(descriptor))), readback.effect))
    return _loop
