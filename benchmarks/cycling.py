"""What it costs to cycle through batches, and what it changes for a large embedding table."""

import tempfile
import time
from pathlib import Path

import numpy as np
from scipy import stats

from benchmarks.harness import TINY, chosen_parts, parser_for, run
from tests.support.workloads import load_workload

TABLE_ROWS, WIDTH = 2**22, 64
BATCH, IDS_IN_ROW = 256, 64


def embedding(table_rows):
    """With `TABLE_ROWS`, a table of 1 GiB, of which a step reads 4 MiB."""
    import keras

    ids = keras.Input((IDS_IN_ROW,), dtype="int32", name="ids")
    rows = keras.layers.Embedding(table_rows, WIDTH)(ids)
    return keras.Model(ids, keras.layers.GlobalAveragePooling1D()(rows))


def cost(tiny):
    for batch in (1, 32):
        _cost_at(batch, pairs=5 if tiny else 3000)


def _cost_at(batch, pairs, steps=10):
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


def table(tiny):
    table_rows = 1000 if tiny else TABLE_ROWS
    with tempfile.TemporaryDirectory() as folder:
        one_batch = Path(folder, "one_batch.npz")
        np.savez(
            one_batch, ids=np.random.default_rng(0).integers(table_rows, size=(BATCH, IDS_IN_ROW))
        )
        summary = run(
            {
                "base": {
                    "model": f"{__file__}:embedding",
                    "batch": BATCH,
                    "args": {"table_rows": table_rows},
                },
                "variants": {"one batch": {"inputs": str(one_batch)}},
                "measure": TINY | {"rounds": 1} if tiny else {"budget": "90s"},
            }
        )
    for variant in summary["variants"]:
        print(variant["name"], variant["step_ms"], variant["speedup"])


if __name__ == "__main__":
    options, parts = chosen_parts(parser_for(__doc__), [cost, table])
    for part in parts:
        part(options.tiny)
