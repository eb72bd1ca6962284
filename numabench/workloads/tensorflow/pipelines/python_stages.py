"""Finding a Python function that holds the GIL in a `map`, where more threads cannot help."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from typing import Any

from numabench.run_queue import queued_s
from numabench.workloads.tensorflow import internals

Call = Callable[[], object]
_TEST_S = 0.25
_BLOCKED_BY_GIL = 0.25
"""The share of time spent blocked that shows a held GIL. If it is always held, that is a half."""
_PACING_SHARE = 1 / 3
"""The least share of the time for which a function must run to set a pipeline's pace."""


class PythonCalls:
    """The calls that tf.data's stages make to Python functions, apart from generators."""

    def __init__(self) -> None:
        self._total_s: dict[str, float] = {}
        self._again: dict[str, Call] = {}
        self._watched_s = 0.0

    @contextmanager
    def watching(self) -> Iterator[None]:
        registry = internals.python_function_registry()
        plain = registry.__call__

        def noted(functions: Any, token: str, device: Any, arguments: Any) -> Any:
            if "from_generator" in getattr(functions.get(token), "__qualname__", ""):
                return plain(functions, token, device, arguments)
            # The arrays lie in TensorFlow's own buffers, which are reused after the call.
            self._again[token] = partial(plain, functions, token, device, deepcopy(arguments))
            began = time.monotonic()
            result = plain(functions, token, device, arguments)
            self._total_s[token] = self._total_s.get(token, 0) + time.monotonic() - began
            return result

        registry.__call__, began = noted, time.monotonic()
        try:
            yield
        finally:
            registry.__call__, self._watched_s = plain, time.monotonic() - began

    def are_paced_by_gil(self) -> bool | None:
        """Whether the slowest function took much of the time that was watched, and holds the GIL.

        It is called again to find out. If it cannot stand that, the answer is `None`.
        """
        slowest_s, token = max(zip(self._total_s.values(), self._total_s), default=(0, ""))
        try:
            return slowest_s > _PACING_SHARE * self._watched_s and holds_gil(self._again[token])
        except Exception:
            return None


def holds_gil(call: Call) -> bool:
    """Whether two threads that make this call keep each other waiting.

    Time spent waiting for a CPU is left out, so the answer does not depend on the machine's load.
    """
    with ThreadPoolExecutor(2) as pool:
        alone = pool.submit(_blocked_share, call).result()
        together = sum(pool.map(_blocked_share, [call, call])) / 2
    return together - alone > _BLOCKED_BY_GIL


def _blocked_share(call: Call) -> float:
    """Of the time in which this thread computes or is blocked, the share in which it is blocked."""
    began, computed_s, queued_before_s = time.monotonic(), time.thread_time(), queued_s()
    while time.monotonic() < began + _TEST_S:
        call()
    not_queued_s = time.monotonic() - began - (queued_s() - queued_before_s)
    return 1 - (time.thread_time() - computed_s) / not_queued_s
