"""The result of a bisection, which is kept beside its records."""

from dataclasses import dataclass
from pathlib import Path

from pydantic import TypeAdapter

from numabench.analysis.stats.intervals import Interval
from numabench.errors import NumabenchError
from numabench.store.folder import write_whole

RESULT_FILE = "bisect.json"


@dataclass(frozen=True)
class Culprit:
    """The first slow commit, as far as the rounds so far have narrowed it down."""

    commit: str | None
    candidates: tuple[str, ...]
    ratio: Interval | None
    """The commit's throughput over its parent's, from rounds that had no part in finding it."""
    fault: str | None = None
    """Why the commit has no ratio, if its steps no longer show how long its work takes."""


_CULPRIT = TypeAdapter(Culprit)


def write_culprit(folder: Path, culprit: Culprit) -> None:
    write_whole(folder / RESULT_FILE, _CULPRIT.dump_json(culprit, indent=1))


def read_culprit(folder: Path) -> Culprit | None:
    """The result of the bisection in this folder, or `None` for another kind of run."""
    path = folder / RESULT_FILE
    try:
        return _CULPRIT.validate_json(path.read_bytes()) if path.exists() else None
    except ValueError:
        raise NumabenchError(f"{path}: the file is damaged; restore it, or delete it") from None
