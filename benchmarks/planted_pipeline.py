"""A `fit` script on a TFRecord file, with a map that sleeps for each batch and computes nothing."""

import sys
import tempfile
import time

import keras
import tensorflow as tf

import numabench

BATCH, PIXELS = 32, (32, 32, 3)
delay_s, source = float(sys.argv[1]) / 1000, sys.argv[2]


def slow(images, labels):
    tf.numpy_function(lambda: time.sleep(delay_s), [], [])
    return images, labels


def parse(records):
    images = tf.reshape(tf.io.decode_raw(records, tf.float32), (BATCH, *PIXELS))
    return images, tf.zeros(BATCH, tf.int64)


with tempfile.TemporaryFile() as file:
    path = f"/proc/self/fd/{file.fileno()}"
    with tf.io.TFRecordWriter(path) as writer:
        for _ in range(8 * BATCH):
            writer.write(tf.random.uniform(PIXELS).numpy().tobytes())
    dataset = tf.data.TFRecordDataset(path).repeat().batch(BATCH).map(parse).map(slow)
    if source == "memory":
        dataset = dataset.take(1).cache().repeat()
    convolutions = [keras.layers.Conv2D(32, 3, strides, activation="relu") for strides in (1, 2, 2)]
    head = [keras.layers.Flatten(), keras.layers.Dense(10, activation="softmax")]
    model = keras.Sequential([keras.Input(PIXELS), *convolutions, *head])
    model.compile("sgd", "sparse_categorical_crossentropy")
    steps = 16 if source == "memory" else 10**6  # The epoch that fills a cache is left out.
    callbacks = [numabench.keras_callback()]
    model.fit(dataset, epochs=10**6, steps_per_epoch=steps, verbose=0, callbacks=callbacks)
