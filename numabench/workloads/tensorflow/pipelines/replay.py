"""Making a workload's tf.data iterators repeat a few of their own batches from memory.

The iterator itself is pointed at the new dataset, so this reaches fetches inside graphs as well.
It cannot be undone, and so is the last thing that a trial does.
"""

from __future__ import annotations

import threading
import weakref
from functools import reduce
from typing import Any

import tensorflow as tf

from numabench.workloads.batches_to_replay import batches_to_replay
from numabench.workloads.tensorflow import internals
from numabench.workloads.tensorflow.pipelines.python_stages import PythonCalls

_threads: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
"""The thread that made each live iterator. Those of other threads are parts of a pipeline."""
_for_later_epochs: list[tuple[Any, Any]] = []
"""The type of a replayed iterator's batches, and the dataset for new iterators of that type."""


def watch() -> None:
    internals.after_each_iterator(_note)


def _note(iterator: Any) -> None:
    if tf.executing_eagerly():
        _threads[iterator] = threading.get_ident()
        for batch_type, dataset in _for_later_epochs:
            if iterator.element_spec == batch_type:
                internals.point_at(iterator, dataset)
                return


def start(epoch_steps: int, calls: PythonCalls) -> bool:
    """Replay this thread's iterators. Returns whether it has any, and each had a batch to give.

    A later iterator may be that of validation data, so it ends after `epoch_steps`. `calls` watches
    the pipelines while they make the batches.
    """
    iterators = [one for one, thread in list(_threads.items()) if thread == threading.get_ident()]
    with calls.watching():
        taken = [batches_to_replay(iterator) for iterator in iterators]
    if not taken or not all(taken):
        return False
    for iterator, batches in zip(iterators, taken):
        joined = reduce(tf.data.Dataset.concatenate, map(tf.data.Dataset.from_tensors, batches))
        endless = joined.cache().repeat()
        internals.point_at(iterator, endless)
        _for_later_epochs.append((iterator.element_spec, endless.take(epoch_steps)))
    return True
