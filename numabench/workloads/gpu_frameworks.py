"""Flushing and reading the GPU memory of each framework in use, without importing any."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from numabench.workloads.tensorflow import internals


class Framework(NamedTuple):
    flush: Callable[[object], object]
    """Given a step's result, makes sure that none of its work is still queued on the host."""
    peak_bytes: Callable[[int], int]
    """The most that its allocator has had in use on a device."""
    reset_peak: Callable[[int], object]


def frameworks_on_gpu() -> list[Framework]:
    makers = {"tensorflow": _tensorflow, "torch": _torch, "jax": _jax}
    found = (make(sys.modules[name]) for name, make in makers.items() if name in sys.modules)
    return [framework for framework in found if framework]


def _tensorflow(tf: Any) -> Framework | None:
    if not internals.ran_ops() or not tf.config.list_logical_devices("GPU"):
        return None
    # Usually a call returns only once its kernels are launched, and `sync_devices` would add two
    # ops to each timed step for nothing.
    queues_on_host = not tf.config.experimental.get_synchronous_execution()
    return Framework(
        lambda _: tf.test.experimental.sync_devices() if queues_on_host else None,
        lambda device: tf.config.experimental.get_memory_info(f"GPU:{device}")["peak"],
        lambda device: tf.config.experimental.reset_memory_stats(f"GPU:{device}"),
    )


def _torch(torch: Any) -> Framework | None:
    if not torch.cuda.is_initialized():
        return None
    cuda = torch.cuda
    return Framework(lambda _: None, cuda.max_memory_allocated, cuda.reset_peak_memory_stats)


def _jax(jax: Any) -> Framework | None:
    # TensorFlow and Keras import JAX where it is installed, and any public call would start it.
    if not jax._src.xla_bridge.backends_are_initialized() or jax.default_backend() == "cpu":
        return None

    def peak_bytes(device: int) -> int:
        stats = jax.local_devices()[device].memory_stats() or {}
        return int(stats.get("peak_bytes_in_use", 0))

    return Framework(jax.block_until_ready, peak_bytes, lambda _: None)
