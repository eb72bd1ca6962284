"""The GPUs of a trial, as it sees them: waiting for them, and reading back their use."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numabench.worker.devices import cuda
from numabench.workloads.gpu_frameworks import frameworks_on_gpu

Wait = Callable[[object], None]


def waiter() -> Wait | None:
    """A function that waits for a step, given its result, or `None` if no GPU is in use."""
    # Ask after the first step, since frameworks start CUDA late.
    driver = cuda.started()
    if not driver or not driver.contexts:
        return None
    flushes = [framework.flush for framework in frameworks_on_gpu()]

    def wait(result: object) -> None:
        for flush in flushes:
            flush(result)
        driver.wait()

    return wait


def forget_peaks() -> None:
    """Reset the memory peaks, since the first step tries algorithms with extra scratch memory."""
    for context in _contexts():
        for framework in frameworks_on_gpu():
            framework.reset_peak(context.ordinal)


def describe() -> list[dict[str, Any]]:
    """The fields of a `store.records.GpuEffect` for each device in use."""
    effects = []
    for context in _contexts():
        peaks = [framework.peak_bytes(context.ordinal) for framework in frameworks_on_gpu()]
        effects.append({"uuid": context.uuid, "peak_mib": sum(peaks) / 2**20 if peaks else None})
    return effects


def _contexts() -> list[cuda.Context]:
    driver = cuda.started()
    return driver.contexts if driver else []
