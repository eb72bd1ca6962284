"""Models whose arithmetic and weights can be counted on paper, with those counts."""

import keras
from keras import layers


def dense(width):
    model = keras.Sequential([keras.Input((width,)), layers.Dense(2 * width), layers.Dense(10)])
    weights = width * 2 * width + 2 * width * 10
    return model, weights, weights


def convolutional(width):
    model = keras.Sequential(
        [
            keras.Input((16, 16, 3)),
            layers.Conv2D(width, 3, strides=2, padding="same"),  # gives 8 by 8
            layers.DepthwiseConv2D(3),  # gives 6 by 6
            layers.Conv2DTranspose(width, 2, strides=2),
        ]
    )
    kernels = [3 * 3 * 3 * width, 3 * 3 * width, 2 * 2 * width * width]
    strided = 23 * 23 * 3 * width  # Of the 8 × 3 taps along each axis, the last meets the padding.
    return model, strided + 6 * 6 * (kernels[1] + kernels[2]), sum(kernels)


def attention(width, length=24):
    tokens = keras.Input((length,), dtype="int32")
    x = layers.Embedding(5000, width)(tokens)  # A step reads only a few of its rows.
    model = keras.Model(tokens, layers.MultiHeadAttention(4, width // 4)(x, x))
    projections = 4 * width * width
    return model, length * projections + 2 * length * length * width, projections


def recurrent(width, length=20):
    model = keras.Sequential(
        [keras.Input((length, 8)), layers.LSTM(width, return_sequences=True), layers.GRU(width)]
    )
    weights = 4 * width * (8 + width) + 3 * width * (width + width)
    return model, length * weights, weights


MODELS = {make.__name__: make for make in (dense, convolutional, attention, recurrent)}
"""Each returns a model, its multiply-adds for one item, and the weights that those use."""


def build(kind, width):
    return MODELS[kind](width)[0]
