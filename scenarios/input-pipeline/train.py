"""Trains a small image classifier with `model.fit`, on JPEG images in a TFRecord file."""

import argparse
import tempfile
import time

import keras
import tensorflow as tf

import numabench

SIZE, CLASSES, IMAGES = 32, 10, 512
FEATURES = {
    "jpeg": tf.io.FixedLenFeature([], tf.string),
    "label": tf.io.FixedLenFeature([], tf.int64),
}


def write_random_images(path):
    with tf.io.TFRecordWriter(path) as file:
        for number in range(IMAGES):
            pixels = tf.cast(tf.random.uniform((SIZE, SIZE, 3), maxval=256), tf.uint8)
            example = tf.train.Example()
            example.features.feature["jpeg"].bytes_list.value.append(
                tf.io.encode_jpeg(pixels).numpy()
            )
            example.features.feature["label"].int64_list.value.append(number % CLASSES)
            file.write(example.SerializeToString())


def read_images(path, batch_size, latency_ms):
    def prepare(record):
        if latency_ms:
            tf.numpy_function(lambda: time.sleep(latency_ms / 1000), [], [])
        example = tf.io.parse_single_example(record, FEATURES)
        image = tf.ensure_shape(tf.io.decode_jpeg(example["jpeg"], 3), (SIZE, SIZE, 3))
        return tf.image.random_flip_left_right(image / 255), example["label"]

    return tf.data.TFRecordDataset(path).repeat().shuffle(IMAGES).map(prepare).batch(batch_size)


def build_model():
    layers = [keras.Input((SIZE, SIZE, 3))]
    for filters in (16, 32, 64):
        layers += [keras.layers.Conv2D(filters, 3, activation="relu"), keras.layers.MaxPooling2D()]
    layers += [keras.layers.Flatten(), keras.layers.Dense(CLASSES, activation="softmax")]
    model = keras.Sequential(layers)
    model.compile("adam", "sparse_categorical_crossentropy")
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=32)
    parser.add_argument("--latency-ms", type=float, default=0, help="a delay for each image")
    options = parser.parse_args()
    # The file has no name, so nothing is left behind when a trial is ended.
    with tempfile.TemporaryFile() as file:
        path = f"/proc/self/fd/{file.fileno()}"
        write_random_images(path)
        build_model().fit(
            read_images(path, options.batch_size, options.latency_ms),
            epochs=20,
            steps_per_epoch=500,
            verbose=0,
            callbacks=[numabench.keras_callback()],  # the only line that numabench needs
        )


if __name__ == "__main__":
    main()
