"""Batch axes, shared sizes, constants and quantised ranges. Each piece of advice is followed."""

from pathlib import Path

import numpy as np
import pytest

from numabench import NumabenchError
from numabench.scenario.reading import read_file, read_mapping
from numabench.workloads.inputs.batch_axis import batch_axes
from numabench.workloads.inputs.input_spec import InputSpec
from tests.support.own_files import advice_in, advised, load_file, plan_with, save_onnx, shapes_of
from tests.support.synthetic import plan_of
from tests.support.workloads import answer_of, load_workload

pytestmark = pytest.mark.usefixtures("bench")
RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.normal(size=shape).astype("float32")


def recurrent():
    inputs = {"x": ("f4", ["sequence", "batch", 8]), "h0": ("f4", [1, "batch", 8])}
    nodes = [("Add", "x h0", "sum"), ("ReduceMean", "sum", "h", {"axes": [0]})]
    return save_onnx("recurrent.onnx", inputs, nodes, ["h"])


def decoder():
    """Its mask must be exactly as long as its past and its new tokens together."""
    past = ("f4", ["batch_size", 1, "past_sequence_length", 4])
    inputs = {
        "input_ids": ("i8", ["batch_size", "sequence_length"]),
        "attention_mask": ("i8", ["batch_size", "past_sequence_length + 1"]),
        "past_key_values.0.key": past,
        "past_key_values.0.value": past,
    }
    nodes = [
        ("Gather", "table input_ids", "words"),
        ("Unsqueeze", "words one", "new"),
        ("Add", "past_key_values.0.key past_key_values.0.value", "old"),
        ("Concat", "old new", "present", {"axis": 2}),
        ("Cast", "attention_mask", "weights", {"to": 1}),
        ("Unsqueeze", "weights middle", "row"),
        ("MatMul", "row present", "y"),
    ]
    return save_onnx(
        "decoder.onnx", inputs, nodes, ["y"], table=floats(50, 4), one=[1], middle=[1, 2]
    )


def speech():
    """It makes `scales[1]` samples for each phoneme that `input_lengths` counts."""
    inputs = {
        "input": ("i8", ["batch", "phonemes"]),
        "input_lengths": ("i8", ["batch"]),
        "scales": ("f4", [3]),
    }
    nodes = [
        ("Gather", "table input", "sounds"),
        ("ReduceMax", "input_lengths", "most", {"keepdims": 0}),
        ("Cast", "most", "count", {"to": 1}),
        ("Gather", "scales second", "slowness"),
        ("Mul", "count slowness", "end"),
        ("Range", "start end step", "samples"),
    ]
    numbers = {"second": 1, "start": np.float32(0), "step": np.float32(1)}
    return save_onnx(
        "speech.onnx", inputs, nodes, ["samples", "sounds"], table=floats(9, 2), **numbers
    )


@pytest.mark.parametrize(
    ("shapes", "axes"),
    [
        ([["sequence", "batch", 8], [1, "batch", 16]], [1, 1]),
        ([["T", "N", 8]], [1]),
        ([[1, "N", 3]], [0]),
        ([["batch_size", "phonemes"], ["batch_size"], [3]], [0, 0, None]),
        ([["s0", "s1"], [2, "s0", 128], ["s1"], []], [0, 1, None, None]),
        ([["batch", 4], ["num_edges", 2], ["unk__7", 4]], [0, None, 0]),
        ([["sequence_length", 576]], [None]),
        ([["num_sequences", 576]], [0]),
        ([[1, "sequence_length"], [1, 256], [1]], [0, 0, 0]),
        ([[1, 4, 16], [4, 8], [3]], [None, 0, None]),
        ([[1, 224, 224, 3], [100, 4]], [0, None]),
    ],
)
def test_the_batch_axis_follows_the_files_names(shapes, axes):
    inputs = {
        str(number): InputSpec(
            tuple(None if isinstance(size, str) else size for size in shape),
            "float32",
            axis_names=tuple(size if isinstance(size, str) else None for size in shape),
        )
        for number, shape in enumerate(shapes)
    }
    assert list(batch_axes(inputs).values()) == axes


def test_four_sequences_stay_four_sequences():
    model = recurrent()
    for overrides in (advised(model, batch=4), ["base.inputs.x.shape=[128, 8]"]):
        workload = load_file(model, overrides, batch=4)[1]
        assert shapes_of(workload) == {"x": (128, 4, 8), "h0": (1, 4, 8)}


def test_a_recurrent_op_shows_the_batch_axis_where_no_name_does():
    nodes, weights = (
        [("RNN", "x W R", "y", {"hidden_size": 2})],
        {"W": floats(1, 2, 8), "R": floats(1, 2, 2)},
    )
    model = save_onnx("unnamed.onnx", {"x": ("f4", [None, None, 8])}, nodes, ["y"], **weights)
    assert shapes_of(load_file(model, advised(model), batch=4)[1]) == {"x": (128, 4, 8)}


def test_an_unnamed_state_is_asked_for_and_a_scalar_rate_too():
    inputs = {"audio": ("f4", [None, 64]), "state": ("f4", [2, None, 128]), "sr": ("i8", [])}
    model = save_onnx("voice.onnx", inputs)
    workload = load_file(model, advised(model, batch=3), batch=3)[1]
    assert shapes_of(workload) == {"audio": (3, 64), "state": (2, 3, 128), "sr": ()}
    assert workload.step()[2] == 16000


def test_an_axis_that_is_no_batch_can_be_said_to_be_none():
    model = save_onnx("three.onnx", {"scales": ("f4", [3])})
    assert shapes_of(load_file(model, advised(model))[1]) == {"scales": (3,)}
    with pytest.raises(NumabenchError, match="no input has a batch axis, so a step cannot take 3"):
        plan_with(model, advised(model), batch=3)


@pytest.mark.parametrize(
    ("stated", "new", "past"),
    [
        ([], 1, 127),
        (["input_ids.shape=[1]", "past_key_values.0.value.shape=[1, 15, 4]"], 1, 15),
        (["input_ids.shape=[16]", "past_key_values.0.key.shape=[1, 0, 4]"], 16, 0),
    ],
)
def test_a_decoders_advice_has_a_mask_as_long_as_past_and_new(stated, new, past):
    model = decoder()
    workload = load_file(model, advised(model, [f"base.inputs.{one}" for one in stated]))[1]
    cache = (1, 1, past, 4)
    assert list(shapes_of(workload).values()) == [(1, past + new), (1, new), cache, cache]


def test_a_dotted_name_is_whole_in_a_file_in_a_sweep_and_when_saved(bench):
    key = "inputs.past_key_values.0.key.shape"
    inputs = {"input_ids": {"shape": [1]}, "attention_mask": {"shape": [9]}}
    base = {"model": decoder(), "inputs": inputs | {"past_key_values.0.key": {"shape": [1, 8, 4]}}}
    scenario = {"base": base, "vary": {key: [[1, 0, 4]]}}
    baseline, variant = plan_of(scenario).values()
    assert (baseline.settings.at(key), variant.settings.at(key)) == ([1, 8, 4], [1, 0, 4])
    saved = bench.write("saved.yaml", read_mapping(scenario).as_yaml(bench.folder))
    assert [one.path for one in read_file(saved).base][-1] == (
        "inputs",
        "past_key_values.0.key",
        "shape",
    )
    with pytest.raises(NumabenchError, match="unknown key 'shap'; did you mean 'shape'"):
        plan_with("decoder.onnx", ["base.inputs.past_key_values.0.key.shap=[1]"])


def test_sizes_of_one_name_agree_unless_a_whole_shape_says_otherwise():
    text = ("f4", ["batch", "length"])
    model = save_onnx("pair.onnx", {"a": text, "b": text, "c": ("f4", ["batch", "?", "?"])})
    assert advised(model) == ["base.inputs.a.shape=[128]", "base.inputs.c.shape=[128, 128]"]
    stated = ["base.inputs.a.shape=[2-9]", "base.inputs.c.shape=[2, 3]"]
    workload = load_file(model, stated)[1]
    assert {shapes_of(workload, n)["b"] == shapes_of(workload, n)["a"] for n in range(8)} == {True}
    differing = advised(model, [*stated, "base.inputs.b.shape=[5]"])
    assert shapes_of(load_file(model, differing)[1])["b"] == (1, 5)


def test_numbers_that_decide_the_work_are_asked_for():
    model = speech()
    assert len(load_file(model, advised(model, batch=2), batch=2)[1].step()[0]) == 128
    stated = ["base.inputs.input.shape=[40]", "base.inputs.scales.value=[0.6, 2, 0.8]"]
    assert len(load_file(model, advised(model, stated))[1].step()[0]) == 80


def test_integers_that_decide_nothing_are_made_up_with_a_note():
    workload = load_file(save_onnx("flags.onnx", {"kind": ("i8", ["batch", 1])}))[1]
    assert workload.note == "called with only 0 and 1 in kind, for lack of a 'range'"


def test_a_quantised_onnx_input_is_covered_and_real_floats_are_quantised():
    nodes = [("DequantizeLinear", "x scale zero", "y")]
    weights = {"scale": np.float32(1 / 255), "zero": np.int8(-128)}
    model = save_onnx("bytes.onnx", {"x": ("i1", ["batch", 64])}, nodes, ["y"], **weights)
    made = np.array(load_file(model)[1].pool.values["x"])
    assert (made.min(), made.max()) == (-128, 127)
    np.savez("real.npz", x=(real := RANDOM.random((1, 64))))
    assert load_file(model, inputs="real.npz")[1].step()[0] == pytest.approx(real, abs=0.002)
    np.savez("real.npz", x=255 * real)
    with pytest.raises(NumabenchError, match="is quantised for values from 0 to 1, and these"):
        plan_with(model, inputs="real.npz")


@pytest.mark.parametrize(
    ("stated", "message"),
    [
        ("scales.value=[1, 2]", r"shape \[3\], which a value of the shape \[2\] cannot fill"),
        ("scales.value=[[1], [2, 3]]", "its lists differ in length"),
        ("scales.range=[0, 1]", "both a 'value' and a 'range'"),
        ("input_lengths.value=0.5", "takes int64, which cannot hold"),
        ("input_lengths.value=long", "takes int64, not <U4"),
        ("input.range=[0, 1e30]", "takes int64, from"),
        ("input.shape=[batch, batch]", "only one axis can be the batch"),
        ("input.shape=[1, 128]", "a whole shape has the word batch"),
        ("input={shape: [batch, 4], batch: false}", "'batch: false' denies it"),
    ],
)
def test_a_stated_input_that_cannot_be_is_refused(stated, message):
    with pytest.raises(NumabenchError, match=message):
        plan_with(speech(), [*advised(speech()), f"base.inputs.{stated}"])


def test_made_up_requests_are_merged_at_the_length_of_the_longest():
    model = save_onnx("text.onnx", {"ids": ("f4", ["batch", "length"])})
    settings = {"inputs": {"ids": {"shape": ["8-512"]}}, "rate": 200, "batching": {"size": 5}}
    for size, workload in load_file(model, **settings).items():
        longest = RANDOM.choice(range(8, 513, 72), (5000, size)).max(axis=1).mean()
        lengths = [batch.shape[1] for batch in workload.pool.values["ids"]]
        assert np.mean(lengths) == pytest.approx(longest, rel=0.04)


def test_settings_without_the_newer_keys_are_stored_as_they_were():
    settings = plan_with("mlp", inputs={"x": {"range": [0, 2]}}).settings
    assert settings.at("inputs") == {"x": {"shape": None, "range": [0, 2]}}


@pytest.mark.parametrize("name", ["net.pt", "net.PTH", "model.safetensors"])
def test_another_frameworks_file_is_told_the_way_in(bench, name):
    (path := bench.folder / name).write_bytes(b"PK\x03\x04\x80\xff")
    for attempt in (lambda: read_file(path), lambda: plan_with(name)):
        with pytest.raises(NumabenchError, match=r"through a function.*net\.py:build"):
            attempt()


def test_tensorflow_asks_for_a_count_and_takes_a_batch_on_any_axis(bench):
    import tensorflow as tf

    from tests.support.exported import save

    def step(x, state, repeats, shop):
        for _ in tf.range(repeats[0]):
            x = tf.tanh(x)
        return {"y": x + state[0] + tf.cast(shop, tf.float32)}

    shapes = {"x": [None, 4], "state": [2, None, 4]}, {"repeats": [None], "shop": [None, 1]}
    specs = [
        tf.TensorSpec(shape, dtype, name)
        for dtype, some in zip((tf.float32, tf.int32), shapes, strict=True)
        for name, shape in some.items()
    ]
    save(bench.folder / "saved", step, *specs)
    assert advised("./saved") == ["base.inputs.state.shape=[2, batch, 4]"]
    inputs = {"state": {"shape": [2, "batch", 4]}}
    with pytest.raises(NumabenchError) as refusal:
        load_workload("./saved", inputs=inputs)
    assert advice_in(refusal.value) == ["base.inputs.repeats.value=8"]
    inputs["repeats"] = {"value": 8}
    workload = load_workload("./saved", inputs=inputs, batch=3, shapes="dynamic")
    [[types], _] = workload.function.structured_input_signature
    assert (types["state"].shape, workload.step()["y"].shape) == ([2, None, 4], [3, 4])


def convert_to_litert(name, *, quantised=False, **functions):
    import tensorflow as tf

    module, spec = tf.Module(), tf.TensorSpec([None, 32], name="image")
    signatures = {
        key: tf.function(one).get_concrete_function(spec) for key, one in functions.items()
    }
    tf.saved_model.save(module, "saved", signatures)
    converter = tf.lite.TFLiteConverter.from_saved_model("saved")
    if quantised:
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: [[np.linspace(0, 1, 32, dtype="f4")[None]]]
        converter.inference_input_type = converter.inference_output_type = tf.int8
    Path(name).write_bytes(converter.convert())
    return name


def test_an_int8_litert_file_gets_its_whole_range_or_quantised_floats(bench):
    weights = floats(32, 8)
    model = convert_to_litert("int8.tflite", quantised=True, serving_default=lambda x: x @ weights)
    workload = load_file(model)[1]
    [made] = map(np.array, workload.pool.values.values())
    assert (made.min(), made.max()) == (-128, 127)
    [scale] = answer_of(workload, bench.folder).scales.values()
    assert scale.signal.rms > 20
    np.savez("images.npz", image=np.linspace(0, 1, 32)[None])
    [[real]] = load_file(model, inputs="images.npz")[1].pool.values.values()
    assert real[0] == pytest.approx(np.linspace(-128, 127, 32), abs=0.6)


def test_a_litert_file_with_several_signatures_is_treated_as_a_saved_model():
    functions = {"add": lambda x: x + 1, "triple": lambda x: 3 * x}
    model, ones = convert_to_litert("two.tflite", **functions), {"image": {"value": 1}}
    with pytest.raises(NumabenchError, match="set 'signature' to one of add, triple"):
        plan_with(model)
    assert load_file(model, signature="triple", inputs=ones, batch=2)[1].step()[0].sum() == 3 * 64
    with pytest.raises(NumabenchError, match="only LiteRT can choose"):
        load_file(model, signature="triple", runtime="openvino")
    model = convert_to_litert("three.tflite", **functions, serving_default=lambda x: 5 * x)
    assert load_file(model, inputs=ones)[1].step()[0].sum() == 5 * 32
