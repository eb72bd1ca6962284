"""What input costs: steps on replayed batches, and advice that fits the pipeline that is there."""

import hashlib
import sys
import time

import numpy as np
import pytest

from numabench.report.text import training
from numabench.report.text.recipe import recipe_steps
from numabench.store.records import Effect, Replay, StepProfile, TensorFlowEffect
from tests.support.bench import BRIEF, by_name, warnings_of
from tests.support.synthetic import SyntheticRun

OWN_CLOCK = """
    import sys, threading, time
    import numabench

    kind, now_ns, is_making = sys.argv[1], 0, False
    time.perf_counter_ns = lambda: now_ns
    threading.Thread(target=threading.Event().wait, daemon=True).start()

    class Uncopyable(dict):
        def __deepcopy__(self, memo):
            raise TypeError("cannot be copied")

    def batches():
        global now_ns, is_making
        while True:
            now_ns += 8 * 10**6 if kind in ("waits", "counts", "uncopyable") else 1000
            is_making = True
            yield {"counts": 1, "names": "a.jpg", "uncopyable": Uncopyable()}.get(kind, {"x": 1})

    for batch in numabench.steps(batches()):
        if type(batch) is dict:
            batch.pop("x")  # A step may change its batch.
        now_ns += 10**6 * (3 if kind == "competes" and is_making else 2)
        is_making = False
"""


def test_the_ceiling_is_the_gain_from_batches_that_cost_nothing(bench):
    bench.write("train.py", OWN_CLOCK)
    summary = bench.run(
        base={"command": [sys.executable, "train.py", "{args.kind}"], "args.kind": "free"},
        variants={
            kind: {"args.kind": kind}
            for kind in ("waits", "competes", "counts", "names", "uncopyable")
        },
    )
    found = {name: variant["input"] for name, variant in by_name(summary).items()}
    ceilings = {name: one["ceiling"]["value"] for name, one in found.items() if one["ceiling"]}
    # A step that is given a name reads its own input. A replay that fails costs only the ceiling.
    expected = {"baseline": 1, "waits": 5, "competes": 1.5, "counts": 5}
    assert ceilings == pytest.approx(expected, rel=0.01)
    assert found["competes"]["share"] < 0.01
    warned = {warning["variant"] for warning in warnings_of(summary, "input-bound")}
    assert warned == {"waits", "competes", "counts", "uncopyable"}


FIT = """
    import sys, time
    import keras, numabench, numpy as np, tensorflow as tf

    batch = np.ones((2, 4), "f4"), np.ones((2, 1), "f4")

    class Batches(keras.utils.PyDataset):
        def __len__(self):
            return 10**4

        def __getitem__(self, index):
            time.sleep(0.2)
            return batch

    def compute():
        end = time.thread_time() + 0.2
        while time.thread_time() < end:
            pass

    def slow(x, y):
        tf.numpy_function(compute if sys.argv[1] == "gil" else lambda: time.sleep(0.2), [], [])
        return x, y

    data = tf.data.Dataset.from_tensors(batch).repeat(10**4).map(slow)
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    data = Batches() if sys.argv[1] == "PyDataset" else data
    model.fit(data, epochs=100, verbose=0, callbacks=[numabench.keras_callback()])
"""


@pytest.mark.preloads_tensorflow
def test_fit_is_replayed_and_gets_the_advice_for_its_own_pipeline(bench):
    """A batch takes 200 ms to make, which is far more than any machine needs for its step."""
    bench.write("train.py", FIT)
    summary = bench.run(
        base={"command": [sys.executable, "train.py", "{args.kind}"], "args.kind": "PyDataset"},
        variants={"gil": {"args.kind": "gil"}},
        measure=BRIEF | {"rounds": 1},
    )
    py_dataset, gil = (variant["input"] for variant in summary["variants"])
    assert min(py_dataset["ceiling"]["value"], gil["ceiling"]["value"]) > 3
    assert (py_dataset["slowest_stage"], gil["slowest_stage"]) == (None, "map")
    assert "the PyDataset more 'workers'" in py_dataset["advice"]
    assert "holds the GIL" in gil["advice"]


def test_a_replayed_iterator_repeats_its_own_batches_in_graphs_and_in_later_epochs(monkeypatch):
    import tensorflow as tf

    from numabench.workloads.tensorflow import internals
    from numabench.workloads.tensorflow.pipelines import python_stages, replay

    kind = internals.iterator_fetches()[0]
    monkeypatch.setattr(kind, "_create_iterator", kind._create_iterator)
    monkeypatch.setattr(replay, "_for_later_epochs", [])
    replay.watch()
    dataset = tf.data.Dataset.range(7).batch(2)
    iterator = iter(dataset)
    fetch = tf.function(lambda: next(iterator))
    fetch()
    assert replay.start(3, python_stages.PythonCalls())
    # The short batch that ends an epoch would flatter the steps.
    assert [fetch().numpy().tolist() for _ in range(3)] == [[2, 3], [4, 5], [2, 3]]
    assert [batch.numpy().tolist() for batch in dataset] == [[2, 3], [4, 5], [2, 3]]
    assert list(tf.data.Dataset.range(2).as_numpy_iterator()) == [0, 1]


LARGE = bytes(2**24)


@pytest.mark.parametrize(
    ("call", "holds"),
    [
        (lambda: sum(range(10**5)), True),
        (lambda: time.sleep(0.01), False),
        (lambda: hashlib.sha256(LARGE), False),
    ],
)
def test_only_python_that_computes_holds_the_gil(call, holds):
    from numabench.workloads.tensorflow.pipelines.python_stages import holds_gil

    assert holds_gil(call) == holds


def fed(share, replays_ms, *, stage=None, gil=None, busy=False, last_ms=10, **options):
    """The summary of a variant whose mean step is 10 ms, with a round for each replay."""
    run = SyntheticRun({})
    data = {"parallel_maps": 4, "prefetch": 2, "cache": False} | options
    state = TensorFlowEffect("2.22", "3", True, 0, 0, False, {}, data=data)
    for replay_ms in replays_ms:
        series = {
            "waited_s": [share * 0.1] * 8,
            "effect": Effect("3.11", (), "system", False, state),
            "profile": stage and StepProfile(1, 0, stage),
            "replay": replay_ms and Replay(replay_ms / 1e3, gil),
        }
        cpus = len(run.header.host.topology.allowed_cpus) if busy else 1
        steps_ms = np.linspace(np.full(10, 20 - last_ms), last_ms, 8)
        run.add_round([run.trial("baseline", steps_ms, series=series, cpu_use=cpus)])
    return run.summary()


HALF, NO_GAIN = [5, 5.1, 4.9], [10, 9.9, 10.1]


@pytest.mark.parametrize(
    ("summary", "advised", "not_advised"),
    [
        (lambda: fed(0.01, HALF), "cache() the dataset after decoding", "threads"),
        (lambda: fed(0.01, HALF, cache=True), "before the cache()", "cache() the"),
        (lambda: fed(0.5, HALF, stage="Map"), "'data.threads', or cache()", "GIL"),
        (lambda: fed(0.5, HALF, stage="Map", cache=True), "'data.threads'", "cache()"),
        (lambda: fed(0.5, HALF, stage="Map", busy=True), "cache() the dataset", "threads"),
        (lambda: fed(0.5, HALF, stage="Map", gil=True), "holds the GIL", "data."),
        (lambda: fed(0.5, HALF, stage="Map", gil=True, cache=True), "holds the GIL", "cache()"),
        (lambda: fed(0.5, HALF), "no profile shows which stage", "no stage was found"),
        (lambda: fed(0.5, HALF, stage="Generator", source="PyDataset"), "'workers'", "map"),
        (lambda: fed(0.5, HALF, source="PyDataset", busy=True), "less work", "workers"),
        (lambda: fed(0.01, HALF, source="PyDataset"), "less work", "cache()"),
        (lambda: fed(0.2, HALF, stage="Map", source="arrays"), "a larger batch", "cache()"),
    ],
)
def test_advice_fits_the_pipeline_that_is_there(summary, advised, not_advised):
    summary = summary()
    [variant] = summary.variants
    assert advised in variant.input.advice
    assert not_advised not in variant.input.advice
    assert [step.instruction for step in recipe_steps(variant, summary)] == [
        f"To lose less time to input, {variant.input.advice}."
    ]


@pytest.mark.parametrize(
    ("share", "replays_ms", "warns", "said"),
    [
        (
            0.01,
            HALF,
            True,
            "takes CPU time from its steps. If input cost nothing, it would run 2.00×",
        ),
        (0.01, NO_GAIN, False, "Its input keeps up"),
        (0.3, NO_GAIN, False, "Its input keeps up"),  # Keras may fetch while it computes.
        (0.01, [7, 10, 14], False, "It hardly waits for input. If input cost nothing"),
        (0.01, [5], False, "2.00× (no interval)"),
        (0.3, [None], True, "It waits for input during 30% of each step."),
        (0.01, [None], False, "was not measured"),
    ],
)
def test_input_is_said_to_keep_up_only_if_the_ceiling_shows_it(share, replays_ms, warns, said):
    summary = fed(share, replays_ms)
    assert said in training.cost_of_input(summary.variants[0])
    assert any(warning.code == "input-bound" for warning in summary.warnings) == warns


@pytest.mark.parametrize(
    ("share", "replays_ms", "last_ms"),
    [(0.24, [12.4, 12.5, 12.6], 10), (0.24, NO_GAIN, 13), (0.01, [7, 7.1, 6.9], 7)],
    ids=["slower replay", "shortest first", "longest first"],
)
def test_a_replay_of_batches_that_hold_other_work_gives_no_ceiling(share, replays_ms, last_ms):
    [variant] = fed(share, replays_ms, last_ms=last_ms).variants
    assert variant.input.ceiling is None
    assert bool(variant.input.advice) == (share > 0.1)
