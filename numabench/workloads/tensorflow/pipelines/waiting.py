"""Timing how long a workload waits for tf.data, whether Python or a graph fetches the batch."""

from __future__ import annotations

import functools
import threading
from collections import Counter
from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

import tensorflow as tf

from numabench.workloads.tensorflow import internals

_HOST = "CPU:0"
_waited_ns: Counter[int] = Counter()
"""The wait so far in each thread, since a stage may itself read from another dataset."""
_graph_totals: list[Any] = []
"""The handle of a variable that sums the waits inside graphs, once one of them fetches."""


def watch() -> None:
    iterator, methods = internals.iterator_fetches()
    for name in methods:
        setattr(iterator, name, _timed(getattr(iterator, name)))


def take_waited_ns() -> int:
    """How long this thread, and the graphs that it called, have waited since the last call."""
    waited_ns = _waited_ns.pop(threading.get_ident(), 0)
    for total in _graph_totals:
        waited_ns += round(1e9 * float(tf.raw_ops.ReadVariableOp(resource=total, dtype=tf.float64)))
        _reset(total)
    return waited_ns


def _timed(fetch: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @functools.wraps(fetch)  # AutoGraph then leaves it alone, as it does TensorFlow's own code.
    def timed_fetch(iterator: Any) -> Any:
        if not tf.executing_eagerly():
            can_time = tf.inside_function() and internals.graphs_may_read_the_clock()
            return _timed_in_graph(fetch, iterator) if can_time else fetch(iterator)
        began_ns = perf_counter_ns()
        try:
            return fetch(iterator)
        finally:
            _waited_ns[threading.get_ident()] += perf_counter_ns() - began_ns

    return timed_fetch


def _timed_in_graph(fetch: Callable[[Any], Any], iterator: Any) -> Any:
    with tf.device(_HOST):
        began_s = tf.timestamp()
    with tf.control_dependencies([began_s]):
        batch = fetch(iterator)
    with tf.device(_HOST), tf.control_dependencies(tf.nest.flatten(batch, expand_composites=True)):
        tf.raw_ops.AssignAddVariableOp(resource=_graph_total(), value=tf.timestamp() - began_s)
    return batch


def _graph_total() -> Any:
    """The variable that sums waits. It is a bare handle, so it is never mirrored or saved."""
    if not _graph_totals:
        with tf.init_scope(), tf.device(_HOST):
            total = tf.raw_ops.VarHandleOp(dtype=tf.float64, shape=(), shared_name="input_wait")
            _reset(total)
        _graph_totals.append(total)
    return _graph_totals[0]


def _reset(total: Any) -> None:
    tf.raw_ops.AssignVariableOp(resource=total, value=tf.constant(0, tf.float64))
