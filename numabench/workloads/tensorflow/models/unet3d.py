"""A 3D U-Net, which labels each voxel of a volume. Its activations dwarf its weights."""

from __future__ import annotations

from typing import Any

import keras
from keras import layers

from numabench.errors import NumabenchError


def unet3d(size: int, channels: int, width: int, depth: int, classes: int) -> Any:
    """A 3D U-Net, each of whose `depth` stages halves the volume and doubles the filters."""
    if size % 2**depth:
        raise NumabenchError(
            f"args: unet3d halves its volume {depth} times, which a size of {size} does not "
            "allow; make 'size' a multiple of 2 to the power of 'depth'"
        )
    x = volumes = keras.Input((size, size, size, channels), name="volumes")
    skips = []
    for stage in range(depth):
        skips.append(_block(x, width * 2**stage, width * 2 ** (stage + 1)))
        x = layers.MaxPooling3D()(skips[-1])
    x = _block(x, width * 2**depth, width * 2 ** (depth + 1))
    for skip in reversed(skips):
        x = layers.Conv3DTranspose(x.shape[-1], 2, strides=2)(x)
        x = _block(layers.Concatenate()([x, skip]), skip.shape[-1], skip.shape[-1])
    return keras.Model(volumes, layers.Conv3D(classes, 1, activation="softmax")(x))


def _block(x: Any, *widths: int) -> Any:
    for filters in widths:
        x = layers.Conv3D(filters, 3, padding="same", use_bias=False)(x)
        x = layers.ReLU()(layers.BatchNormalization()(x))
    return x
