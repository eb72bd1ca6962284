"""What int8 gains and costs, and how often the limit on quality is fooled.

python -m benchmarks.quality simulation [RUNS]
python -m benchmarks.quality fashion [ROWS]     needs Debian's dataset-fashion-mnist
python -m benchmarks.quality timing [MODEL] [BUDGET]
python -m benchmarks.quality search [SCENARIO] [BUDGET]    needs the download of docs/quality.md
"""

import gzip
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml

from benchmarks.harness import NUMABENCH, TREE, run
from tests.support.scored import JUST_UNDER, LOSSES, share_of_wins

FASHION = Path("/usr/share/datasets/fashion-mnist")
RUNTIMES = ["onnxruntime", "openvino", "litert"]


def simulation(runs="1000"):
    """How often a faster variant wins, by what it truly keeps, under a limit of 99%."""
    print("loss | rows | one at 98.99% | any of six at 98.99% | one at 100%")
    cases = [(1, JUST_UNDER), (6, JUST_UNDER), (1, 1)]
    for loss in LOSSES:
        for rows in (500, 5000):
            shares = [share_of_wins(loss, rows, *case, int(runs)) for case in cases]
            print(loss, rows, *(f"{share:.1%}" for share in shares), sep=" | ", flush=True)


def fashion(rows="10000"):
    """Train a small convolutional network, and score it in float32 and int8 in each runtime."""
    import keras

    def read(name, offset):
        return np.frombuffer(
            gzip.decompress((FASHION / name).read_bytes()), np.uint8, offset=offset
        )

    def split(name, count):
        images = read(f"{name}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28, 1)[:count]
        return images / np.float32(255), read(f"{name}-labels-idx1-ubyte.gz", 8)[:count]

    train, test = split("train", 3 * int(rows)), split("t10k", int(rows))
    keras.utils.set_random_seed(0)
    layers = keras.layers
    model = keras.Sequential([keras.Input((28, 28, 1))])
    for filters in (32, 64):
        model.add(layers.Conv2D(filters, 3, activation="relu"))
        model.add(layers.MaxPooling2D())
    for layer in (layers.Flatten(), layers.Dense(128, activation="relu"), layers.Dense(10)):
        model.add(layer)
    model.compile("adam", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    model.fit(*train, batch_size=64, epochs=2, verbose=0)
    by_hand = np.mean(model.predict(test[0], verbose=0).argmax(axis=1) == test[1])
    print(f"accuracy by Keras's predict: {by_hand:.4f}")
    with tempfile.TemporaryDirectory() as folder:
        model.save(f"{folder}/fashion.keras")
        np.savez(f"{folder}/test.npz", images=test[0], label=test[1])
        np.savez(f"{folder}/train.npz", images=train[0][:512])
        scenario = {
            "directory": folder,
            "base": {"model": "fashion.keras", "inputs": "test.npz", "batch": 32},
            "sweep": {"runtime": RUNTIMES, "precision": ["float32", "int8"]},
            "quality": {"labels": "label", "calibration": "train.npz"},
            "measure": {"rounds": 6 if int(rows) > 2000 else 1, "min_time": int(rows) / 20_000},
        }
        show(run(scenario))


def timing(model="resnet50", budget="2m"):
    """int8 in each runtime against TensorFlow's defaults, on made-up inputs."""
    variants = {name: {"runtime": name, "precision": "int8"} for name in RUNTIMES}
    measure = {"budget": budget, "rounds": 6}
    show(run({"base": {"model": model}, "variants": variants, "measure": measure}))


def search(scenario=TREE / "scenarios/sst2/sst2.yaml", budget="15m"):
    """Search every precision, score the winner by hand, and race it against float32's launches."""
    with tempfile.TemporaryDirectory() as folder:
        options = ["--lower-precision", "--set", "sweep=null", "--budget", budget, "-o", folder]
        subprocess.run([*NUMABENCH, "tune", scenario, *options], check=True)
        summary = json.loads(Path(folder, "summary.json").read_text())
        directory = Path(scenario).resolve().parent
        for variant in summary["variants"]:
            by_hand = accuracy_by_hand(variant, directory)
            print(f"{variant['name']}: {variant['quality']['score']:.6f}, by hand {by_hand:.6f}")
        best = yaml.safe_load(Path(folder, "best.yaml").read_text())

    launches = [{}, {"intra_op": 1}, {"instances": "fill", "cores": 1}]
    unset = dict.fromkeys(best["base"].keys() - {"model", "inputs"})
    variants = {
        f"float32 in {runtime}, {launch}": unset | {"runtime": runtime} | launch
        for runtime in RUNTIMES[:2]
        for launch in launches
    }
    best["measure"] = {"rounds": 6, "min_time": 1}
    race = run(best | {"directory": str(directory), "variants": variants})
    rival = max(race["variants"][1:], key=lambda one: one["speedup"]["value"])
    value, high, low = (1 / rival["speedup"][key] for key in ("value", "low", "high"))
    print(f"the winner over {rival['name']}: {value:.2f} ({low:.2f}–{high:.2f})")


def accuracy_by_hand(variant, directory):
    """A plain loop over the rows, through the printed recipe and without numabench."""
    program = f"""{variant["recipe"]["python"]}
import json, numpy as np
rows = [json.loads(line) for line in open({variant["settings"]["inputs"]!r})]
labels = [row.pop('label') for row in rows]
array = lambda value: np.array([value], np.float32 if isinstance(value[0], float) else np.int64)
outputs = [step({{name: array(value) for name, value in row.items()}})[0] for row in rows]
print(np.mean([output.argmax() == label for output, label in zip(outputs, labels)]))"""
    return float(subprocess.check_output([sys.executable, "-c", program], cwd=directory))


def show(summary):
    def spelt(one, scale=1):
        return "{:.2f} ({:.2f}–{:.2f})".format(*(scale * (x or np.nan) for x in one.values()))

    print(summary["machine"]["cpu"], "- the winner is", summary["winner"])
    for variant in summary["variants"]:
        cells = [variant["reason"] or spelt(variant["speedup"])]
        if quality := variant["quality"]:
            cells += [f"{quality['score']:.4f}", spelt(quality["kept"], 100)]
        if made := variant["quantised"]:
            recipe = variant["settings"]["int8_recipe"]
            cells.append(f"{recipe}, {made['int8_kernels']} of {made['kernels']} kernels")
        print(variant["name"], *cells, sep=" | ")


if __name__ == "__main__":
    parts = {one.__name__: one for one in (simulation, fashion, timing, search)}
    parts[sys.argv[1]](*sys.argv[2:])
