"""Real inputs from `.jsonl` and `.npz` files, as people save them and as they get damaged."""

import json
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from numabench import NumabenchError
from numabench.workloads.inputs import npz
from numabench.workloads.inputs.batch_axis import rows_between
from numabench.workloads.inputs.input_spec import InputSpec
from numabench.workloads.inputs.merging import merge_requests
from tests.support.bench import BRIEF, by_name
from tests.support.own_files import load_file, plan_with, save_onnx, shapes_of

pytestmark = pytest.mark.usefixtures("bench")
LENGTHS = [3, 1, 4, 1, 5]
REQUESTS = [{"ids": [n] * n, "attention_mask": [1] * n, "label": "a"} for n in LENGTHS]
LINES = [json.dumps(request) for request in REQUESTS]


def encoder():
    tokens = ("i8", ["batch", "length"])
    return save_onnx("encoder.onnx", {"ids": tokens, "attention_mask": tokens})


def saved(text, encoding="utf-8"):
    Path("requests.jsonl").write_bytes(text.encode(encoding))
    return "requests.jsonl"


@pytest.mark.parametrize(
    ("newline", "encoding"),
    [("\n", "utf-8"), ("\r\n", "utf-8-sig"), ("\n \n", "utf-8"), ("\r\n", "utf-16")],
)
def test_each_line_is_a_step_at_its_own_length_and_in_order(newline, encoding):
    workload = load_file(encoder(), inputs=saved(newline.join(LINES), encoding))[1]
    assert [workload.step()[0].tolist() for _ in LENGTHS] == [[[n] * n] for n in LENGTHS]
    assert workload.note == "called on 5 rows of requests.jsonl"


@pytest.mark.parametrize("settings", [{"batch": 2}, {"rate": 9, "batching": {"size": 2}}])
def test_lines_that_share_a_step_are_padded_to_the_longest(settings):
    *_, workload = load_file(encoder(), inputs=saved("\n".join(LINES)), **settings).values()
    assert [one.tolist() for one in workload.step()] == [
        [[3, 3, 3], [1, 0, 0]],
        [[1, 1, 1], [1, 0, 0]],
    ]
    assert [shapes_of(workload, n)["ids"] for n in range(3)] == [(2, 3), (2, 4), (2, 5)]


def test_tensorflow_takes_lines_and_merges_them_too(load):
    lines = saved("\n".join(json.dumps({"x": [n] * n}) for n in LENGTHS))
    single = load("echo", inputs=lines, batch=1)
    assert [single.step()["y"].shape[1] for _ in LENGTHS] == LENGTHS
    merged = single.resized(single._spec.changed(batch=2))
    assert merged.step()["y"].numpy().tolist() == [[3, 3, 3], [1, 0, 0]]
    words = load("looks_up_words", inputs=saved('{"word": "bee"}'))
    assert words.step()["y"].numpy().tolist() == [2, 2]


def test_real_rows_lie_on_the_batch_axis_and_options_have_none():
    inputs = {
        "x": ("f4", ["sequence", "batch", 2]),
        "state": ("f4", [2, None, 3]),
        "scales": ("f4", [3]),
        "sr": ("i8", []),
        "past.0.key": ("f4", ["batch", 1, "past", 4]),
    }
    line = {
        "x": [[1, 2]] * 7,
        "state": [[0] * 3] * 2,
        "scales": [1, 2, 3],
        "sr": 8,
        "past.0.key": [[]],
    }
    arrays = {
        "x": np.ones((7, 6, 2)),
        "state": np.ones((2, 6, 3)),
        "past.0.key": np.ones((6, 1, 0, 4)),
    }
    np.savez("rows.npz", **(line | arrays))
    for file in (saved(json.dumps(line)), "rows.npz"):
        workload = load_file(save_onnx("mixed.onnx", inputs), inputs=file, batch=4)[1]
        assert list(shapes_of(workload).values()) == [(4, 1, 0, 4), (3,), (), (2, 4, 3), (7, 4, 2)]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('{"ids": [1],', r":2: not valid JSON \(.* column 13"),
        (f"[{LINES[0]}]", ":2: this line is not an object"),
        ('{"text": "Hello"}', ":2: no value for input 'ids' .*tokenise text first"),
        ('{"ids": "Hello", "attention_mask": [1]}', ":2: input 'ids' takes only numbers"),
        ('{"ids": [null], "attention_mask": [1]}', ":2: input 'ids' takes only numbers"),
        ('{"ids": [[1]], "attention_mask": [1]}', ":2: .*leave out the batch axis"),
        ('{"ids": [[1], 2], "attention_mask": [1]}', ":2: the lists within 'ids' differ"),
        ('{"ids": [1, 2], "attention_mask": [1]}', ":2: .*share the size 'length'"),
        ('{"ids": [0.5], "attention_mask": [1]}', "takes int64, which cannot hold"),
        ("[" * 10**5, ":2: not readable as JSON"),
    ],
    ids=range(10),
)
def test_a_bad_line_is_named(line, message):
    with pytest.raises(NumabenchError, match=message):
        plan_with(encoder(), inputs=saved(f"{LINES[0]}\n{line}"))


@pytest.mark.parametrize(("text", "message"), [("\n", "it is empty"), ("é\n", "not UTF-8 text")])
def test_a_file_without_requests_is_refused(text, message):
    with pytest.raises(NumabenchError, match=message):
        plan_with(encoder(), inputs=saved(text, "latin-1"))


@pytest.mark.parametrize(("width", "says_so"), [(5, False), (10, True)])
def test_rows_that_are_mostly_padding_are_called_so(width, says_so):
    mask = np.arange(width) < np.array(LENGTHS)[:, None]
    np.savez("padded.npz", ids=mask * 7, attention_mask=mask)
    note = load_file(encoder(), inputs="padded.npz")[1].note
    assert ("72% of them is padding" in note and ".jsonl" in note) == says_so


@given(st.lists(st.tuples(st.integers(1, 3), st.integers(0, 5)), min_size=1), st.integers(0, 1))
def test_each_request_can_be_cut_out_of_the_merged_batch(sizes, axis):
    arrays = [np.moveaxis(np.full(size, n + 1), 0, axis) for n, size in enumerate(sizes)]
    merged = merge_requests([{"x": x, "rate": 8} for x in arrays], {"x": axis, "rate": None})
    assert (merged["x"].shape[1 - axis], merged["rate"]) == (max(n for _, n in sizes), 8)
    ends = np.cumsum([0, *(rows for rows, _ in sizes)])
    for array, start, stop in zip(arrays, ends, ends[1:], strict=False):
        assert rows_between(merged["x"], axis, start, stop).sum() == array.sum()


def test_damage_anywhere_in_an_npz_gives_a_message():
    np.savez_compressed("rows.npz", x=np.arange(40.0).reshape(10, 4))
    whole, inputs = Path("rows.npz").read_bytes(), {"x": InputSpec((None, 4), "float32")}
    for place in range(len(whole)):
        Path("bad.npz").write_bytes(
            whole[:place] + bytes([whole[place] ^ 255]) + whole[place + 1 :]
        )
        try:
            rows = npz.read_npz(Path("bad.npz"), inputs, 1)
        except NumabenchError:
            continue
        assert rows.parts[0]["x"].sum() == sum(range(40))


def test_an_oversized_npz_is_read_only_as_far_as_the_pool_goes(monkeypatch):
    model = save_onnx("rows.onnx", {"x": ("f4", ["batch", 4])})
    with zipfile.ZipFile("huge.npz", "w") as archive, archive.open("x.npy", "w") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (10**12, 4)}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(NumabenchError, match="has less data than its shape"):
        plan_with(model, inputs="huge.npz")
    monkeypatch.setattr(npz, "MOST_BYTES", 100)
    monkeypatch.setattr(npz, "_MOST_AT_ONCE", 1000)
    np.savez("long.npz", x=np.ones((1000, 4), "f4"))
    note = load_file(model, inputs="long.npz", batch=2)[1].note
    assert note == "called on the first 8 rows of long.npz"
    np.savez("long.npz", x=np.ones((1000, 4), "f4", order="F"))
    with pytest.raises(NumabenchError, match="would have to be read at once"):
        plan_with(model, inputs="long.npz")


@pytest.mark.rig
def test_lines_are_served_in_merged_batches_and_checked_in_another_runtime(bench, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(bench.folder / "cache"))
    inputs = {"x.0": ("f4", ["time", "batch"]), "gain": ("f4", [1])}
    nodes = [("Mul", "x.0 gain", "a"), ("Transpose", "a", "y")]
    lines = (json.dumps({"x.0": list(range(n, 2 * n)), "gain": [2]}) for n in range(1, 30))
    model = save_onnx("series.onnx", inputs, nodes, ["y"])
    base = {
        "model": model,
        "inputs": saved("\n".join(lines)),
        "rate": 10**5,
        "batching": {"size": 2},
    }
    summary = bench.run(base=base, vary={"runtime": ["openvino"]}, measure=BRIEF | {"rounds": 1})
    output = by_name(summary)["runtime=openvino"]["output"]
    assert (output["check"], output["coverage"]["merged_values"]) == ("passed", True)
