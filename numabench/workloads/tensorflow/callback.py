"""A Keras callback that times the batches of `model.fit`."""

from __future__ import annotations

import time
from typing import Any, Protocol

import tensorflow as tf


class StepTimer(Protocol):
    def enter(self) -> None: ...
    def step_done(self, time_ns: int) -> None: ...
    def leave(self) -> None: ...


def batch_callback(loop: StepTimer | None) -> Any:
    # `tf.keras` is the Keras that the script uses, also under TF_USE_LEGACY_KERAS.
    base = tf.keras.callbacks.Callback

    class Steps(base):  # type: ignore[misc, valid-type]
        """A step runs from the end of one batch to the end of the next, so all of `fit` counts."""

        def __init__(self, loop: StepTimer) -> None:
            super().__init__()
            self._loop = loop

        def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
            self._loop.enter()
            self._began = time.perf_counter_ns()

        def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
            self._loop.step_done(time.perf_counter_ns() - self._began)
            # Any batch may be the epoch's last, and no callback comes before `fit` goes on to
            # trace its validation data.
            self._loop.leave()
            self._began = time.perf_counter_ns()

    return Steps(loop) if loop else base()
