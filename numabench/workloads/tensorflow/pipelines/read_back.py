"""The `data` options that are in effect, read from the longest pipeline that a workload uses."""

from __future__ import annotations

import math
from typing import Any

import tensorflow as tf

from numabench.workloads.tensorflow import internals

_longest: dict[str, Any] = {}


def watch() -> None:
    """Start noting datasets. Call this before the recipe's lines, so that it sees their effect."""
    strategy = tf.distribute.Strategy
    iterate = tf.data.Dataset.__iter__
    distribute = strategy.experimental_distribute_dataset
    from_function = strategy.distribute_datasets_from_function
    tf.data.Dataset.__iter__ = lambda dataset: iterate(_noted(dataset))
    strategy.experimental_distribute_dataset = lambda self, dataset, options=None: distribute(
        self, _noted(dataset), options
    )
    strategy.distribute_datasets_from_function = lambda self, dataset_fn, options=None: (
        from_function(self, lambda context: _noted(dataset_fn(context)), options)
    )


def options_in_effect() -> dict[str, Any] | None:
    """The longest pipeline's options. The first answer is final, so validation cannot alter it."""
    if _longest:
        _longest["stages"] = math.inf
    return _longest.get("options")


def _noted(dataset: Any) -> Any:
    if isinstance(dataset, tf.data.Dataset):
        stages = internals.stages_of(dataset)
        if len(stages) > _longest.get("stages", 0):
            options = _describe(dataset, stages)
            if source := internals.keras_source():
                options["source"] = source
            _longest.update(stages=len(stages), options=options)
    return dataset


def _describe(dataset: Any, stages: list[tuple[str, Any]]) -> dict[str, Any]:
    options = internals.options_of(dataset)
    calls = filter(None, (_size(size) for kind, size in stages if kind == "map"))
    last_kind, last_size = next(stage for stage in stages if stage[0] != "options")
    return {
        "threads": options.threading.private_threadpool_size,
        "deterministic": options.deterministic,
        "autotune": options.autotune.enabled,
        "parallel_maps": min(calls, key=lambda size: (size == "auto", size), default=None),
        "prefetch": _size(last_size) if last_kind == "prefetch" else None,
        "cache": _cache_state([file for kind, file in stages if kind == "cache"]),
    }


def _cache_state(files: list[Any]) -> bool | str:
    """Whether there is a cache, or `filled` if each is a file that an earlier run has finished."""
    names = map(tf.get_static_value, files)
    are_filled = all(name and tf.io.gfile.exists(name + b".index") for name in names)
    return bool(files) and ("filled" if are_filled else True)


def _size(tensor: Any) -> int | str | None:
    """A stage's size as a number or `auto`, or `None` if a graph computes it."""
    size = tf.get_static_value(tensor)
    return None if size is None else "auto" if size == tf.data.AUTOTUNE else int(size)
