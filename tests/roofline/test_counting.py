"""The work of a step, against counts made on paper."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from numabench.workloads.work import UncountedError, unpadded_share
from tests.support.workloads import load_workload

BATCH, WIDTH = 2, 32
KINDS = ["dense", "convolutional", "attention", "recurrent"]


def on_paper(kind):
    """A model, a batch for it, and the FLOP and bytes of a step."""
    from benchmarks.hand_counts import MODELS

    model, multiply_adds, weights = MODELS[kind](WIDTH)
    batch = np.ones((BATCH, *model.inputs[0].shape[1:]), model.inputs[0].dtype)
    return model, batch, (2 * BATCH * multiply_adds, 4 * weights + batch.nbytes)


def counted(step, *arrays, open_batch=False):
    import tensorflow as tf

    from numabench.workloads.tensorflow.graphs.counting import count_work

    tensors = [tf.constant(array) for array in arrays]
    types = [tf.TensorSpec([None, *one.shape[1:]], one.dtype) for one in tensors]
    function = tf.function(step).get_concrete_function(*(types if open_batch else tensors))
    return count_work(function, tensors)


@pytest.mark.parametrize("kind", KINDS)
def test_a_keras_model_is_counted_exactly(kind):
    model, batch, expected = on_paper(kind)
    assert counted(lambda x: model(x), batch)[:3] == (*expected, ["float32"])


@pytest.mark.parametrize("kind", KINDS[:3])
def test_a_saved_model_with_an_open_batch_is_counted_for_the_batch_that_it_gets(kind, tmp_path):
    import tensorflow as tf

    model, batch, expected = on_paper(kind)
    model.export(tmp_path, verbose=False)
    loaded = tf.saved_model.load(tmp_path)
    assert counted(lambda x: loaded.serve(x), batch, open_batch=True)[:2] == expected


@pytest.mark.parametrize("kind", KINDS)
def test_a_frozen_model_and_its_onnx_file_have_the_same_count(kind, tmp_path):
    import tensorflow as tf

    from numabench.workloads.runtimes import onnx_counting
    from numabench.workloads.runtimes.onnx_runtime import OnnxRuntime
    from numabench.workloads.tensorflow import internals
    from numabench.workloads.tensorflow.graphs.counting import count_work

    model, batch, expected = on_paper(kind)
    frozen = internals.freeze(tf.function(lambda x: model(x)).get_concrete_function(batch))
    assert count_work(frozen, [tf.constant(batch)])[:2] == expected
    OnnxRuntime().convert(frozen, ["x"], tmp_path / "model.onnx")
    work = onnx_counting.count_work(tmp_path / "model.onnx", {"x": batch}, "float32")
    assert work[:2] == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize(
    "settings",
    [{}, {"freeze": True}, {"shapes": "dynamic"}, {"xla": "jit"}, {"freeze": True, "xla": "jit"}],
    ids=str,
)
def test_the_count_is_the_same_however_the_step_is_compiled(settings):
    args = {"features": 8, "width": 16, "depth": 1}
    workload = load_workload("mlp", batch=BATCH, args=args, **settings)
    weights = 8 * 16 + 16 * 10
    assert workload.count_work()[:2] == (2 * BATCH * weights, 4 * (weights + BATCH * 8))


def test_training_adds_the_two_gradients_of_each_convolution_and_reads_no_weight_twice():
    import tensorflow as tf

    model, batch, (flop, read_bytes) = on_paper("convolutional")

    def train(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            loss = tf.reduce_sum(model(x) ** 2)
        return tape.gradient(loss, [x, *model.trainable_variables])

    assert counted(train, batch)[:2] == (3 * flop, read_bytes)


def test_what_a_runtime_may_skip_is_not_counted_and_a_shared_weight_counts_once():
    import tensorflow as tf

    weight, batch = tf.Variable(tf.ones((8, 8))), np.ones((1, 8), "float32")

    def step(x):
        tf.matmul(x, weight, transpose_b=True)  # Nothing reads this one.
        return x @ weight @ (weight @ weight)

    assert counted(step, batch)[:2] == (2 * 2 * 64, 4 * 64 + batch.nbytes)


def counted_in_both_formats(model, batch, folder):
    import tensorflow as tf

    from numabench.workloads.runtimes import onnx_counting
    from numabench.workloads.runtimes.onnx_runtime import OnnxRuntime
    from numabench.workloads.tensorflow import internals

    frozen = internals.freeze(tf.function(lambda x: model(x)).get_concrete_function(batch))
    OnnxRuntime().convert(frozen, ["x"], folder / "model.onnx")
    in_onnx = onnx_counting.count_work(folder / "model.onnx", {"x": batch}, "float32")
    return counted(lambda x: model(x), batch), in_onnx


def test_products_with_padding_and_a_repeated_trunk_are_not_counted(tmp_path):
    import keras

    image, trunk = keras.Input((2, 2, 4)), keras.layers.Conv2D(4, 5, padding="same")
    model = keras.Model(image, [keras.ops.tanh(trunk(image)), keras.ops.exp(trunk(image))])
    for work in counted_in_both_formats(model, np.ones((1, 2, 2, 4), "float32"), tmp_path):
        assert work.flop == 2 * 4 * 4 * 4 * 4  # Each of four pixels meets all four, not 25.


def test_the_rows_that_are_taken_from_a_table_are_counted_apart(tmp_path):
    import keras

    layers = [keras.layers.Embedding(900, 8), keras.layers.Dense(2)]
    model = keras.Sequential([keras.Input((50,), dtype="int32"), *layers])
    for work in counted_in_both_formats(model, np.ones((2, 50), "int32"), tmp_path):
        assert work.looked_up_bytes == pytest.approx(2 * 50 * 8 * 4, rel=0.01)


@given(st.integers(1, 40), st.integers(1, 7), st.integers(1, 3))
def test_the_share_without_padding_is_that_of_a_convolution_over_ones(size, width, stride):
    places = math.ceil(size / stride)
    padding = max(0, (places - 1) * stride + width - size)
    image = np.pad(np.ones(size), (padding // 2, padding - padding // 2))
    share = np.convolve(image, np.ones(width), "valid")[::stride].mean() / width
    found = unpadded_share([size], [width], [places])
    # Sizes alone leave the stride of a tiny image open.
    assert found == pytest.approx(share) if stride == 1 or size > 20 else share <= found + 1e-9


@pytest.mark.parametrize(
    ("code", "reason"),
    [
        ("tf.while_loop(lambda y: tf.reduce_sum(y) < 99, lambda y: [y @ w], [x])", "a loop whose"),
        ("tf.while_loop(lambda i, y: i < 9, lambda i, y: (i + 2, y @ w), (0, x))", "a loop whose"),
        ("tf.cond(x[0, 0] > 0, lambda: x @ w, lambda: x)", "a branch"),
        ("tf.boolean_mask(x, x[:, 0] > 0) @ w", "known only when it runs"),
        ("tf.signal.rfft(x @ w)", "the op RFFT"),
        ("tf.quantization.fake_quant_with_min_max_args(x) @ w", "the op FakeQuant"),
    ],
)
def test_work_that_cannot_be_known_is_declined(code, reason):
    import tensorflow as tf

    names = {"tf": tf, "w": tf.Variable(tf.ones((8, 8)))}
    step = tf.autograph.experimental.do_not_convert(eval(f"lambda x: {code}", names))
    with pytest.raises(UncountedError, match=reason):
        counted(step, np.ones((2, 8), "float32"))
