"""How often `check` is right about a commit to a Keras training script."""

import json
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from statistics import median

from benchmarks.harness import NUMABENCH, TINY, chosen_parts, git, parser_for

SCRIPT = """
import time
import keras, numabench, numpy as np, tensorflow as tf
from change import EXTRA

class Slower(keras.callbacks.Callback):
    def on_train_batch_begin(self, batch, logs=None):
        self.began = time.perf_counter()

    def on_train_batch_end(self, batch, logs=None):
        end = self.began + (1 + EXTRA) * (time.perf_counter() - self.began)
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


def unchanged():
    return 0


def slower():
    return 0.3


def repository(folder, extra, measure):
    """Make two commits, of which the second lengthens each step by the share `extra`."""
    base = {"command": [sys.executable, "train.py"], "batch": 64}
    (folder / "train.py").write_text(SCRIPT)
    (folder / "s.yaml").write_text(json.dumps({"base": base, "measure": measure}))
    (folder / ".gitignore").write_text("results/\n")
    git(folder, "init", "--quiet")
    for share in (0, extra):
        (folder / "change.py").write_text(f"EXTRA = {share}\n")
        git(folder, "add", ".")
        git(folder, "commit", "--allow-empty", "--message", "Change the step")


def outcome_of_check(folder):
    command = [*NUMABENCH, "check", "s.yaml", "--against", "HEAD~", "--json"]
    said = json.loads(subprocess.run(command, cwd=folder, stdout=subprocess.PIPE).stdout)
    first = said["findings"][0]
    print(f"  {said['outcome']}: {first['ratio'] or first['reason']}", flush=True)
    return said["outcome"]


def main():
    parser = parser_for(__doc__)
    parser.add_argument("--runs", type=int, default=10)
    options, cases = chosen_parts(parser, [unchanged, slower])
    measure = TINY | {"rounds": 1} if options.tiny else {"budget": "90s"}
    for case in cases:
        outcomes, seconds = Counter(), []
        with tempfile.TemporaryDirectory() as folder:
            repository(Path(folder), case(), measure)
            for _ in range(options.runs):
                began = time.monotonic()
                outcomes[outcome_of_check(folder)] += 1
                seconds.append(time.monotonic() - began)
        times = f"median {median(seconds):.0f} s, at most {max(seconds):.0f} s"
        print(f"{case.__name__}: {dict(outcomes)}, {times}", flush=True)


if __name__ == "__main__":
    main()
