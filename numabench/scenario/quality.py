"""The `quality` section: how models are scored, and what a scenario needs for that."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any

from numabench.errors import NumabenchError, unknown
from numabench.scenario.settings import Section, Settings
from numabench.scenario.values.kinds import SHARE, TEXT, ValueKind, as_text, as_word
from numabench.workloads.capabilities import Can

_BUILT_IN = ("accuracy", "agreement", "cosine")
_ROW_FILES = (".npz", ".jsonl")


def _read_metric(value: Any) -> str:
    if as_word(value) in _BUILT_IN:
        return as_word(value)
    path, _, function = as_text(value).strip().rpartition(":")
    if not path.endswith(".py") or not function.isidentifier():
        raise ValueError(unknown("metric", as_text(value), (*_BUILT_IN, "file.py:function")))
    return f"{path}:{function}"


def _read_row_file(value: Any) -> str:
    if not as_word(value).endswith(_ROW_FILES):
        raise ValueError(f"'{value}' is not a file of rows; give an .npz or a .jsonl file")
    return as_text(value)


_METRIC = ValueKind(_read_metric, {"type": "string", "examples": [*_BUILT_IN, "score.py:f1"]})


class Quality(Section):
    metric: Annotated[str, _METRIC] = "accuracy"
    """`accuracy`, `agreement` (with the baseline's top class), `cosine` (with the baseline's
    output) or `file.py:function`. With `labels`, the default is `accuracy`."""
    labels: Annotated[str | None, TEXT] = None
    """The array or field of `inputs` that holds each row's label."""
    keep: Annotated[float, SHARE] = 0.99
    """The share of the baseline's score that a variant must be shown to keep; `99%` by default."""
    calibration: Annotated[str | None, ValueKind(_read_row_file, {"type": "string"})] = None
    """An `.npz` or `.jsonl` file of rows for static int8 recipes. Without it, they set some rows of
    `inputs` aside."""
    output: Annotated[str | None, TEXT] = None
    """The output to score, if the model has several."""

    @property
    def metric_file(self) -> str | None:
        return self.metric.rpartition(":")[0] or None

    @property
    def files(self) -> list[str]:
        return list(filter(None, [self.metric_file, self.calibration]))


def quality_faults(quality: Quality, directory: Path) -> Iterator[tuple[str, str]]:
    """Each key of the section that is at fault, with the message."""
    if quality.metric == "accuracy" and not quality.labels:
        yield (
            "metric",
            "accuracy needs 'labels', the array or field of 'inputs' that holds them; without "
            "labels, use 'metric: agreement' for a classifier, or 'metric: cosine' for embeddings",
        )
    for key, name in (("metric", quality.metric_file), ("calibration", quality.calibration)):
        if name and not (path := directory / Path(name).expanduser()).is_file():
            yield key, f"{key}: no file at {path}; paths are relative to the scenario file"
    if quality.metric_file:
        file, _, function = quality.metric.rpartition(":")
        try:
            code = ast.unparse(ast.parse((directory / Path(file).expanduser()).read_bytes()))
        except (SyntaxError, ValueError) as error:
            yield "metric", f"metric: {file} is not valid Python: {error}"
        else:
            if not re.search(rf"\b{function}\b|import \*", code):
                yield "metric", f"metric: {file} defines no '{function}'; correct the name"


def why_unscorable(settings: Settings) -> tuple[str, str] | None:
    """The setting that keeps a variant from being scored, with the message."""
    if not settings.model or not settings.can(Can.TAKE_INPUTS):
        return "command", f"'quality' scores a model's outputs, and this is {settings.kind.title}"
    if settings.mode == "training":
        return "mode", "'quality' scores inference; use 'mode: inference', or remove 'quality'"
    if not isinstance(settings.inputs, str) or not settings.inputs.lower().endswith(_ROW_FILES):
        return (
            "inputs",
            "'quality' needs real rows; give them as 'inputs: dev.npz' or a .jsonl file",
        )
    return None


def labels_fault(path: Path, labels: str) -> str | None:
    from numabench.workloads.quality.labels import read_labels  # It imports NumPy.

    try:
        read_labels(path, labels)
    except NumabenchError as error:
        return f"quality.labels: {error}"
    return None
