"""Where a model's step runs, alone or under a strategy, and where its inputs lie."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import nullcontext
from itertools import cycle
from typing import Any

import tensorflow as tf

from numabench.workloads.spec import Spec

HOST = "CPU:0"


class Devices:
    def __init__(self, spec: Spec, strategy: Any) -> None:
        self._names = [f"{spec.device[:3].upper()}:{number}" for number in range(spec.replicas)]
        self._strategy = strategy
        self._copying = spec.copy_inputs and spec.device != "cpu"

    def scope(self) -> Any:
        """The scope in which new variables are mirrored on every device."""
        return self._strategy.scope() if self._strategy else nullcontext()

    def replicate(self, python: Any, *, summed: bool) -> Any:
        """A step that takes each replica's arguments, and gives their results or their sum."""
        strategy = self._strategy
        if strategy is None:
            return python

        def replicated(*shares: Any) -> Any:
            arguments = strategy.experimental_distribute_values_from_function(
                lambda replica: shares[replica.replica_id_in_sync_group % len(shares)]
            )
            result = strategy.run(python, arguments)
            if summed:
                return strategy.reduce("SUM", result, axis=None)
            # All are returned, or Grappler would prune the other replicas away.
            return strategy.experimental_local_results(result)

        return replicated

    def shares(self, arguments: tuple[Any, ...]) -> tuple[Any, ...]:
        """The arguments as the step takes them: every replica gets the same."""
        return (arguments,) * len(self._names) if self._strategy else arguments

    def feed(self, batches: list[tuple[Any, ...]]) -> Callable[[], tuple[Any, ...]]:
        """A function that gives each step its arguments: the batches in turn, over and over."""
        if not self._copying:
            return cycle(self._place(batches)).__next__
        on_host = cycle(_copy_to(HOST, batches))
        # A tensor remembers its copies on other devices, so each step starts from a new one that
        # shares the host's buffer.
        return lambda: self._place(_copy_to(HOST, [next(on_host)]))[0]

    def _place(self, batches: list[tuple[Any, ...]]) -> list[tuple[Any, ...]]:
        if self._names == [HOST] and not self._strategy:
            return batches
        copies = [_copy_to(name, batches) for name in self._names]
        return list(zip(*copies)) if self._strategy else list(copies[0])

    def each(self, result: Any) -> list[Any]:
        """Each replica's part of what an inference step returns."""
        return list(result) if self._strategy else [result]


def _copy_to(device: str, tensors: Any) -> Any:
    """Copy tensors to a device. One that several batches share is copied once."""
    distinct = {id(tensor): tensor for tensor in tf.nest.flatten(tensors)}
    with tf.device(device):
        copies = {key: tf.identity(tensor) for key, tensor in distinct.items()}
    return tf.nest.map_structure(lambda tensor: copies[id(tensor)], tensors)
