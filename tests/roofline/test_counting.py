"""The work of a step, against counts made on paper."""

import numpy as np
import pytest

from numabench.workloads.work import UncountedError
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
    assert counted(lambda x: model(x), batch) == (*expected, ["float32"])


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
