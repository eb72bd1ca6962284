"""How often `check` is right, on real commits.

python -m benchmarks.gate [CASE ...] [--runs N] [--commit COMMIT]
"""

import argparse
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from contextlib import nullcontext
from pathlib import Path
from statistics import median

from benchmarks.harness import NUMABENCH, competitor, use_commit

UNCHANGED, SLOWER = {}, {"extra": 0.1}
CASES = {
    "unchanged": (UNCHANGED, False),
    "slower": (SLOWER, False),
    "memory": ({"hold_mib": 140}, False),
    "unchanged-busy": (UNCHANGED, True),
    "slower-busy": (SLOWER, True),
    "script-unchanged": (UNCHANGED, False),
    "script-slower": ({"extra": 0.3}, False),
}
SCENARIO = "base: {model: 'work.py:build'}\nmeasure: {budget: 2m}\n"
SCRIPT_SCENARIO = json.dumps(
    {"base": {"command": [sys.executable, "train.py"], "batch": 64}, "measure": {"budget": "90s"}}
)
WORKLOAD = """
from change import CHANGE
from planted import planted

def build():
    return planted(**CHANGE)

if __name__ == "__main__":
    import pyperf
    pyperf.Runner().bench_func("step", build())
"""
SCRIPT = """
import time
import keras, numabench, numpy as np, tensorflow as tf
from change import CHANGE

class Slower(keras.callbacks.Callback):
    def on_train_batch_begin(self, batch, logs=None):
        self.began = time.perf_counter()

    def on_train_batch_end(self, batch, logs=None):
        end = self.began + (1 + CHANGE.get("extra", 0)) * (time.perf_counter() - self.began)
        while time.perf_counter() < end:
            pass

images, labels = np.random.rand(6400, 28, 28, 1).astype("f"), np.random.randint(10, size=6400)
data = tf.data.Dataset.from_tensor_slices((images, labels)).repeat(10)  # As long as MNIST.
data = data.shuffle(1024).batch(64).prefetch(2)
model = keras.Sequential([
    keras.Input((28, 28, 1)),
    keras.layers.Conv2D(16, 3, activation="relu"),
    keras.layers.MaxPooling2D(),
    keras.layers.Conv2D(32, 3, activation="relu"),
    keras.layers.Flatten(),
    keras.layers.Dense(10, "softmax"),
])
model.compile("adam", "sparse_categorical_crossentropy")
model.fit(data, epochs=1000, verbose=0, callbacks=[Slower(), numabench.keras_callback()])
"""


def repository(folder, change, scenario):
    """The last commit makes the change, in a module that the workload imports."""
    shutil.copy(Path(__file__).with_name("planted.py"), folder)
    (folder / "work.py").write_text(WORKLOAD)
    (folder / "train.py").write_text(SCRIPT)
    (folder / "s.yaml").write_text(scenario)
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    call(folder, "git", "init")
    for content in (UNCHANGED, change):
        (folder / "change.py").write_text(f"CHANGE = {content}\n")
        call(folder, "git", "add", ".")
        call(folder, "git", *identity, "commit", "--allow-empty", "-m", "change")


def call(folder, *command):
    return subprocess.run(command, cwd=folder, capture_output=True, text=True).stdout


def with_numabench(folder):
    said = json.loads(call(folder, *NUMABENCH, "check", "s.yaml", "--against", "HEAD~", "--json"))
    print(f"  {said['outcome']}: {said['findings'][0]['ratio']}", flush=True)
    return said["outcome"]


def with_pyperf(folder):
    """Three processes a side take about as long as a check does."""
    for side, revision in (("old", "HEAD~"), ("new", "HEAD")):
        call(folder, "git", "restore", f"--source={revision}", "change.py")
        (folder / f"{side}.json").unlink(missing_ok=True)
        call(folder, sys.executable, "-B", "work.py", "-p", "3", "-l", "20", "-o", f"{side}.json")
    compare = ["-m", "pyperf", "compare_to", "old.json", "new.json", "--min-speed=5"]
    said = call(folder, sys.executable, *compare)
    assert said
    return "regression" if "slower" in said else "pass"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", help="one such as pyperf:slower is for the rival")
    parser.add_argument("--runs", type=int, default=10)
    parser.add_argument("--commit", help="measure the numabench of this commit")
    options = parser.parse_args()
    use_commit(options.commit)
    for case in options.cases or [*CASES, "pyperf:unchanged", "pyperf:slower"]:
        rival, _, name = case.rpartition(":")
        change, busy = CASES[name]
        outcomes, seconds = Counter(), []
        with tempfile.TemporaryDirectory() as folder, competitor() if busy else nullcontext():
            repository(Path(folder), change, SCRIPT_SCENARIO if "script" in name else SCENARIO)
            for _ in range(options.runs):
                began = time.monotonic()
                outcomes[(with_pyperf if rival else with_numabench)(Path(folder))] += 1
                seconds.append(time.monotonic() - began)
        times = f"median {median(seconds):.0f} s, at most {max(seconds):.0f} s"
        print(f"{case}: {dict(outcomes)}, {times}", flush=True)


if __name__ == "__main__":
    main()
