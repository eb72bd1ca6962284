"""Giving a model with random weights an output that depends on its input."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from numabench.workloads.spec import SEED

_USUAL_SIZE = 224
_PIXEL_SCALE = 0.01


def keep_signal(model: Any) -> None:
    """Set each batch normalisation's variance from what one image brings to it.

    Keras starts a depthwise convolution so small that it divides the signal by the root of its
    channels, and after a few of them nothing is left. Other models are spared the extra step.
    """
    depthwise = (keras.layers.DepthwiseConv2D, keras.layers.SeparableConv2D)
    norms = [layer for layer in model.layers if isinstance(layer, keras.layers.BatchNormalization)]
    if not norms or not any(isinstance(layer, depthwise) for layer in model.layers):
        return
    for layer in model.layers:
        if isinstance(layer, keras.layers.Rescaling) and np.max(layer.scale) < _PIXEL_SCALE:
            layer.scale *= 255  # It expects pixels up to 255, and made-up ones end at 1.
    shape = [1, *(size or _USUAL_SIZE for size in model.input_shape[1:])]
    image = np.random.default_rng(SEED).random(shape, np.float32)
    for layer in norms:
        layer.call = partial(_calibrating_call, layer, layer.call)
    with tf.device("CPU:0"):  # A GPU rounds otherwise.
        model(image, training=False)
    for layer in norms:
        del layer.call


def _calibrating_call(layer: Any, call: Any, inputs: Any, **options: Any) -> Any:
    """Set a layer's variance and call it. Setting its mean too would magnify rounding."""
    if mean_square := float(np.mean(np.square(inputs), dtype=float)):
        # As a power of two, it is the same however a variant's threads have rounded.
        variance = 2.0 ** round(math.log2(mean_square))
        layer.moving_variance.assign(np.full(layer.moving_variance.shape, variance, np.float32))
    return call(inputs, **options)
