"""The labels of the real inputs: an array of an `.npz` file, or a field of each `.jsonl` line."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from numabench.errors import NumabenchError, unknown
from numabench.workloads.inputs.lines import Lines
from numabench.workloads.inputs.npz import read_beside_inputs


def read_labels(path: Path, name: str) -> Sequence[Any]:
    """One label for each row of the file."""
    if path.suffix.lower() == ".npz":
        return read_beside_inputs(path, name)  # type: ignore[no-any-return]
    labels: list[Any] = []
    for line in Lines(path, whole=True):
        fields = line.value if isinstance(line.value, dict) else {}
        if name not in fields and not labels:
            raise NumabenchError(f"{path}:{line.number}: {unknown('field', name, fields)}")
        if fields.get(name) is None:
            raise NumabenchError(
                f"{path}:{line.number}: this line has no '{name}'; label it, or remove it"
            )
        labels.append(fields[name])
    return labels
