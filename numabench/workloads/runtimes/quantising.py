"""Making the int8 form of a model that a runtime has loaded, with that runtime's own quantiser."""

from __future__ import annotations

import inspect
import json
import math
import os
import pickle
from importlib import metadata
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from numabench.errors import NumabenchError, counted
from numabench.workloads.cache import filling, folder_for
from numabench.workloads.catalog import Source
from numabench.workloads.inputs.pool import Batch
from numabench.workloads.inputs.row_digests import row_digests
from numabench.workloads.runtimes.backend import CALIBRATION_FILE, RuntimeModel, load
from numabench.workloads.runtimes.int8 import AUTO, INT8_RECIPES, cpu_flags, default_recipe
from numabench.workloads.runtimes.registry import RUNTIMES, install_advice
from numabench.workloads.spec import Fields, LogProgress, Spec, Workload

_CALIBRATION_ROWS = 128
"""How many rows calibrate a model. The quantisers advise from 100 to 300."""
_MOST_SET_ASIDE = 0.1
"""The largest share of `inputs` that may calibrate a model, since those rows cannot score it."""


class _Calibration(NamedTuple):
    batches: list[Batch]
    digests: list[str]
    origin: str | None


def quantise(
    model: Workload,
    spec: Spec,
    recipe: str,
    calibration_file: str | None,
    cache: Path,
    log_progress: LogProgress,
) -> Fields:
    """Returns the `folder` that trials run from, and the fields of a `plan.records.Quantised`."""
    assert isinstance(model, RuntimeModel)
    runtime = RUNTIMES[spec.runtime]
    if advice := install_advice(spec.runtime, Source(spec.source), quantises=True):
        raise NumabenchError(advice)
    if model.about_answer.precision != "float32":
        raise NumabenchError(
            f"{spec.model} is in {model.about_answer.precision}; give the original"
        )
    if not (float_kernels := model.kernels()):
        raise NumabenchError("it has no matrix product or convolution to quantise")
    if recipe == AUTO:
        recipe = default_recipe(runtime.int8_recipes, float_kernels, cpu_flags())
    rows = _Calibration([], [], None)
    if INT8_RECIPES[recipe].is_static:
        rows = _calibration_rows(model, spec, calibration_file)

    source = Path(spec.converted or "")
    about = f"{source.name} {recipe} {INT8_RECIPES[recipe]} {metadata.version(runtime.quantiser)}"
    # With numabench's own quantising code in the key, a fix to it reaches cached models.
    files = [*model.files, Path(__file__), Path(inspect.getfile(type(runtime)))]
    key = chain([about.encode(), pickle.dumps(rows.digests)], map(Path.read_bytes, files))
    folder = folder_for(cache / f"{spec.runtime}-int8", key)
    if not folder.exists():
        log_progress(f"quantising the model for {runtime.title} ({recipe})")
        with filling(folder) as ready:
            target = ready / runtime.file_name
            runtime.quantise(model.path, target, INT8_RECIPES[recipe], rows.batches)
            (ready / CALIBRATION_FILE).write_text(json.dumps(rows.digests))
            for file in set(source.iterdir()) - set(model.files):
                os.link(file, ready / file.name)

    kernels = load(spec.changed(converted=str(folder))).kernels()
    if not (in_int8 := sum(kernel.is_int8 for kernel in kernels)):
        raise NumabenchError(f"after the recipe '{recipe}', none of its kernels ran in int8")
    return {
        "folder": str(folder),
        "recipe": recipe,
        "int8_kernels": in_int8,
        "kernels": len(kernels),
        "calibration": rows.origin,
    }


def _calibration_rows(model: RuntimeModel, spec: Spec, file: str | None) -> _Calibration:
    """The batches to calibrate on, from all over the pool, since a file may be sorted by class."""
    pool = (model.on_other_rows(spec.changed(inputs=file)) if file else model).pool
    available = len(pool)
    if pool.rows and not file:
        available = max(1, int(_MOST_SET_ASIDE * len(pool)))
    count = min(available, math.ceil(_CALIBRATION_ROWS / spec.batch))
    indices = [number * len(pool) // count for number in range(count)]
    digests = sorted({one for index in indices for one in row_digests(pool, index, spec.batch)})
    origin = "made-up inputs"
    if pool.rows:
        origin = f"{counted(len(digests), 'row')} of {Path(file or spec.inputs).name}"
    return _Calibration([model.feed(pool.batch(index)) for index in indices], digests, origin)
