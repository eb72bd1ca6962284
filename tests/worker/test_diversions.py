"""A run leaves a script's caches and checkpoints as it found them."""

import os
import sys

from tests.support.bench import BRIEF

SAVING = """
    import itertools, os, pathlib, pickle, shutil, sys, tempfile, time
    import numabench

    assert not os.path.exists("new.ckpt") and open("last.pth").read() == "real"
    with open("last.tmp", "w") as file:
        file.write("trial")
    os.replace("last.pth", "previous.pth")
    os.replace("last.tmp", "last.pth")
    shutil.copyfile("last.pth", "best.pth.tar")
    assert pathlib.Path("best.pth.tar").read_text() == "trial"
    assert pathlib.Path("previous.pth").read_text() == "real"
    os.rename("safe.pt", "safe.bak")
    pathlib.Path("safe.pt").write_text("trial")
    os.remove("safe.bak")
    with open("grown.h5", "a") as file:
        file.write(" and more")
    assert open("grown.h5").read() == "real and more"
    shutil.rmtree("pickled")
    pathlib.Path("old/epoch-1.pt").unlink()
    shutil.rmtree("old")
    os.makedirs("old")
    with tempfile.TemporaryDirectory() as folder:
        os.system(f"echo passing >{folder}/other.pt")
    assert not os.path.exists(folder)
    pathlib.Path("state.pkl").write_bytes(pickle.dumps(1))
    with tempfile.NamedTemporaryFile(suffix=".pt") as temporary:
        pathlib.Path(temporary.name).write_text("passing")
        assert temporary.read() == b"passing"
    pathlib.Path(sys.argv[1], "kept.pt").write_text("trial")
    pathlib.Path("log.txt").write_text("trial")
    half_written = open("new.ckpt", "w")
    time.perf_counter_ns = itertools.count(step=10**7).__next__
    for _ in numabench.steps(itertools.count()):
        pass
"""


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def test_a_script_sees_what_it_saves_and_the_users_checkpoints_stay(bench):
    work = bench.write("work/train.py", SAVING).parent
    for name in ("last.pth", "previous.pth", "best.pth.tar", "old/epoch-1.pt", "state.pkl"):
        bench.write(f"work/{name}", "real")
    for name in ("safe.pt", "grown.h5", "pickled/params.pkl"):
        bench.write(f"work/{name}", "real")
    before = contents(work)
    bench.scenario(directory="work", base={"command": [sys.executable, "train.py", "{trial_dir}"]})
    done = bench.cli("run", "s.yaml", "-o", "out")
    assert done.returncode == 0, done.stderr
    assert contents(work) == before | {"log.txt": b"trial"}
    assert set(contents(bench.out / "trials/baseline")) == {"1/kept.pt", "2/kept.pt"}
    assert "kept from changing best.pth.tar, " in done.stdout
    assert "steps/s" in done.stdout
    assert "set 'batch'" in done.stdout


IN_TENSORFLOW = """
    import glob, itertools, sys, time
    import keras, tensorflow as tf
    import numabench

    model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1)])
    model.save("real.keras")
    assert (keras.models.load_model("real.keras").get_weights()[0] == model.get_weights()[0]).all()
    model.save_weights("real.weights.h5")
    state = tf.train.Checkpoint(step=tf.Variable(7))
    state.read(state.write("real")).assert_consumed()
    state.save("fresh/ckpt")
    tf.saved_model.save(state, "saved")
    for folder in ("managed", "fresh-managed"):
        manager = tf.train.CheckpointManager(state, folder, max_to_keep=1)
        assert (folder == "managed") == bool(manager.latest_checkpoint)
        manager.save(), manager.save()
    assert "/out/" in keras.callbacks.BackupAndRestore("backup").backup_dir

    data = iter(tf.data.Dataset.range(10**9).cache("features"))
    next(numabench.steps(iter([next(data)])))  # Or a trial would wait for the first epoch to end.
    assert glob.glob(".numabench-*/*.lockfile")
    time.perf_counter_ns = itertools.count(step=10**7).__next__
    for _ in numabench.steps(data):
        pass
"""


def test_trials_that_end_in_the_first_epoch_leave_no_lock_and_spare_every_checkpoint(bench):
    work = bench.write("work/train.py", IN_TENSORFLOW).parent
    for name in ("real.keras", "real.weights.h5", "real.index", "saved/saved_model.pb"):
        bench.write(f"work/{name}", "real")
    for name in ("managed/ckpt-1.index", "managed/ckpt-1.data-00000-of-00001"):
        bench.write(f"work/{name}", "real")
    paths = ("model_checkpoint_path", "all_model_checkpoint_paths")
    bench.write("work/managed/checkpoint", "".join(f'{key}: "ckpt-1"\n' for key in paths))
    before = contents(work)
    base = {"command": [sys.executable, "train.py"], "batch": 32}
    [variant] = bench.run(directory="work", base=base, measure=BRIEF)["variants"]
    assert (variant["status"], variant["rounds"], variant["unit"]) == ("ok", 2, "items")
    assert contents(work) == before
    assert not [name for name in os.listdir(work) if name.startswith(".")]  # noqa: PTH208
