"""What it costs to cycle through batches, and what it changes for a large embedding table.

python -m benchmarks.cycling
"""

import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.harness import run
from tests.support.workloads import load_workload

TABLE_ROWS, WIDTH = 2**22, 64
BATCH, IDS_IN_ROW = 256, 64


def embedding():
    """A table of 1 GiB, of which a step reads 4 MiB."""
    import keras

    ids = keras.Input((IDS_IN_ROW,), dtype="int32", name="ids")
    rows = keras.layers.Embedding(TABLE_ROWS, WIDTH)(ids)
    return keras.Model(ids, keras.layers.GlobalAveragePooling1D()(rows))


def cost_of_cycling(batch, pairs=3000, steps=10):
    """Both steps call the same function in one process, in alternating turns."""
    workload = load_workload("mlp", batch=batch)
    function, arguments = workload.function, workload.arguments
    seconds = {workload.step: [], lambda: function(*arguments): []}
    for pair in range(pairs):
        for step in sorted(seconds, key=id, reverse=pair % 2):
            began = time.perf_counter()
            for _ in range(steps):
                step()
            seconds[step].append((time.perf_counter() - began) / steps)
    cycling, repeating = map(np.array, seconds.values())
    ratios = np.log(cycling / repeating)
    low, high = np.expm1(stats.ttest_1samp(ratios, 0).confidence_interval())
    print(
        f"mlp at batch {batch}, {np.median(repeating) * 1e6:.0f} µs a step: cycling adds "
        f"{np.expm1(ratios.mean()):.2%} ({low:.2%} to {high:.2%})"
    )


def effect_on_embedding():
    with tempfile.TemporaryDirectory() as folder:
        one_batch = Path(folder, "one_batch.npz")
        np.savez(
            one_batch, ids=np.random.default_rng(0).integers(TABLE_ROWS, size=(BATCH, IDS_IN_ROW))
        )
        summary = run(
            {
                "base": {"model": f"{__file__}:embedding", "batch": BATCH},
                "variants": {"one batch": {"inputs": str(one_batch)}},
                "measure": {"budget": "90s"},
            }
        )
    for variant in summary["variants"]:
        print(variant["name"], variant["step_ms"], variant["speedup"])


if __name__ == "__main__":
    cost_of_cycling(batch=1)
    cost_of_cycling(batch=32)
    effect_on_embedding()
