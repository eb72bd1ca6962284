"""Running a model over all its real rows, and scoring what it returns."""

from __future__ import annotations

import pickle
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from numabench.errors import NumabenchError, abridged, unknown
from numabench.workloads.inputs.pool import Pool
from numabench.workloads.quality.labels import read_labels
from numabench.workloads.quality.metrics import metric_named
from numabench.workloads.spec import LogProgress, Spec, Workload

_DIGITS = 6
"""The digits that are kept of a score, since a run stores one for every row."""


class Scoring(NamedTuple):
    """What a trial is asked to score."""

    metric: str
    labels: str | None
    output: str | None
    baseline_file: str
    """The file in which the baseline's trial saves what the metric keeps of its outputs."""
    is_baseline: bool


def score_rows(
    workload: Workload, spec: Spec, asked: Scoring, log_progress: LogProgress
) -> list[float | None]:
    """Each row's score, or `None` for a row that the model was calibrated on."""
    if workload.pool is None:
        raise NumabenchError("its function returns a step of its own; return a Keras model")
    path = Path(spec.inputs).expanduser()
    labels = read_labels(path, asked.labels) if asked.labels else None
    metric, calibrated = metric_named(asked.metric, labels), []
    log_progress(f"scoring it on {path.name}")
    for part, pool, index, count in _batches(workload, spec):
        done = len(metric.rows)
        if labels is not None and done + count > len(labels):
            raise NumabenchError(f"{path} has more rows than its {len(labels)} labels; add theirs")
        outputs = _chosen(part.named_outputs(pool.batch(index)), asked.output)
        rows = {name: _rows_of(name, one, spec.batch, count, done) for name, one in outputs.items()}
        metric.add(rows if len(rows) > 1 and metric.takes_all_outputs else _only(rows), count)
        seen = workload.calibration_rows
        digests = pool.row_digests(index, spec.batch) if seen else [""] * count
        calibrated += [digest in seen for digest in digests[:count]]
    if labels is not None and len(labels) > len(metric.rows) and not pool.has_more:
        raise NumabenchError(
            f"{path} has {len(labels)} labels for {len(metric.rows)} rows; save one for each row"
        )
    if asked.is_baseline:
        metric.refuse_if_blind()
        Path(asked.baseline_file).write_bytes(pickle.dumps(metric.rows))
    scores = metric.scores(pickle.loads(Path(asked.baseline_file).read_bytes()))
    if all(calibrated):
        raise NumabenchError("it was calibrated on every row; give others as 'quality.calibration'")
    return [None if skip else round(one, _DIGITS) for one, skip in zip(scores, calibrated)]


def _batches(workload: Workload, spec: Spec) -> Iterator[tuple[Workload, Pool, int, int]]:
    """Each batch as a workload, its pool, the index in that, and its number of new rows.

    An `.npz` file that is larger than a pool is read in parts.
    """
    first_row, part = 0, workload
    while pool := part.pool:
        for index in range(len(pool)):
            yield part, pool, index, min(spec.batch, pool.rows - index * spec.batch)
        if not pool.has_more or not spec.inputs.lower().endswith(".npz"):
            return
        first_row += pool.rows
        part = workload.on_other_rows(spec.changed(first_row=first_row))


def _chosen(outputs: dict[str, Any], name: str | None) -> dict[str, Any]:
    """The output that `quality.output` names. For a model with only one, the name is ignored."""
    if name is None or len(outputs) == 1:
        return outputs
    if name not in outputs:
        raise NumabenchError(f"quality.output: {unknown('output', name, outputs)}")
    return {name: outputs[name]}


def _only(outputs: dict[str, Any]) -> Any:
    if len(outputs) != 1:
        raise NumabenchError(
            f"it has the outputs {abridged(list(outputs), 8)}; name one as 'quality.output'"
        )
    return next(iter(outputs.values()))


def _rows_of(name: str, output: Any, batch: int, count: int, done: int) -> Any:
    """The first `count` rows of a batch's output. The others are repeats, which fill it up."""
    array = np.asarray(output)
    if array.dtype.name in ("bfloat16", "float16"):
        array = array.astype(np.float32)
    if array.shape[:1] != (batch,):
        if batch > 1:
            raise NumabenchError(
                f"its {name} has the shape {list(array.shape)}, without the batch of {batch} "
                "first; use 'batch: 1', or choose another 'quality.output'"
            )
        array = array[None]
    if array.dtype.kind == "f":
        for row in (row for row in range(count) if np.isnan(array[row]).any()):
            raise NumabenchError(f"its {name} is NaN for row {done + row + 1}")
    return array[:count]
