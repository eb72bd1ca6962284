"""Swapping: what the rewrite costs, its predicted gain, and how good that prediction is."""

import os
import time
from statistics import median

# Without the first, the CPU's allocator keeps no figures.
os.environ.update(TF_CPU_ALLOCATOR_USE_BFC="true", CUDA_VISIBLE_DEVICES="")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")

import keras
import tensorflow as tf

import numabench
from benchmarks.harness import chosen_parts, parser_for
from numabench.graph.proto import to_graph_def
from numabench.graph.swap.options import Options
from numabench.graph.swap.rewrite import swap_nodes
from numabench.graph.swap.step import IN, OUT
from numabench.graph.swap.thrift import swap_step
from numabench.workloads.tensorflow.models import builtin
from numabench.workloads.tensorflow.models.unet3d import unet3d
from numabench.workloads.tensorflow.swapping import describe, splice
from tests.support.swapped_training import training

PAPER = {"resnet50": 4.7, "unet3d": 2}
MODELS = {
    "resnet50": lambda: keras.applications.ResNet50(weights=None),
    "unet3d": lambda: unet3d(size=64, channels=1, width=32, depth=3, classes=3),
}


TINY_MODELS = {"convnet": lambda: builtin.convnet(16, 8, 1, 10)}


def rewrite(tiny):
    name, build = next(iter((TINY_MODELS if tiny else MODELS).items()))
    step, example, _ = training(build(), 32)
    traced = tf.function(lambda: step(*example)).get_concrete_function()
    times = []

    def timed():
        began = time.perf_counter()
        graph_def = to_graph_def(swap_step(describe(traced), Options()).graph)
        rewritten = time.perf_counter()
        splice(traced, graph_def)
        times.append((rewritten - began, time.perf_counter() - began))

    for _ in range(1 if tiny else 5):
        tf.function(timed, autograph=False).get_concrete_function()
    alone, imported = map(median, zip(*times, strict=True))
    nodes = len(traced.graph.get_operations())
    yield f"{name}, {nodes} nodes: {alone:.2f} s, {imported:.2f} s with the import (target: 5 s)"


def gain(tiny):
    for name, build in (TINY_MODELS if tiny else MODELS).items():
        in_paper = f" (paper: {PAPER[name]}×)" if name in PAPER else ""
        step, example, _ = training(build(), 8)
        for options in ({}, {"trigger": "chain"}, {"lower": 4}, {"distance": 32}):
            found = numabench.predict_swapping(step, *example, **options)
            plain, swapped = found.unswapped_max_batch, found.swapped_max_batch
            yield (
                f"{name} {options}: predicted batch {plain} -> {swapped} on 16 GiB, "
                f"{swapped / plain:.1f}×{in_paper}; for each item, "
                f"{found.moved_mib / 8:.0f} MiB moved and {found.host_peak_mib / 8:.0f} on the host"
            )


def accuracy(tiny):
    cases = [
        ("convnet", lambda: builtin.convnet(32, 32, 3, 10), 512),
        ("transformer", lambda: builtin.transformer(128, 128, 2, 4, 8000), 64),
        ("resnet50", MODELS["resnet50"], 16),
        ("unet3d, size 32, width 8", lambda: unet3d(32, 1, 8, 3, 3), 8),
    ]
    for name, build, batch in [("convnet", TINY_MODELS["convnet"], 512)] if tiny else cases:
        keras.backend.clear_session()  # Frees the last model.
        before = tf.config.experimental.get_memory_info("CPU:0")["current"]
        step, example, _ = training(build(), batch)
        found = numabench.predict_swapping(step, *example)
        for what, function, predicted in (
            ("unswapped", tf.function(step), found.unswapped_peak_mib),
            ("swapped", _hollow(step), found.swapped_peak_mib),
        ):
            function(*example)
            tf.config.experimental.reset_memory_stats("CPU:0")
            function(*example)
            measured = (tf.config.experimental.get_memory_info("CPU:0")["peak"] - before) / 2**20
            yield (
                f"{name}, batch {batch}, {what}: predicted {predicted:.0f} MiB, "
                f"measured {measured:.0f} MiB, error {predicted / measured - 1:+.0%}"
            )
        del step, example, function, _


def _hollow(step):
    """The swapped step, with a host that holds nothing: a swap-out keeps one element of its tensor
    and a swap-in fills a new tensor with it. What remains is the memory that a card would hold."""

    def hollow(*example):
        traced = tf.function(lambda: step(*example)).get_concrete_function()
        graph = swap_step(describe(traced), Options()).graph
        graph_def = to_graph_def(graph)
        nodes = {node.name: node for node in graph_def.node}

        def turn(name, op, position, constant):
            added = graph_def.node.add(name=f"{name}/constant", op="Const")
            added.attr["value"].tensor.CopyFrom(tf.make_tensor_proto(constant, tf.int32))
            added.attr["dtype"].type = tf.int32.as_datatype_enum
            nodes[name].op = op
            nodes[name].input.insert(position, added.name)

        shapes = {}
        for node in swap_nodes(graph, OUT):
            shapes[node.name] = traced.graph.get_tensor_by_name(node.inputs[0]).shape.as_list()
            turn(node.name, "Max", 1, list(range(len(shapes[node.name]))))
        for node in swap_nodes(graph, IN):
            turn(node.name, "Fill", 0, shapes[node.inputs[0]])
        return splice(traced, graph_def)

    return tf.function(hollow, autograph=False)


if __name__ == "__main__":
    # TensorFlow launches a GPU's ops from one thread.
    tf.config.threading.set_inter_op_parallelism_threads(1)
    options, parts = chosen_parts(parser_for(__doc__), [rewrite, gain, accuracy])
    for part in parts:
        for line in part(options.tiny):
            print(line, flush=True)
