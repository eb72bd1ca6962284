"""Comparing answers: whatever changes by more than the tolerance fails, and rounding never does."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from numabench.analysis.checks.answers import compare_runs
from numabench.answers.answer import Answer
from numabench.answers.sketches import sketches_of
from numabench.answers.tolerance import Tolerance
from numabench.answers.trial_check import TrialCheck
from numabench.scenario.settings import Settings
from numabench.store.records import Output
from numabench.workloads.answers import cases
from numabench.workloads.answers.cases import About, Case
from numabench.workloads.answers.parts import parts_of
from numabench.workloads.answers.recorder import Recorder, spanning
from numabench.workloads.inputs.pool import Pool

FLOATS = ["float16", "float32", "float64", "complex64"]
SHAPES = st.lists(st.integers(1, 6), max_size=3) | st.sampled_from([[251], [1004], [127, 254]])


@dataclass
class Leaf:
    dtype: str
    shape: list
    magnitude: int
    as_list: bool

    def draw(self, random):
        values = random.normal(size=self.shape)
        if self.dtype in FLOATS:
            scale = 1 if self.dtype == "float16" else 10.0**self.magnitude
            return np.array(values * scale, self.dtype)
        if self.dtype == "str":
            return np.array(np.char.add("label ", np.array(values * 9, int).astype(str)), "U20")
        return np.array(values > 0 if self.dtype == "bool" else abs(values) * 20, self.dtype)


LEAVES = st.builds(
    Leaf,
    st.sampled_from([*FLOATS, "bool", "uint8", "int64", "str"]),
    SHAPES,
    st.integers(-20, 20),
    st.booleans(),
)
NESTS = st.recursive(
    LEAVES,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=4)
        | st.tuples(inner, inner)
        | st.dictionaries(st.text(max_size=3), inner, min_size=1, max_size=4)
    ),
    max_leaves=6,
)


def filled(nest, value_of):
    if isinstance(nest, Leaf):
        return value_of(nest)
    if isinstance(nest, dict):
        return {key: filled(inner, value_of) for key, inner in nest.items()}
    return type(nest)(filled(inner, value_of) for inner in nest)


def answer(*results, **about):
    sample = [Case("sample", parts_of(result), batch) for batch, result in enumerate(results)]
    return Answer(About(pool=len(results), **about), sample)


def match(got, wanted, precision="float32"):
    check = TrialCheck("baseline", 1)
    check.add(0, got, wanted, Tolerance(precision, training=False))
    return check.result().early


def between_runs(got, wanted):
    return compare_runs(sketches_of(got), sketches_of(wanted), Settings(), Settings())


def drawn(nest, batches, seed):
    """The arrays of each batch, and a function that nests them into an answer."""
    random, leaves = np.random.default_rng(seed), []
    filled(nest, leaves.append)
    arrays = [[leaf.draw(random) for leaf in leaves] for _ in range(batches)]

    def nested(batch):
        values = iter(batch)
        # A list of Python floats would no longer say which type it was rounded to.
        return filled(
            nest,
            lambda leaf: (
                {"": next(values).tolist()}
                if leaf.as_list and leaf.dtype not in ("float16", "complex64")
                else next(values)
            ),
        )

    return arrays, lambda batches: answer(*map(nested, batches))


@settings(max_examples=150)
@given(NESTS, st.integers(1, 3), st.integers(0, 2**32), st.data())
def test_changing_any_one_part_by_more_than_the_tolerance_fails(nest, batches, seed, data):
    arrays, answer_from = drawn(nest, batches, seed)
    changed = [[array.copy() for array in batch] for batch in arrays]
    batch, leaf = (data.draw(st.integers(0, len(one) - 1)) for one in (arrays, arrays[0]))
    values = changed[batch][leaf].reshape(-1)
    place = data.draw(st.integers(0, values.size - 1))
    if values.dtype.name in FLOATS:
        # One value may be off by 0.5% of the signal's peak, or by 10% beside float16. The signal's
        # peak is at most twice that of the values.
        coarse = any(array.dtype == "float16" for array in arrays[0])
        peak = max(abs(one[leaf]).max() for one in arrays)
        values[place] += data.draw(st.sampled_from([-1, 1])) * (0.21 if coarse else 0.0101) * peak
    else:
        # Beside floats that are the same, no label may flip. Without any, one in a thousand may.
        has_floats = any(array.dtype.name in FLOATS for array in arrays[0])
        count = 1 if has_floats else 1 + batches * values.size // 1000
        places = np.arange(place, place + count) % values.size
        values[places] = "other" if values.dtype.kind == "U" else values[places] ^ True
    assert len(match(answer_from(changed), answer_from(arrays)).differing) == 1


@settings(max_examples=100)
@given(NESTS, st.integers(1, 3), st.integers(0, 2**32))
def test_rounding_alone_never_fails(nest, batches, seed):
    arrays, answer_from = drawn(nest, batches, seed)
    random = np.random.default_rng(seed)

    def rounded(array):
        if array.dtype.name not in FLOATS:
            return array
        unit = 2**-11 if array.dtype == "float16" else 2**-22
        return np.array(array * (1 + unit * random.uniform(-1, 1, array.shape)), array.dtype)

    got, wanted = answer_from([list(map(rounded, one)) for one in arrays]), answer_from(arrays)
    assert match(got, wanted).differing == {}
    assert between_runs(got, wanted).check != "failed"


@given(st.integers(1, 3000), st.sampled_from(["constant", "alternating", "pair"]), st.data())
def test_no_pattern_of_errors_cancels_in_a_sketch(size, pattern, data):
    values, error = np.random.default_rng(size).normal(size=size), np.full(size, 0.1)
    if pattern == "alternating":
        error[::2] *= -1
    if pattern == "pair":  # These two fall into the same sum.
        first = data.draw(st.integers(0, size - 1))
        error = np.zeros(size)
        error[first::127][:2] = 30
    assert between_runs(answer(values + error), answer(values)).check == "failed"


@pytest.mark.parametrize("change", [lambda y: y + 1, lambda y: y.reshape(2, -1), lambda y: y[::-1]])
@pytest.mark.parametrize("position", [0, 39])
def test_sketches_tell_labels_and_shapes_apart(change, position):
    outputs = [np.arange(10**6, 10**6 + 8)] * 40
    changed = [change(one) if n == position else one for n, one in enumerate(outputs)]
    assert between_runs(answer(changed), answer(outputs)).check == "failed"
    assert between_runs(answer(outputs), answer(outputs)).check == "passed"


def test_samples_of_different_lengths_are_compared_where_they_overlap():
    rows = list(np.random.default_rng(0).normal(size=(40, 8)))
    assert between_runs(answer(*rows[:20]), answer(*rows)).check == "passed"
    assert between_runs(answer(*rows[:15], *rows[:5]), answer(*rows)).check == "failed"


def test_an_older_sketch_is_never_called_different():
    new, old = sketches_of(answer(np.arange(9.0))), {"output": Output([5], 1, True, True, 0, 2)}
    for sides in ((new, old), (old, new)):
        assert compare_runs(*sides, Settings(), Settings()).check == "unchecked"
    other = {"output": replace(old["output"], sketch=[6])}
    assert compare_runs(other, old, Settings(), Settings()).check == "failed"


def classified(scores, labels=lambda scores: scores.argmax(-1)):
    return answer({"scores": scores, "label": labels(scores)})


@pytest.mark.parametrize(
    "labels",
    [
        lambda scores: scores.argmax(-1),
        lambda scores: np.argsort(-scores)[:, :2],
        lambda scores: np.array(["a", "b", "c"])[scores.argmax(-1)],
    ],
)
def test_a_label_may_flip_only_where_its_scores_nearly_tie(labels):
    scores = np.array([[0.9, 0.07, 0.03], [0.4500001, 0.45, 0.1]], "float32")
    rounded = np.array([[0.9000001, 0.07, 0.03], [0.45, 0.4500001, 0.1]], "float32")
    wanted = classified(scores, labels)
    tied = match(classified(rounded, labels), wanted)
    assert (tied.differing, tied.flips > 0) == ({}, True)
    wrong = classified(rounded, lambda scores: labels(scores[:, ::-1]))
    assert list(match(wrong, wanted).differing) == ["output 'label'"]


@pytest.mark.parametrize(
    ("precision", "flips", "passes"),
    [
        ("float32", 2, True),
        ("float32", 3, False),
        ("bfloat16", 200, True),
        ("bfloat16", 201, False),
    ],
)
def test_labels_without_scores_may_flip_as_often_as_their_precision_allows(
    precision, flips, passes
):
    ids = np.arange(2000)
    assert (not match(answer(ids + (ids < flips)), answer(ids), precision).differing) is passes


@pytest.mark.parametrize(("growth", "differs", "steps"), [(3, False, 7), (10**6, True, 16)])
def test_rounding_that_grows_from_step_to_step_is_no_fault(growth, differs, steps):
    losses = [Case("sample", parts_of(1 + 1e-6 * min(growth**n, 1e6)), n) for n in range(16)]
    wanted = Answer(About(), [Case("sample", parts_of(1.0), n) for n in range(16)])
    check = TrialCheck("baseline", 1)
    check.add(0, Answer(About(), losses), wanted, Tolerance("float32", training=False))
    assert (bool(check.result().early.differing), check.result().coverage.batches) == (
        differs,
        steps,
    )


def test_results_of_every_kind_are_taken_apart():
    loop = [1.0, object()]
    loop.append(loop)
    result = {"big": 2**70, "set": {3, 1}, "loop": loop, "leaf": Leaf("a", [], 1, True), "no": None}
    assert {name: (part.dtype, part.shape) for name, part in parts_of(result).items()} == {
        "output 'big'": ("text", ()),
        "output 'leaf' 'dtype'": ("text", ()),
        "output 'leaf' 'shape'": ("float64", (0,)),
        "output 'leaf' 'magnitude'": ("int64", ()),
        "output 'leaf' 'as_list'": ("bool", ()),
        "output 'loop' 0": ("float64", ()),
        "output 'loop' 1": ("unread", (0,)),
        "output 'set'": ("int64", (2,)),
    }
    assert parts_of(list(np.arange(3.0))) == parts_of(np.arange(3.0)) == parts_of([0.0, 1.0, 2.0])


@given(st.integers(1, 500))
def test_a_sample_spans_its_pool_from_the_start(count):
    order = spanning(count)
    assert sorted(order) == list(range(count))
    assert np.diff(sorted(order[:9]), append=count).max() <= max(1, count / 4)


@pytest.mark.parametrize(
    ("allowed_s", "batches"), [(0, {0}), (1e-9, {0, 30, 31, 99}), (1e9, set(range(100)))]
)
def test_the_least_sample_has_every_length_and_the_last_batch(tmp_path, allowed_s, batches):
    pool = Pool({"x": list(range(100))}, [0] * 30 + [30] + [31] * 69)
    Recorder(tmp_path / "a", allowed_s).sample_pool(pool, lambda batch: [batch["x"]], About())
    assert {case.batch for case in Answer.of(cases.read(tmp_path / "a")).cases} == batches
