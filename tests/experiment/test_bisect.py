"""`numabench bisect` on real repositories, and its odds on invented measurements."""

import json
import subprocess
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from numabench.analysis.regression.bisection import Odds
from numabench.errors import NumabenchError
from numabench.sources.git import commit_of, commits_between
from numabench.store.reading import read_run
from tests.support.stored import command

SLEEPLESS = "import plain\nbuild = lambda: plain.fixed({ms}, jitter=0.005)\n"
BROKEN = "raise ImportError('broken')\n"
FAST, SLOW = SLEEPLESS.format(ms=9), SLEEPLESS.format(ms=10)


def git(bench, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=bench.folder, text=True)


def history(bench, versions):
    git(bench, "init")
    bench.write(".gitignore", "out\n__pycache__\n")
    bench.scenario(base={"model": "work.py:build"}, measure={"min_time": 0.2})
    for number, version in enumerate(versions):
        bench.write("work.py", f"{version}# {number}\n")
        git(bench, "add", ".")
        git(bench, "commit", "-m", f"Change {number}")
    return git(bench, "rev-list", "--reverse", "HEAD").split()


def bisect(bench, commits, *options):
    return bench.cli("bisect", "s.yaml", "--good", commits[0], "-o", "out", *options)


def test_the_first_slow_commit_is_named_past_a_broken_one_and_the_tree_is_left_alone(bench):
    commits = history(bench, [FAST] * 4 + [BROKEN] * 3 + [FAST] * 2 + [SLOW] * 6)
    bench.write("work.py", "unsaved work")
    done = bisect(bench, commits)
    found = json.loads((bench.out / "bisect.json").read_text())
    assert (done.returncode, found["commit"], found["candidates"]) == (0, commits[9], [commits[9]])
    assert found["ratio"]["value"] == pytest.approx(0.9, abs=0.01)
    assert "(Change 9) is the first commit that is more than 5% slower" in done.stdout
    assert git(bench, "status", "--porcelain") == " M work.py\n"


def test_an_undecided_bisection_names_the_options_that_finish_it(bench, capsys, monkeypatch):
    commits = history(bench, [FAST] * 9 + [SLOW] * 6)
    monkeypatch.chdir(bench.folder)
    arguments = ["bisect", "s.yaml", "--good", commits[0], "-o", "out"]
    with monkeypatch.context() as patch:  # However slow the machine, it ends after one round.
        patch.setattr("numabench.analysis.scheduling.scheduler.most_rounds", lambda _: 1)
        done = command(capsys, *arguments)
    assert (done.status, "with -o out --resume --more 30s." in " ".join(done.out.split())) == (
        3,
        True,
    )
    before = bench.records("group")
    done = command(capsys, *arguments, "--resume", "--more", "10m", "--json")
    assert (done.status, json.loads(done.out)["commit"]) == (0, commits[9])
    assert bench.records("group")[: len(before)] == before


def test_a_regression_that_only_sustained_trials_show_is_found(bench):
    fast, hot = (f"import plain\nbuild = lambda: plain.cooling({ms})\n" for ms in (None, 16))
    commits = history(bench, [fast] * 3 + [hot] * 3)
    assert json.loads(bisect(bench, commits, "--json").stdout)["commit"] == commits[3]


def test_a_commit_that_leaves_its_work_to_a_thread_is_named(bench):
    whole, unfinished = (
        f"import plain\nbuild = lambda: plain.unfinished({s})\n" for s in (0, 0.15)
    )
    commits = history(bench, [whole] * 2 + [unfinished] * 2)
    done = bisect(bench, commits)
    assert "(Change 2) is the first commit that cannot be timed" in " ".join(done.stdout.split())


def test_each_commit_has_its_own_scenario_and_those_before_it_have_its_first(bench):
    git(bench, "init")
    bench.write(".gitignore", "out\n__pycache__\n")
    for number, ms in enumerate([None, 9, 9, 30, 30]):
        if ms:
            base = {"model": "plain.py:fixed", "args": {"ms": ms, "jitter": 0.005}}
            bench.scenario(base=base, measure={"min_time": 0.2})
        git(bench, "add", ".")
        git(bench, "commit", "--allow-empty", "-m", f"Change {number}")
    commits = git(bench, "rev-list", "--reverse", "HEAD").split()
    assert json.loads(bisect(bench, commits, "--json").stdout)["commit"] == commits[3]


@pytest.mark.preloads_tensorflow
def test_each_commit_runs_its_own_converted_model(bench, capsys, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(bench.folder / "out-cache"))
    model = (
        "import keras\nbuild = lambda: keras.Sequential("
        "[keras.Input([8]), keras.layers.Dense({0}), keras.layers.Dense({0})])\n"
    )
    commits = history(bench, [model.format(4), model.format(2048)])
    monkeypatch.setattr("numabench.analysis.scheduling.scheduler.most_rounds", lambda _: 1)
    arguments = ["s.yaml", "--good", commits[0], "-o", "out", "--set", "base.runtime=litert"]
    command(capsys, "bisect", *arguments)
    good, bad = (Path(v.compiled, "model.tflite") for v in read_run(bench.out).variants.values())
    assert bad.stat().st_size > 2048 * 2048 * 4 > 100 * good.stat().st_size


def test_a_shallow_clone_is_told_to_fetch_the_commits_between(bench, tmp_path_factory):
    history(bench, [FAST] * 3)
    git(bench, "tag", "--annotate", "--message=old", "v1.4", "HEAD~2")
    clone = tmp_path_factory.mktemp("clone")
    git(bench, "clone", "--depth=1", "--no-tags", bench.folder.as_uri(), str(clone))

    def follow_advice(attempt):
        with pytest.raises(NumabenchError) as refusal:
            attempt()
        subprocess.run(str(refusal.value).partition("run: ")[2], shell=True, cwd=clone, check=True)
        return attempt()

    follow_advice(lambda: commit_of(clone, "v1.4"))
    assert len(follow_advice(lambda: commits_between(clone, "v1.4", "HEAD"))) == 2


def test_no_commit_is_named_where_none_is_slow(bench):
    done = bisect(bench, history(bench, [FAST] * 4 + [SLEEPLESS.format(ms=9.1)] * 4), "--json")
    assert (done.returncode, json.loads(done.stdout)["candidates"]) == (0, [])


def test_a_broken_commit_just_before_the_slow_one_stays_a_candidate(bench):
    commits = history(bench, [FAST, FAST, BROKEN, SLOW])
    done = bisect(bench, commits, "--json")
    found = json.loads(done.stdout)
    assert (done.returncode, found["commit"], found["candidates"]) == (3, None, commits[2:])


def test_ends_that_make_no_sense_are_refused(bench):
    commits = history(bench, [BROKEN, FAST])
    assert "cannot run" in bisect(bench, commits).stderr
    done = bisect(bench, commits[1:], "--bad", commits[0])
    assert (done.returncode, "is not an ancestor" in done.stderr) == (2, True)


@pytest.mark.preloads_tensorflow
def test_it_ends_with_the_op_that_got_slower(bench):
    step = (
        "import time, tensorflow as tf\n"
        "nap = lambda: time.sleep({}) or 1.0\n"
        "build = lambda: tf.function(lambda: tf.numpy_function(nap, [], tf.float64, name='nap'))\n"
    )
    commits = history(bench, [step.format(0.002), step.format(0.05)])
    done = bisect(bench, commits, "--set", "measure.long_trial=20")
    assert done.stdout.partition("The ops that got slower:")[2].split()[6] == "nap"


@given(st.integers(1, 200), st.data())
def test_the_odds_find_the_commit_in_spite_of_wrong_answers(commits, data):
    first_slow = data.draw(st.integers(0, commits))
    random, logits = np.random.default_rng(first_slow), {}
    for _ in range(60):
        odds = Odds.given(commits, {n: 1 / (1 + np.exp(-x)) for n, x in logits.items()})
        for index in odds.probes(4):
            says_slow = (index >= first_slow) != (random.random() < 0.1)
            logits[index] = np.clip(logits.get(index, 0) + (2 if says_slow else -2), -12, 12)
    assert odds.sure_of == first_slow
