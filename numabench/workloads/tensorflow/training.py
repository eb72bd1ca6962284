"""A training step: forward pass, loss, gradients and the optimizer's update."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from numabench.errors import NumabenchError
from numabench.workloads.spec import SEED, Spec
from numabench.workloads.tensorflow.models.network import Network


def train_step(network: Network, spec: Spec, wrap_optimizer: Any) -> tuple[Any, Any, str]:
    """The step, its optimizer, and a note on that and the loss."""
    owner = network.owner
    own_loss, own_optimizer = getattr(owner, "loss", None), getattr(owner, "optimizer", None)
    optimizer = keras.optimizers.SGD(1e-3)
    if own_optimizer:  # A new one like it: that of an .h5 file does not know the loaded weights.
        optimizer = type(own_optimizer).from_config(own_optimizer.get_config())
    name = type(optimizer).__name__
    if wrap_optimizer:
        optimizer = wrap_optimizer(optimizer)

    def train(inputs: dict[str, Any], targets: Any) -> Any:
        with tf.GradientTape() as tape:
            predicted = network.call(inputs, True)
            if own_loss:
                loss = owner.compute_loss(None, targets, predicted)
            else:
                # Replicas and ranks sum their gradients. Keras scales its own losses for that.
                loss = _squared_error(targets, predicted) / (spec.replicas * spec.ranks)
            scaled = optimizer.scale_loss(loss) if wrap_optimizer else loss
        variables = list(owner.trainable_variables)
        updates = [
            (g, v) for g, v in zip(tape.gradient(scaled, variables), variables) if g is not None
        ]
        optimizer.apply_gradients(updates)
        return loss

    if not owner.trainable_variables:
        raise NumabenchError(f"{spec.model}: it has no weights to train; use 'mode: inference'")
    losses = [name for name in _loss_names(own_loss) if name != "NoneType"]
    loss_words = (
        f"the model's own loss ({', '.join(dict.fromkeys(losses))})"
        if own_loss
        else "mean squared error (the model has no loss)"
    )
    optimizer_words = (
        f"its own optimizer ({name})" if own_optimizer else "SGD (it has no optimizer)"
    )
    note = f"trained on random targets with {loss_words} and {optimizer_words}"
    return train, optimizer, note


def random_targets(owner: Any, outputs: Any, rank: int) -> Any:
    """A rank's random targets, which follow those of earlier ranks as in a joined batch."""
    losses = _loss_of_each_output(owner, outputs, getattr(owner, "loss", None))
    random = np.random.default_rng(SEED)
    for _ in range(rank + 1):
        targets = [_target(random, *pair) for pair in zip(tf.nest.flatten(outputs), losses)]
    return tf.nest.pack_sequence_as(outputs, targets)


def _loss_names(loss: Any) -> list[str]:
    return [
        one if isinstance(one, str) else getattr(one, "__name__", type(one).__name__)
        for one in tf.nest.flatten(loss)
    ]


def _loss_of_each_output(owner: Any, outputs: Any, loss: Any) -> list[str]:
    count = len(tf.nest.flatten(outputs))
    if isinstance(loss, dict) and not isinstance(outputs, dict):
        loss = [loss.get(name) for name in owner.output_names]
    names = _loss_names(loss)
    return names if len(names) == count else names[:1] * count


def _target(random: Any, output: Any, loss: str) -> Any:
    shape = [size or 1 for size in output.shape]  # A size known only at run time is broadcast.
    if "categorical" not in loss.lower():
        return tf.constant(random.integers(0, 2, shape), tf.float32)
    labels = random.integers(0, shape[-1], shape[:-1])
    return tf.constant(labels) if "sparse" in loss.lower() else tf.one_hot(labels, shape[-1])


def _squared_error(targets: Any, predicted: Any) -> Any:
    pairs = zip(tf.nest.flatten(targets), tf.nest.flatten(predicted))
    return sum(tf.reduce_mean(tf.square(tf.cast(p, tf.float32) - t)) for t, p in pairs)
