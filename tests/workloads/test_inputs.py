"""What a model is called with: the user's rows, its warm-up requests, or valid made-up batches."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from numabench import NumabenchError
from numabench.workloads.inputs.input_spec import InputSpec
from numabench.workloads.inputs.made_up import made_up_pool
from numabench.workloads.inputs.real import real_pool
from numabench.workloads.inputs.rows import rows_of
from tests.support.workloads import answer_of


def outputs(workload, name, steps):
    return [np.asarray(workload.step()[name]) for _ in range(steps)]


def seen(workload, name, steps):
    return set(np.concatenate([one.ravel() for one in outputs(workload, name, steps)]).tolist())


@given(st.integers(1, 40), st.integers(1, 50))
def test_every_row_is_dealt_in_order_into_full_batches(rows, batch):
    inputs = {"x": InputSpec((None,), "int64")}
    pool = real_pool(rows_of([{"x": np.arange(rows)}], inputs, "x.npz"), inputs, batch)
    dealt = np.concatenate(pool.values["x"])
    assert {len(one) for one in pool.values["x"]} == {batch}
    assert dealt.tolist() == [n % rows for n in range(len(dealt))]
    assert rows <= len(dealt) < rows + batch


@given(st.integers(1, 64), st.integers(1, 300), st.sampled_from(["uint8", "int32", "float16"]))
def test_made_up_ids_stay_in_their_table_and_lengths_agree(batch, rows, dtype):
    inputs = {
        "ids": InputSpec((None, None), dtype, table_rows={None: rows}),
        "mask": InputSpec((None, None), "int32"),
    }
    pool = made_up_pool(inputs, {name: {"shape": ["3-10"]} for name in inputs}, batch)
    batches = [*map(pool.batch, range(len(pool))), pool.contrast]
    assert {one["ids"].shape for one in batches} == {(batch, n) for n in range(3, 11)}
    for one in batches:
        assert one["ids"].shape == one["mask"].shape
        assert 0 <= one["ids"].min() <= one["ids"].max() < rows
        assert one["mask"].all()


@pytest.mark.parametrize(("batch", "batches"), [(1, 13), (16, 2), (64, 1)])
def test_the_pool_of_a_large_input_is_bounded(batch, batches):
    assert len(made_up_pool({"x": InputSpec((None, 224, 224, 3), "float32")}, {}, batch)) == batches


def test_a_model_sees_all_of_the_users_rows(load, tmp_path):
    np.savez(tmp_path / "rows.npz", x=np.arange(512).reshape(512, 1))
    workload = load("echo", inputs=str(tmp_path / "rows.npz"), batch=3)
    assert seen(workload, "y", 171) == set(range(512))
    assert workload.note == "called on 512 rows of rows.npz"


def test_made_up_batches_differ_but_are_the_same_for_every_variant(load):
    shape = {"x": {"shape": [3]}}
    plain, frozen = (outputs(load("echo", inputs=shape, freeze=on), "y", 5) for on in (False, True))
    assert np.array_equal(plain, frozen)
    assert len({one.tobytes() for one in plain}) == 5


@pytest.mark.parametrize("settings", [{}, {"xla": "jit"}, {"freeze": True, "shapes": "dynamic"}])
def test_a_range_of_lengths_is_met_from_end_to_end(load, settings):
    workload = load("echo", inputs={"x": {"shape": ["10-80"]}}, **settings)
    assert {one.shape for one in outputs(workload, "y", 8)} == {(2, n) for n in range(10, 81, 10)}


def test_each_column_of_ids_covers_its_own_table(load):
    assert seen(load("table_for_each_column", batch=50), "small", 10) == {1, 2, 3, 4}
    large = seen(load("table_for_each_column", batch=50), "large", 64)
    assert len(large) > 900
    assert min(large) > 10


def test_words_come_from_the_models_vocabulary(load):
    assert seen(load("looks_up_words"), "y", 20) == {1, 2, 3}


def test_images_are_made_for_a_model_that_decodes_them(load):
    assert all(100 < mean < 155 for mean in seen(load("decodes_images"), "y", 2))


def test_records_are_made_from_the_features_that_the_graph_parses(load, tmp_path):
    workload = load("parses_examples", batch=20)
    scales = answer_of(workload, tmp_path).scales
    assert scales
    assert all(scale.signal.rms > 0 for scale in scales.values())
    assert len(seen(workload, "shop", 64)) > 600
    assert min(seen(workload, "seen", 1)) > 0


@pytest.mark.parametrize("name", ["rows.tfrecord", "rows.tfrecord.gz", "rows.npz"])
def test_real_records_arrive_unchanged_even_if_they_end_in_zeros(load, tmp_path, name):
    from tests.support.exported import example, write_records

    records = [example(price=[1.0, 0.0]), example(price=[2.0, 3.0])]
    assert records[0].endswith(b"\0")
    if name.endswith(".npz"):
        np.savez(tmp_path / name, records)
    else:
        write_records(tmp_path / name, records)
    workload = load("parses_examples", inputs=str(tmp_path / name))
    answer_of(workload, tmp_path)
    assert outputs(workload, "price", 1)[0].tolist() == [[1, 0], [2, 3]]


def test_a_model_of_tensors_gets_the_features_of_its_inputs_names(load, tmp_path):
    from tests.support.exported import example, write_records

    write_records(path := tmp_path / "rows.tfrecord", [example(x=[1.0, 2.0], label=[1])])
    assert outputs(load("echo", inputs=str(path)), "y", 1)[0].tolist() == [[1, 2], [1, 2]]
    with pytest.raises(
        NumabenchError, match=r"record 1 has no feature for input 'ids' \(it has la"
    ):
        load("table_for_each_column", inputs=str(path))
    path.write_text("not a record at all")
    with pytest.raises(NumabenchError, match="not a readable TFRecord"):
        load("echo", inputs=str(path))


def test_warm_up_requests_are_the_default_inputs(load):
    batches = [one.tolist() for one in outputs(load("warmed_up"), "y", 3)]
    assert batches == [[[1, 2], [3, 4]], [[5, 6, 7], [5, 6, 7]], [[1, 2], [3, 4]]]
    assert seen(load("classifies_examples"), "price", 2) == {7, 0}
    assert seen(load("warmed_up", inputs={"x": {"shape": [1], "range": [8, 8]}}), "y", 2) == {8}


def test_records_of_unknown_rank_need_no_shape(load):
    workload = load("classifies_examples", inputs={"inputs": {}}, batch=3)
    assert outputs(workload, "price", 1)[0].shape == (3, 2)


@pytest.mark.parametrize("freeze", [False, True])
def test_ragged_rows_differ_in_length(load, freeze):
    workload = load("ragged", inputs={"ids": {"shape": ["2-4"]}}, freeze=freeze)
    assert seen(workload, "n", 20) == {2, 3, 4}
    assert max(seen(load("ragged", inputs={"scale": {"range": [1, 1]}}), "y", 20)) > 900


def test_real_rows_of_a_ragged_input_lose_their_padding(load, tmp_path):
    np.savez(tmp_path / "rows.npz", ids=[[5, 0, 0], [1, 0, 2]], scale=1.0)
    assert seen(load("ragged", inputs=str(tmp_path / "rows.npz")), "n", 1) == {1, 3}


@pytest.mark.parametrize(
    ("model", "given"), [("sparse", {}), ("sparse_v1", {}), ("bare_sparse", {"x": {"shape": [9]}})]
)
def test_sparse_inputs_have_values_in_every_row(load, model, given):
    totals = seen(load(model, inputs=given), "y", 10)
    assert (len(totals), min(totals) > 0) == (20, True)


def test_an_empty_shape_is_a_scalar(load):
    with pytest.raises(NumabenchError, match=r"or \[\] for a scalar"):
        load("open_rank")
    assert seen(load("open_rank", inputs={"scale": {"shape": []}}, batch=1), "rank", 1) == {0}


@given(st.integers(2, 5))
def test_the_contrast_is_another_batch_even_with_few_words(words):
    inputs = {"word": InputSpec((None,), "string", choices=[b"%d" % n for n in range(words)])}
    pool = made_up_pool(inputs, {}, 1)
    assert pool.contrast["word"] != pool.batch(0)["word"]


@pytest.mark.parametrize(
    ("name", "tables", "is_mask"),
    [
        ("attention_mask", {}, True),
        ("inputMask", {}, True),
        ("masked_lm_ids", {}, False),
        ("mask_positions", {None: 9}, False),
    ],
)
def test_only_a_mask_is_all_ones(name, tables, is_mask):
    pool = made_up_pool({name: InputSpec((None, 64), "int32", table_rows=tables)}, {}, 1)
    assert (pool.batch(0)[name] == 1).all() == is_mask


def test_ragged_rows_of_any_length_share_a_batch_and_dense_ones_say_what_repeats():
    parts = [{"x": np.arange(1, n + 1)[None]} for n in (1, 3)]
    inputs = {"x": InputSpec((None, None), "int64", "ragged", 1)}
    rows = rows_of(parts, inputs, "x")
    ragged = real_pool(rows, inputs, 2)
    assert [one.tolist() for one in ragged.values["x"]] == [[[1, 0, 0], [1, 2, 3]]]
    assert "2 are repeats" in real_pool(rows, {"x": InputSpec((None, None), "int64")}, 2).note


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"ids": [[0.5]], "scale": 1.0}, "takes int64, which cannot hold these float64 values"),
        ({"ids": [[1], [2]], "scale": [1, 2, 3]}, r"number of rows \(ids has 2, scale has 3\)"),
    ],
)
def test_real_rows_are_never_changed_or_paired_wrongly(load, tmp_path, arrays, message):
    np.savez(tmp_path / "rows.npz", **arrays)
    with pytest.raises(NumabenchError, match=message):
        load("ragged", inputs=str(tmp_path / "rows.npz"))


def test_made_up_inputs_do_not_depend_on_the_order_of_a_signature():
    spec = InputSpec((None, 3), "float32")
    one, other = (made_up_pool(dict.fromkeys(names, spec), {}, 1) for names in ("ab", "ba"))
    assert np.array_equal(one.batch(0)["a"], other.batch(0)["a"])
