"""Running a model over all its real rows, and scoring what it returns."""

from __future__ import annotations

import hashlib
import pickle
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from numabench.errors import NumabenchError, abridged, unknown
from numabench.workloads.inputs.pool import Pool
from numabench.workloads.inputs.row_digests import row_digests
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
    keep: float
    baseline_file: str
    """The file in which the baseline's trial saves what the metric keeps of its outputs."""
    is_baseline: bool


class Scored(NamedTuple):
    """What a trial has found. The first three are fields of a `plan.records.RowScores`."""

    rows: list[float | None]
    distinct: float
    unscored_outputs: list[str]
    file_digest: str
    labels_digest: str | None


def score_rows(workload: Workload, spec: Spec, asked: Scoring, log_progress: LogProgress) -> Scored:
    if workload.pool is None:
        raise NumabenchError("its function returns a step of its own; return a Keras model")
    path = Path(spec.inputs).expanduser()
    labels = read_labels(path, asked.labels) if asked.labels else None
    metric, digests = metric_named(asked.metric, labels), []
    log_progress(f"scoring it on {path.name}")
    for part, pool, index, count in _batches(workload, spec):
        done = len(metric.rows)
        if labels is not None and done + count > len(labels):
            raise NumabenchError(f"{path} has more rows than its {len(labels)} labels; add theirs")
        outputs = part.named_outputs(pool.batch(index))
        rows = {
            n: _rows_of(n, outputs[n], spec.batch, count, done) for n in _chosen(outputs, asked)
        }
        metric.add(rows if len(rows) > 1 and metric.takes_all_outputs else _only(rows), count)
        digests += row_digests(pool, index, count)
    if labels is not None and len(labels) > len(digests):
        raise NumabenchError(
            f"{path} has {len(labels)} labels for {len(digests)} rows; save one for each row"
        )
    if asked.is_baseline:
        metric.refuse_if_blind(asked.keep)
        Path(asked.baseline_file).write_bytes(pickle.dumps(metric.rows))
    baseline = pickle.loads(Path(asked.baseline_file).read_bytes())
    metric.refuse_if_inflated(baseline, asked.keep)
    scores = metric.scores(baseline)
    seen = workload.calibration_rows
    if not (fresh := [digest for digest in digests if digest not in seen]):
        raise NumabenchError("it was calibrated on every row; give others as 'quality.calibration'")
    return Scored(
        [None if digest in seen else round(one, _DIGITS) for one, digest in zip(scores, digests)],
        len(set(fresh)) / len(fresh),
        [name for name in outputs if name not in rows],
        _digest_of(path),
        None if labels is None else _digest_of_labels(labels),
    )


def _batches(workload: Workload, spec: Spec) -> Iterator[tuple[Workload, Pool, int, int]]:
    """Each batch as a workload, its pool, the index in that, and its number of new rows.

    A file that is larger than a pool is read in parts.
    """
    first_row, part = 0, workload
    while pool := part.pool:
        for index in range(len(pool)):
            yield part, pool, index, min(spec.batch, pool.rows - index * spec.batch)
        if not pool.has_more:
            return
        first_row += pool.rows
        part = workload.on_other_rows(spec.changed(first_row=first_row))


def _chosen(outputs: Collection[str], asked: Scoring) -> list[str]:
    """The outputs to score. A variant's only output stands for the one that is named."""
    if asked.output is None or (len(outputs) == 1 and not asked.is_baseline):
        return list(outputs)
    if asked.output not in outputs:
        raise NumabenchError(f"quality.output: {unknown('output', asked.output, outputs)}")
    return [asked.output]


def _only(outputs: dict[str, Any]) -> Any:
    if len(outputs) != 1:
        raise NumabenchError(
            f"it has the outputs {abridged(list(outputs), 8)}; name one as 'quality.output', "
            "or score them all with a metric of your own"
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
    array = array[:count]
    if array.dtype.kind == "f" and np.isnan(array).any():
        row = done + np.argwhere(np.isnan(array))[0, 0] + 1
        raise NumabenchError(f"its {name} is NaN for row {row}")
    return array


def _digest_of(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while chunk := file.read(2**20):
            digest.update(chunk)
    return digest.hexdigest()


def _digest_of_labels(labels: Sequence[Any]) -> str:
    """It is the same for equal labels in an `.npz` and a `.jsonl` file."""
    plain = [label.tolist() if hasattr(label, "tolist") else label for label in labels]
    return hashlib.sha256(repr(plain).encode()).hexdigest()
