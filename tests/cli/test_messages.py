"""Messages about a misplaced option, a quoted error, weights, and a variant without figures."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from numabench.answers.matching import its, off_by
from numabench.errors import quoted
from numabench.runner.processes.failures import log_tail
from numabench.store.records import Placement
from tests.support.stored import command, store


@pytest.mark.parametrize("name", ["run", "plan", "tune", "check", "bisect", "init"])
def test_a_scripts_own_option_is_pointed_to_the_double_dash(capsys, name):
    done = command(capsys, name, "t.py", "--epochs=hunter2")
    assert done.status == 2
    assert f"numabench {name} t.py -- --epochs ..." in done.err
    assert "hunter2" not in done.err
    assert " -- --epochs" not in command(capsys, name, "s.yaml", "--epochs", "1").err


def test_weights_take_a_plural_verb():
    assert off_by("weights", 0.5, 0.01).startswith(
        "its weights are off by 50.00% of how much a step"
    )
    assert off_by("weights", 1, 1, one_value=True).startswith("a value of its weights is off")
    assert [its(name, "has") for name in ("weights", "output 'weights'")] == [
        "its weights have",
        "its output 'weights' has",
    ]


@given(st.lists(st.from_regex("[a-z]{1,20}", fullmatch=True), min_size=1), st.integers(50, 200))
def test_a_quote_has_whole_words_and_keeps_both_ends(words, most):
    short = quoted("\n ".join(words), most).split(" ")
    assert set(short) <= {*words, "..."}
    assert (short[0], short[-1]) == (words[0], words[-1])
    assert len(" ".join(short)) <= most + len(" ... ")


TENSOR = np.random.default_rng(0).normal(size=(2, 20, 20))


@pytest.mark.parametrize(
    "values", [TENSOR, TENSOR.tolist(), 1e-9 * TENSOR, TENSOR > 0, np.ones((99, 99), int)]
)
def test_a_tensors_values_do_not_crowd_out_the_cause(values, tmp_path):
    message = (
        f"ValueError: got {values}, which is not of the shape [1, 224, 224, 3]. It is {values}"
    )
    log = tmp_path / "log"
    log.write_text(message)
    for said in (quoted(message, 300), *log_tail(log)):
        assert said.startswith("ValueError: got [[")
        assert "which is not of the shape [1, 224, 224, 3]" in said


def test_a_short_list_of_long_numbers_is_left_whole():
    """A pattern that can split a number in several ways would backtrack for hours on this."""
    message = f"cannot reshape {[10**18] * 9}"
    assert quoted(message, 400) == message


def test_the_end_of_a_long_line_starts_with_a_word(tmp_path):
    (tmp_path / "log").write_text("somewhere " * 10_000 + "the cause")
    [line] = log_tail(tmp_path / "log")
    assert set(line.split()) == {"...", "somewhere", "the", "cause"}


@pytest.mark.filterwarnings("error")
@pytest.mark.renders_plots
def test_history_draws_a_variant_whose_figures_were_never_trusted(tmp_path, capsys):
    astray = {"astray": {"series": {"placement": Placement(frozenset({0}), 1, None, {})}}}
    for day in range(2):
        store(tmp_path / str(day), {"baseline": 10, "astray": 5, "good": 8}, day=day, fields=astray)
    done = command(capsys, "history", tmp_path)
    assert (done.status, done.err) == (0, f"report: {tmp_path / 'history.html'}\n")
    [svg] = tmp_path.glob("plots/*.svg")
    assert all(f">{label}<" in svg.read_text() for label in ("astray (no figures)", "good"))
