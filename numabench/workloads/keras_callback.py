"""A Keras callback that times the batches of `model.fit`, on any backend."""

from __future__ import annotations

import sys
import time
from typing import Any, Protocol


class StepTimer(Protocol):
    def enter(self) -> None: ...
    def steps_done(self, time_ns: int, count: int) -> None: ...
    def leave(self) -> None: ...


class _BatchCounter:
    """Counts the batches between two callbacks, which are several under `steps_per_execution`."""

    def __init__(self, model: Any) -> None:
        self._most = int(getattr(model, "steps_per_execution", None) or 1)
        self._updates = self._count_updates(model)

    def take(self, callback: Any) -> int:
        """The batches since the last call. Only the optimizer's count shows a short last one."""
        if self._most == 1:
            return 1
        # On JAX, it is asking a callback for its model that brings the variables up to date.
        before, self._updates = self._updates, self._count_updates(callback.model)
        return min(self._updates - before, self._most) or self._most

    def _count_updates(self, model: Any) -> int:
        optimizer = model.optimizer
        accumulates = getattr(optimizer, "gradient_accumulation_steps", None)
        can_tell = self._most > 1 and optimizer is not None and not accumulates
        return int(optimizer.iterations.numpy()) if can_tell else 0


def _scripts_keras() -> Any:
    """The Keras that the script uses: `tf.keras`, which follows TF_USE_LEGACY_KERAS, or Keras."""
    if "tensorflow" in sys.modules:
        return sys.modules["tensorflow"].keras
    import keras

    return keras


def batch_callback(loop: StepTimer | None) -> Any:
    base = _scripts_keras().callbacks.Callback

    class Steps(base):  # type: ignore[misc, valid-type]
        """Times a step from the end of one batch to the end of the next, so all of `fit` counts."""

        def __init__(self, loop: StepTimer) -> None:
            super().__init__()
            self._loop = loop

        def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
            self._loop.enter()
            self._batches = _BatchCounter(self.model)
            self._began = 0

        def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
            # Keras replaces its iterator after `on_epoch_begin`, and ending the old one can wait
            # seconds for a thread of tf.data. That is time between epochs.
            self._began = self._began or time.perf_counter_ns()

        def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
            self._loop.steps_done(time.perf_counter_ns() - self._began, self._batches.take(self))
            # Any batch may be the epoch's last, and no callback comes before `fit` goes on to
            # trace its validation data.
            self._loop.leave()
            self._began = time.perf_counter_ns()

    return Steps(loop) if loop else base()
