"""A `fit` script whose input waits for storage, or takes the CPU, or is cached by hand.

python fed_script.py waits|competes live|cached SIZE
"""

import sys
import time

import keras
import tensorflow as tf

import numabench

BATCH = 32
kind, source, size = sys.argv[1], sys.argv[2], int(sys.argv[3])
photo = tf.io.encode_jpeg(tf.cast(tf.random.uniform((8 * size, 8 * size, 3), maxval=256), tf.uint8))


def decoded(jpeg):
    image = tf.ensure_shape(tf.io.decode_jpeg(jpeg, 3), (None, None, 3))
    return tf.image.resize(image, (size, size)) / 255, 0


def read_slowly(_):
    tf.numpy_function(lambda: time.sleep(0.002), [], [])
    return tf.ones((size, size, 3)), 0


dataset = tf.data.Dataset.from_tensors(photo).repeat()
dataset = dataset.map(read_slowly) if kind == "waits" else dataset.map(decoded, tf.data.AUTOTUNE)
dataset = dataset.batch(BATCH).prefetch(2)
if source == "cached":
    dataset = dataset.take(8).cache().repeat()
convolutions = [keras.layers.Conv2D(64, 3, strides, activation="relu") for strides in (1, 2, 2)]
head = [keras.layers.Flatten(), keras.layers.Dense(10, activation="softmax")]
model = keras.Sequential([keras.Input((size, size, 3)), *convolutions, *head])
model.compile("sgd", "sparse_categorical_crossentropy")
steps = 16 if source == "cached" else 10**6  # The epoch that fills a cache is left out.
callbacks = [numabench.keras_callback()]
model.fit(dataset, epochs=10**6, steps_per_epoch=steps, verbose=0, callbacks=callbacks)
