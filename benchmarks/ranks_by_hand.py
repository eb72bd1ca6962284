"""One rank of a job that is written by hand. It runs as many steps as each line of input says."""

import sys
import time

import keras
import tensorflow as tf

BATCH = 16

strategy = tf.distribute.MultiWorkerMirroredStrategy()
with strategy.scope():
    model = keras.saving.load_model(sys.argv[1], compile=False)
    optimizer = keras.optimizers.SGD(1e-3, momentum=0.9)
images = tf.random.uniform((BATCH, *model.input_shape[1:]))
labels = tf.random.uniform((BATCH,), maxval=10, dtype=tf.int64)


def local_step(images, labels):
    with tf.GradientTape() as tape:
        losses = keras.losses.sparse_categorical_crossentropy(labels, model(images, training=True))
        loss = tf.nn.compute_average_loss(losses)
    variables = model.trainable_variables
    optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
    return loss


@tf.function
def step(images, labels):
    return strategy.reduce("SUM", strategy.run(local_step, (images, labels)), axis=None)


for line in sys.stdin:
    step(images, labels)  # The first step after a pause has cold caches.
    began = time.perf_counter()
    for _ in range(int(line)):
        step(images, labels)
    print((time.perf_counter() - began) / int(line), flush=True)
