"""Each kind of command, from end to end."""

import json
import re
import sys

import pytest

from numabench.analysis.settings_applied import without_effect
from tests.support.bench import BRIEF, by_name, is_gone, warnings_of
from tests.support.synthetic import SyntheticRun

PYTHON = sys.executable
CLOSING = "import subprocess, sys; subprocess.run(sys.argv[1:])"
LOOP = """
    import itertools, sys, time
    import numabench

    now_ns = 0
    time.perf_counter_ns = lambda: now_ns

    def pass_ms(ms):
        global now_ns
        now_ns += ms * 10**6

    def dataset(length):
        for item in itertools.islice(itertools.count(), length):
            pass_ms(2)
            yield item

    next(numabench.steps(iter([1])))
    for epoch in range(int(sys.argv[2])):
        for batch in numabench.steps(dataset(int(sys.argv[3]))):
            pass_ms(int(sys.argv[1]))
        pass_ms(5000)
    sys.exit(int(sys.argv[4]))
"""


def test_an_unchanged_command_is_one_step_with_the_memory_of_its_tree(bench):
    bench.write(
        "tree.py",
        """
        import subprocess, sys, time
        if sys.argv[1:]:
            held = b"x" * (100 << 20)
            print("held", flush=True)
            sys.stdin.read()
            sys.exit()
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        command = [sys.executable, __file__, "child"]
        children = [subprocess.Popen(command, **pipes) for _ in range(2)]
        [child.stdout.readline() for child in children]
        time.sleep(1.5)
        [child.communicate() for child in children]
        open("runs", "a").write(".")
        """,
    )
    [variant] = bench.run(base={"command": [PYTHON, "tree.py"]})["variants"]
    assert (variant["steps"], (bench.folder / "runs").read_text()) == (2, "...")
    assert 200 < variant["peak_rss_mib"] < 260
    assert variant["placement"]["ok"]
    assert {group["schedule"] for group in bench.records("group")} == {"interleaved"}


def test_placeholders_are_filled_and_a_value_stays_one_argument(bench):
    value = "a b; $(touch hacked) 'ü' {batch}"
    bench.write(
        "моя папка/echo args.py", "import json, sys; json.dump(sys.argv[1:], open('args', 'w'))"
    )
    words = "-b={batch} {args.v} {instance}/{instances} {trial_dir} {}"
    command = f"{PYTHON} 'моя папка/echo args.py' {words}"
    bench.run(base={"command": command, "batch": 4, "args": {"v": value}})
    arguments = json.loads((bench.folder / "args").read_text())
    assert arguments == ["-b=4", value, "0/1", str(bench.out / "trials/baseline/2"), "{}"]
    assert not (bench.folder / "hacked").exists()


def test_output_goes_to_the_log_and_children_end_with_the_command(bench):
    script = "head -c 30000000 /dev/zero; for s in '' setsid; do $s sleep 999& echo $!>>pids; done"
    bench.run(base={"command": ["sh", "-c", script]}, measure={"rounds": 1, "min_time": "1ms"})
    pids = list(map(int, (bench.folder / "pids").read_text().split()))
    assert (bench.out / "trials/baseline/1/output.log").stat().st_size == 30_000_000 * len(pids) / 2
    assert all(map(is_gone, pids))


@pytest.mark.parametrize("schedule", ["exclusive", "interleaved"])
def test_steps_makes_each_iteration_a_step_however_long_the_loop(bench, schedule):
    bench.write("loop.py", LOOP)
    summary = bench.run(
        base={
            "command": [
                PYTHON,
                "loop.py",
                "{args.ms}",
                "{args.epochs}",
                "{args.length}",
                "{args.status}",
            ],
            "args": {"ms": 8, "epochs": 1, "length": 10**15, "status": 0},
        },
        variants={
            "epochs": {"args": {"ms": 3, "epochs": 10**9, "length": 7}},
            "short": {"args.length": 30},
            "whole": {"command": "true"},
            "closed": {"command": [PYTHON, "-c", CLOSING, PYTHON, "loop.py", "1", "1", "9", "0"]},
            "too short": {"args.length": 1},
            "ends badly": {"args": {"length": 30, "status": 3}},
            "through a shell": {"command": ["sh", "-c", f"{PYTHON} loop.py 18 1 99999999 0; true"]},
        },
        measure=BRIEF | {"schedule": schedule, "min_time": 1},
    )
    results = by_name(summary)
    for name, ms in {"baseline": 10, "epochs": 5, "short": 10, "through a shell": 20}.items():
        assert (results[name]["step_ms"]["mean"], results[name]["input_wait_ms"]) == pytest.approx(
            (ms, 2)
        )
        assert results[name]["speedup"]["value"] == pytest.approx(10 / ms)
        assert results[name]["peak_rss_mib"] > 5
    assert "cannot be compared" in results["whole"]["reason"]
    assert "close_fds=False" in results["closed"]["reason"]
    assert "give it more steps" in results["too short"]["reason"]
    assert "status 3" in results["ends badly"]["reason"]


def test_a_setting_that_cannot_reach_a_command_is_flagged(bench):
    summary = bench.run(
        base={"command": "true"}, vary={"intra_op": 1, "batch": 2, "args.x": 1, "mode": "training"}
    )
    assert {key for variant in summary["variants"] for key in variant["no_effect"]} == {
        "intra_op",
        "batch",
        "args.x",
        "mode",
    }
    assert len(warnings_of(summary, "unreached")) == 4


def test_a_variant_that_swaps_the_model_for_a_command_is_not_flagged():
    run = SyntheticRun(
        {"base": {"model": "mlp"}, "variants": {"v": {"model": None, "command": "true"}}}
    )
    assert "model" in run.variants["v"].changed
    assert without_effect(run.variants["v"], run.trial("v", [[1]])) == {}


def test_the_users_own_sitecustomize_still_runs(bench):
    bench.write("site/sitecustomize.py", "MARK = 7")
    command = [PYTHON, "-c", "import sitecustomize; assert sitecustomize.MARK == 7"]
    assert bench.run(base={"command": command, "env": {"PYTHONPATH": "site"}})["variants"][0][
        "steps"
    ]


def test_settings_reach_an_unchanged_script_and_an_override_is_named(bench):
    bench.write(
        "train.py",
        """
        import tensorflow as tf
        print("pool", tf.config.threading.get_intra_op_parallelism_threads())
        tf.config.threading.set_inter_op_parallelism_threads(5)
        tf.constant(1) + 1
        """,
    )
    base = {
        "command": [PYTHON, "train.py"],
        "intra_op": 3,
        "inter_op": 1,
        "grappler.remapping": False,
    }
    summary = bench.run(base=base, measure=BRIEF | {"rounds": 1})
    assert "pool 3" in (bench.out / "trials/baseline/1/output.log").read_text()
    [variant] = summary["variants"]
    assert variant["effect"]["tensorflow"]["grappler"] == {"remapping": "OFF"}
    assert variant["no_effect"] == ["inter_op"]
    assert "was set to 1, but 5 was in effect" in warnings_of(summary, "overridden")[0]["message"]


def test_a_fit_script_needs_one_changed_line(bench):
    bench.write(
        "fit.py",
        """
        import itertools, time
        import keras, numpy as np
        import numabench

        time.perf_counter_ns = itertools.count(step=10**7).__next__
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse", steps_per_execution=4)
        x, y = np.ones((80, 4)), np.ones(80)
        options = {"epochs": 10**9, "validation_split": 0.2, "validation_freq": 4}
        model.fit(x, y, batch_size=8, **options, callbacks=[numabench.keras_callback()])
        """,
    )
    base = {"command": [PYTHON, "fit.py"], "batch": 8, "intra_op": 1}
    summary = bench.run(base=base, measure=BRIEF | {"rounds": 1, "min_time": 0.5})
    [variant] = summary["variants"]
    assert warnings_of(summary, "retraced") == []
    assert variant["items_per_s"] == pytest.approx(4 * 800)
    assert (variant["effect"]["tensorflow"]["intra_op"], variant["no_effect"]) == (1, [])
    assert variant["startup"]["trace_s"] > 0


def test_later_trials_of_a_script_are_forked_and_run_it_as_python_would(bench):
    bench.write("scripts/beside.py", "NAME = 'beside'")
    bench.write(
        "scripts/train.py",
        """
        import itertools, json, sys, time
        preloaded = "tensorflow" in sys.modules
        import tensorflow as tf, beside, numabench

        pool = tf.config.threading.get_intra_op_parallelism_threads()
        print(json.dumps([preloaded, __name__, __file__, sys.argv[1:], beside.NAME, pool]))
        time.perf_counter_ns = itertools.count(step=10**7).__next__
        for _ in numabench.steps(range(30)):
            tf.constant(1) + 1
        """,
    )
    base = {"command": [PYTHON, "scripts/train.py", "a b"], "intra_op": 3}
    [variant] = bench.run(base=base, measure=BRIEF | {"min_time": 5})["variants"]
    logs = [(bench.out / f"trials/baseline/{n}/output.log").read_text() for n in (1, 2)]
    fresh, forked = (json.loads(re.search(r"^\[.*\]$", log, re.MULTILINE)[0]) for log in logs)
    assert (fresh[0], forked[0], forked[1:]) == (False, True, fresh[1:])
    assert (variant["status"], variant["rounds"]) == ("ok", 2)
    peaks = [g["trials"][0]["instances"][0]["peak_rss_mib"] for g in bench.records("group")]
    assert peaks[1] == pytest.approx(peaks[0], rel=0.05)


def test_scripts_that_cannot_be_resident_together_run_one_at_a_time(bench):
    bench.write(
        "train.py",
        """
        import fcntl, itertools, time
        import numabench

        lock = open("lock", "w")
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        time.perf_counter_ns = itertools.count(step=10**7).__next__
        for _ in numabench.steps(itertools.count()):
            pass
        """,
    )
    summary = bench.run(base={"command": [PYTHON, "train.py"]}, variants={"v": {}})
    assert [(v["status"], v["rounds"]) for v in summary["variants"]] == [("ok", 2)] * 2
    assert len(warnings_of(summary, "no-room")) == 1
