"""The wait for input: measured, explained, and never hidden by a buffer."""

import math
import re
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from numabench.runner.processes.trial_process import Timeouts
from numabench.runner.trials.instance import LiveInstance
from numabench.runner.trials.steady_state import drained_from
from numabench.store.records import FirstEpoch
from numabench.worker.messages import Ready, StepsDone
from numabench.workloads.inputs.pool import Pool
from tests.support.bench import BRIEF, REPOSITORY, by_name, warnings_of
from tests.support.synthetic import SyntheticRun

BUFFERED = """
    import itertools, os, pathlib, sys, threading, time
    import numabench

    now_ns, buffered, latest = 0, 100, pathlib.Path("latest")
    time.perf_counter_ns = lambda: now_ns
    threading.Thread(target=threading.Event().wait, daemon=True).start()

    def batches(wait_ms):
        global now_ns, buffered
        while True:
            if latest.exists() and latest.read_text() != str(os.getpid()):
                buffered = 100  # It has filled up while another trial ran.
            latest.write_text(str(os.getpid()))
            now_ns += 1000 if buffered else 1000 + wait_ms * 10**6
            buffered = max(0, buffered - 1)
            yield

    for batch in numabench.steps(batches(int(sys.argv[1]))):
        now_ns += 2 * 10**6
"""


@pytest.mark.parametrize("schedule", ["interleaved", "exclusive"])
def test_a_buffer_that_fills_while_others_run_does_not_flatter_its_pipeline(bench, schedule):
    bench.write("train.py", BUFFERED)
    summary = bench.run(
        base={"command": [sys.executable, "train.py", "{args.wait_ms}"], "args.wait_ms": 0},
        variants={"behind": {"args.wait_ms": 8}},
        measure=BRIEF | {"schedule": schedule, "min_time": 0.5},
    )
    keeping_up, behind = summary["variants"]
    assert behind["speedup"]["value"] == pytest.approx(0.2, rel=0.01)
    assert behind["input"]["share"] == pytest.approx(0.8, rel=0.01)
    assert keeping_up["input"] == {
        "share": pytest.approx(5e-4, rel=0.01),
        "slowest_stage": None,
        "advice": "",
        "ceiling": None,
    }
    assert [warning["variant"] for warning in warnings_of(summary, "input-bound")] == ["behind"]


@given(st.integers(0, 30), st.floats(0, 1), st.integers(20, 40))
def test_the_turns_that_a_buffer_fed_are_left_out(free, partly, waiting):
    waits = [0] * free + [partly] + [1] * waiting
    assert free < drained_from(waits, [1 + wait for wait in waits]) <= free + 2
    at_each_epoch = [1, 0, 0] * waiting
    assert drained_from(at_each_epoch, [1 + wait for wait in at_each_epoch]) is None


@given(st.integers(1, 8), st.integers(1, 9))
def test_ranks_share_out_the_batches(ranks, each):
    pool = Pool({"x": list(range(ranks * each))}, [0] * (ranks * each))
    shares = [pool.share_of(rank, ranks).values["x"] for rank in range(ranks)]
    assert [batch for step in zip(*shares, strict=True) for batch in step] == pool.values["x"]


@pytest.mark.parametrize(
    ("seconds", "slowest"),
    [
        ({"Prefetch": 9, "Prefetch::Batch": 9, "Prefetch::Batch::Map": 8}, "Map"),
        ({"Batch": 10, "Batch::Map": 6, "Batch::Map::TFRecord": 3}, "Batch"),
        # A stage that runs ahead of its consumer costs no more than the consumer waited.
        ({"Map": 10, "Map::Prefetch": 1, "Map::Prefetch::Filter": 10}, "Map"),
        ({"Interleave": 5, "Interleave[0]::TFRecord": 4, "Interleave[1]::TFRecord": 4}, "TFRecord"),
        ({"Prefetch": 10, "Prefetch::Map": 1}, None),
        ({"Generator": 10}, None),
        ({"FlatMap": 10, "FlatMap[0]::Generator": 9}, "Generator"),
        ({}, None),
    ],
)
def test_the_slowest_stage_is_the_one_that_adds_most_to_the_wait(seconds, slowest):
    from numabench.workloads.tensorflow.profiles.recording import Event
    from numabench.workloads.tensorflow.profiles.step_profile import slowest_stage

    events = [Event(f"Iterator::Root::{name}", "", 0, s, {}, False) for name, s in seconds.items()]
    assert slowest_stage(events) == slowest


@pytest.mark.preloads_tensorflow
def test_the_shipped_fit_script_names_its_slow_map_and_takes_every_option(bench):
    """A batch takes 160 ms to read, which is far more than any machine needs for its step."""
    data = {"threads": 16, "deterministic": False, "autotune": False}
    data |= {"parallel_maps": 16, "prefetch": "auto"}
    script = REPOSITORY / "scenarios/input-pipeline/train.py"
    command = [sys.executable, str(script), "--batch-size", "4", "--latency-ms", "40"]
    summary = bench.run(
        base={"command": command}, variants={"cured": {"data": data}}, measure=BRIEF | {"rounds": 1}
    )
    slow, cured = by_name(summary).values()
    assert slow["input"]["slowest_stage"] == "map"
    advice = re.search("--set ([^ ,]+)", warnings_of(summary, "input-bound")[0]["message"])[1]
    assert "data.parallel_maps=auto" in bench.cli("plan", script, "--set", advice).stdout
    assert slow["effect"]["tensorflow"]["data"]["parallel_maps"] == 1
    assert cured["effect"]["tensorflow"]["data"] == data | {"cache": False}
    assert cured["no_effect"] == []


@pytest.mark.preloads_tensorflow
def test_an_option_that_reaches_no_dataset_is_flagged(bench):
    bench.write("own.py", "import tensorflow as tf\nbuild = lambda: lambda: tf.ones(2) + 1")
    summary = bench.run(
        base={"model": "own.py:build", "data.prefetch": 2}, measure=BRIEF | {"rounds": 1}
    )
    assert summary["variants"][0]["no_effect"] == ["data.prefetch"]
    assert "iterated over no tf.data dataset" in warnings_of(summary, "unreached")[0]["message"]


UNUSUAL = """
    import tensorflow as tf
    import numabench

    iterate = plain_map = None
    training = tf.data.Dataset.range(9).repeat().map(lambda x: x)
    validation = training.take(2).map(lambda x: x, synchronous=True).prefetch(5)

    @tf.function(input_signature=[tf.TensorSpec((), tf.int64)])
    def first(size):
        return next(iter(tf.data.Dataset.range(9).prefetch(size)))

    module = tf.Module()
    module.first = first
    tf.saved_model.save(module, "saved")
    assert b"input_wait" not in open("saved/saved_model.pb", "rb").read()
    for number, batch in enumerate(numabench.steps(training)):
        if number == 1:
            list(validation)
"""


@pytest.mark.preloads_tensorflow
def test_options_leave_unusual_pipelines_working_and_are_read_from_that_of_the_steps(bench):
    bench.write("train.py", UNUSUAL)
    base = {"command": [sys.executable, "train.py"], "data.parallel_maps": 2}
    [variant] = bench.run(base=base, measure=BRIEF | {"rounds": 1})["variants"]
    found = variant["effect"]["tensorflow"]["data"]
    assert (found["parallel_maps"], found["prefetch"]) == (2, None)


@pytest.mark.parametrize(("first_step_s", "lives_off_buffer"), [(0.1, False), (1, True)])
def test_a_long_first_step_is_a_head_start_that_takes_longer_to_use_up(
    first_step_s, lives_off_buffer
):
    started = SimpleNamespace(at=0)
    process = SimpleNamespace(started=started, timeouts=Timeouts(math.inf, math.inf))
    instance = LiveInstance(process, is_command=False)
    instance.ready, instance.exhausted = Ready(at=2, first_step_s=first_step_s), True
    instance.add_turn(np.empty(0), np.full(50, 0.1), StepsDone([10**8] * 50))
    instance.running_s = 5
    assert instance.may_be_living_off_buffer() == lives_off_buffer


CACHED = """
    import sys, time
    import numabench, tensorflow as tf

    now_ns = 0
    time.perf_counter_ns = lambda: now_ns

    def reading(batches, ms):
        global now_ns
        for batch in batches:
            now_ns += ms * 10**6
            yield batch

    data = tf.data.Dataset.range(150).cache()
    for epoch in range(int(sys.argv[2])):
        for batch in numabench.steps(reading(data, 0 if epoch else int(sys.argv[1]))):
            now_ns += 2 * 10**6
"""


@pytest.mark.preloads_tensorflow
def test_a_first_epoch_that_fills_a_cache_is_reported_apart(bench):
    bench.write("train.py", CACHED)
    command = [sys.executable, "train.py", "{args.read_ms}", "{args.epochs}"]
    bench.scenario(
        base={"command": command, "args": {"read_ms": 40, "epochs": 10**6}},
        variants={"quicker-reads": {"args.read_ms": 20}, "one-epoch": {"args.epochs": 1}},
        measure=BRIEF | {"min_time": 0.5},
    )
    done = bench.cli("run", "s.yaml", "-o", "out")
    figures = [(v["step_ms"]["mean"], v["first_epoch_ms"]) for v in bench.summary()["variants"]]
    assert figures == [pytest.approx((2, 42)), pytest.approx((2, 22)), (pytest.approx(42), None)]
    assert "The first epoch fills a cache()" in done.stdout
    # On a busy machine, tf.data's real waits make the others input-bound too.
    said = {one["variant"]: one["message"] for one in warnings_of(bench.summary(), "input-bound")}
    assert "one-epoch" in said
    assert not any("cache() the" in advice for advice in said.values())


@pytest.mark.parametrize(
    ("finished", "step_ms", "faults"),
    [((True, False, True), 2, []), ((False, True), 12, ["unsettled"])],
)
def test_a_trial_that_ended_in_the_first_epoch_never_passes_for_a_later_one(
    finished, step_ms, faults
):
    run = SyntheticRun({})
    for is_past in finished:
        times_ms = np.full((8, 10), 2 if is_past else 22)
        run.add_round([run.trial("baseline", times_ms, first_epoch=FirstEpoch(0.022, is_past))])
    [variant] = run.summary().variants
    assert variant.step_ms.mean == pytest.approx(step_ms)
    assert [fault.code for fault in variant.faults] == faults


def test_a_cache_file_that_is_complete_is_not_taken_to_be_filling(tmp_path):
    import tensorflow as tf

    from numabench.workloads.tensorflow import internals
    from numabench.workloads.tensorflow.pipelines import read_back

    data = tf.data.Dataset.range(3).cache(str(tmp_path / "features"))
    for state in (True, "filled"):
        assert read_back._describe(data, internals.stages_of(data))["cache"] == state
        list(data)
