"""Small models in the forms that people export, each written into a folder by its own function."""

import json

import h5py
import keras
import numpy as np
import tensorflow as tf

v1 = tf.compat.v1
ROWS = 1000
WORDS = [b"ant", b"bee", b"cat"]


def save(folder, function, *specs, **tracked):
    module = tf.Module()
    for name, value in tracked.items():
        setattr(module, name, value)
    tf.saved_model.save(module, str(folder), tf.function(function, input_signature=specs))


def save_v1(folder, build, tag_sets=(("serve",),), as_text=False):
    with tf.Graph().as_default(), v1.Session() as session:
        inputs, outputs = build()
        session.run(v1.global_variables_initializer())
        builder = v1.saved_model.Builder(str(folder))
        for number, tags in enumerate(tag_sets):
            scaled = {name: (number + 1) * y if number else y for name, y in outputs.items()}
            signatures = {"serving_default": v1.saved_model.predict_signature_def(inputs, scaled)}
            if number:
                builder.add_meta_graph(tags, signatures)
            else:
                builder.add_meta_graph_and_variables(session, tags, signatures)
        builder.save(as_text)


def table(rows=ROWS):
    return tf.Variable(np.arange(rows, dtype="float32"))


def example(**features):
    record = tf.train.Example()
    for name, values in features.items():
        kind = {bytes: "bytes_list", int: "int64_list", float: "float_list"}[type(values[0])]
        getattr(record.features.feature[name], kind).value.extend(values)
    return record.SerializeToString()


def field(number, *contents):
    """A protocol buffer's field that holds these bytes."""
    content = b"".join(contents)
    size, encoded = len(content), [number << 3 | 2]
    while size > 127:
        size, low = divmod(size, 128)
        encoded.append(low | 128)
    return bytes([*encoded, size]) + content


def write_records(path, records):
    path.parent.mkdir(exist_ok=True)
    with tf.io.TFRecordWriter(str(path), "GZIP" if path.suffix == ".gz" else None) as writer:
        for record in records:
            writer.write(record)


def echo(folder):
    save(folder, lambda x: {"y": x + 0}, tf.TensorSpec([None, None], tf.float32, "x"))


def warmed_up(folder):
    def predict(rows, signature=b""):
        tensor = tf.make_tensor_proto(rows, tf.float32).SerializeToString()
        request = field(1, field(3, signature)), field(2, field(1, b"x"), field(2, tensor))
        return field(6, field(1, *request))

    echo(folder)
    logs = [predict([[1, 2], [3, 4]]), predict([[5, 6, 7]]), predict([[9, 9]], b"other")]
    write_records(folder / "assets.extra/tf_serving_warmup_requests", logs)


def _parse(records, weights):
    parsed = tf.io.parse_example(
        records,
        {
            "price": tf.io.FixedLenFeature([2], tf.float32),
            "shop": tf.io.FixedLenFeature([], tf.int64, 0),
            "tags": tf.io.VarLenFeature(tf.string),
            "seen": tf.io.RaggedFeature(tf.int64),
            "path": tf.io.FixedLenSequenceFeature([3], tf.float32, allow_missing=True),
        },
    )
    seen = tf.reduce_sum(tf.gather(weights, parsed["seen"]), axis=1)
    return {"price": parsed["price"], "shop": tf.gather(weights, parsed["shop"]), "seen": seen}


def parses_examples(folder):
    weights = table()
    save(folder, lambda x: _parse(x, weights), tf.TensorSpec([None], tf.string, "x"), w=weights)


def classifies_examples(folder):
    """As an Estimator exported it: of unknown rank, and with a classification to warm up on."""

    def build():
        records = v1.placeholder(tf.string, None)
        price = tf.io.parse_example(records, {"price": tf.io.FixedLenFeature([2], tf.float32)})
        return {"inputs": records}, {"price": price["price"]}

    save_v1(folder, build)
    logged = field(2, field(1, field(2, field(1, field(1, example(price=[7.0, 0.0]))))))
    write_records(folder / "assets.extra/tf_serving_warmup_requests", [logged])


def parses_sequences(folder):
    def parse(x):
        steps = {"steps": tf.io.FixedLenSequenceFeature([], tf.int64)}
        return {"y": tf.io.parse_sequence_example(x, sequence_features=steps)[1]["steps"]}

    save(folder, parse, tf.TensorSpec([None], tf.string, "x"))


def decodes_images(folder):
    def mean(images):
        decode = lambda image: tf.reduce_mean(tf.cast(tf.io.decode_jpeg(image), tf.float32))  # noqa: E731
        return {"y": tf.map_fn(decode, images, fn_output_signature=tf.float32)}

    save(folder, mean, tf.TensorSpec([None], tf.string, "images"))


def looks_up_words(folder):
    vocabulary = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(WORDS, [1, 2, 3]), 0)
    weights = table(4)
    function = lambda word: {"y": tf.gather(weights, vocabulary.lookup(word))}  # noqa: E731
    save(folder, function, tf.TensorSpec([None], tf.string, "word"), v=vocabulary, w=weights)


def table_for_each_column(folder):
    small, large = table(5), table()

    def look_up(ids):
        return {"small": tf.gather(small, ids[:, 0]), "large": tf.gather(large, ids[:, 1] + 10)}

    save(folder, look_up, tf.TensorSpec([None, 2], tf.int64, "ids"), small=small, large=large)


def ragged(folder):
    weights = table()

    def look_up(ids, scale):
        return {"y": scale * tf.reduce_max(tf.gather(weights, ids), 1), "n": ids.row_lengths()}

    specs = tf.RaggedTensorSpec([None, None], tf.int64), tf.TensorSpec([], tf.float32, "scale")
    save(folder, look_up, *specs, w=weights)


def _row_sums(x):
    return {"y": tf.sparse.reduce_sum(x, axis=1)}


def sparse(folder):
    """The module keeps the function, whose traced types then give the width."""
    function = tf.function(_row_sums, input_signature=[tf.SparseTensorSpec([None, 50])])
    save(folder, _row_sums, *function.input_signature, kept=function)


def bare_sparse(folder):
    save(folder, _row_sums, tf.SparseTensorSpec([None, None]))


def sparse_v1(folder):
    def build():
        x = v1.sparse_placeholder(tf.float32, [None, 50])
        return {"x": x}, _row_sums(x)

    save_v1(folder, build)


def _ones_v1():
    x = v1.placeholder(tf.float32, [None, 2])
    return {"x": x}, {"y": 0 * x + v1.get_variable("one", initializer=1.0)}


def tagged(folder):
    save_v1(folder, _ones_v1, [("train",), ("serve",), ("serve", "gpu")])


def in_text_format(folder):
    save_v1(folder, _ones_v1, as_text=True)


def open_rank(folder):
    def build():
        scale = v1.placeholder(tf.float32, None)
        return {"scale": scale}, {"rank": tf.rank(scale)}

    save_v1(folder, build)


def counts_calls(folder):
    """A reference variable that the step assigns to, which only a session can run."""

    def build():
        ids = v1.placeholder(tf.int32, [None])
        calls = v1.get_variable("calls", initializer=0.0, use_resource=False)
        weights = v1.get_variable("w", initializer=tf.range(float(ROWS)), use_resource=False)
        return {"ids": ids}, {"calls": v1.assign_add(calls, 1.0), "y": tf.gather(weights, ids)}

    save_v1(folder, build)


def versioned(folder):
    for version in (2, 11):
        constant = lambda x, version=version: {"y": 0 * x + version}  # noqa: E731
        save(folder / str(version), constant, tf.TensorSpec([None], tf.float32, "x"))
    (folder / "12").mkdir()  # A version that is still being written.


def checkpoint(folder):
    tf.train.Checkpoint(weights=table()).save(str(folder / "step"))


def stateful_keras(path):
    x = keras.Input(batch_shape=(2, 4, 1))
    keras.Model(x, keras.layers.GRU(2, stateful=True)(x)).save(path)


def only_weights_h5(path):
    keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)]).save_weights(path)


def from_keras_2_h5(path):
    """Keras 3 refuses both the `groups` of this layer and the `lr` of this optimizer."""
    import tf_keras

    model = tf_keras.Sequential([tf_keras.layers.DepthwiseConv2D(2, input_shape=(4, 4, 1))])
    model.compile(tf_keras.optimizers.legacy.SGD(0.1), "mse")
    model.save(path)
    with h5py.File(path, "r+") as file:
        config = json.loads(file.attrs["training_config"])
        options = config["optimizer_config"]["config"]
        options["lr"] = options.pop("learning_rate")
        file.attrs["training_config"] = json.dumps(config)


def op_layer_h5(path):
    """Keras 2 made a layer of each bare TensorFlow op, and Keras 3 has no such layer."""
    import tf_keras

    x = tf_keras.Input((2,))
    tf_keras.Model(x, tf.math.exp(0 * x)).save(path)


def open_length_keras(path):
    x = keras.Input((None, 2), name="layer")
    keras.Model({"frames": x}, keras.layers.Dense(1)(x)).save(path)


_FILES = {
    "op_layer.h5": op_layer_h5,
    "open_length.keras": open_length_keras,
    "stateful.keras": stateful_keras,
    "only.weights.h5": only_weights_h5,
    "from_keras_2.h5": from_keras_2_h5,
}


def export(name, folder):
    path = folder / name
    if not path.exists():
        (_FILES.get(name) or globals()[name])(path)
    return path
