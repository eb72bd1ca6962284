"""A folder of many runs. It is read from their summaries, which is quick, and takes no lock."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from pydantic import PositiveFloat, TypeAdapter

from numabench.errors import NumabenchError
from numabench.machine.identity.fingerprint import MachineKind, kind_of
from numabench.machine.identity.host import Host
from numabench.scenario.settings import Gate
from numabench.store.migrations.secrets import SecretFilter
from numabench.store.reading import HEADER_FILE, RECORDS_FILE, read_run
from numabench.store.records import FORMAT, Check, Header
from numabench.store.snapshot import Stamp
from numabench.store.steps import STEPS_FILE

_SUMMARY_FILE = "summary.json"
_RAW_FILES = {HEADER_FILE, RECORDS_FILE, STEPS_FILE}
_TAIL_BYTES = 2**13
_NAMED_AFTER_TEXT = re.compile(r"\b(env\.|args\.|command=)")
"""Matches the names of variants that can hold a secret. Looking for one in all takes time."""


@dataclass(frozen=True)
class PointEstimate:
    value: PositiveFloat


@dataclass(frozen=True)
class VariantFigures:
    """The part of a variant's summary that a history reads."""

    name: str
    baseline: str
    status: str
    unit: str
    intervals: dict[str, PointEstimate]
    faults: tuple[object, ...] = ()


@dataclass(frozen=True)
class _Summary:
    complete: bool
    variants: tuple[VariantFigures, ...]


@dataclass(frozen=True)
class _Header:
    """A header without its variants, whose settings take most of the time to read."""

    format: int
    name: str
    started: str
    host: Host
    gate: Gate = field(default_factory=Gate)
    commit: str | None = None
    uncommitted: bool = False
    check: Check | None = None


_SUMMARY, _HEADER = TypeAdapter(_Summary), TypeAdapter(_Header)


@dataclass(frozen=True)
class IndexedRun:
    scenario: str
    stamp: Stamp
    time: float
    machine: MachineKind
    gate: Gate
    rows: dict[str, VariantFigures]
    """Each variant's figures, by name. A check has rows only for its new sides."""


@dataclass(frozen=True)
class LeftOut:
    folder: str
    reason: str
    unfinished: bool = False
    scenario: str | None = None
    time: float = 0
    """When the run started. Like `scenario`, it is known only if the header is whole."""


@dataclass
class RunIndex:
    folder: Path
    runs: list[IndexedRun] = field(default_factory=list)
    """The runs that could be read, oldest first."""
    left_out: list[LeftOut] = field(default_factory=list)


def read_run_index(folder: Path) -> RunIndex:
    if not folder.is_dir():
        raise NumabenchError(f"{folder}: no such folder; give one that holds runs, such as results")
    if (folder / HEADER_FILE).exists():
        raise NumabenchError(f"{folder}: this is one run; give the folder that holds it and others")
    index = RunIndex(folder)
    for path, files in _run_folders(folder):
        name = str(path.relative_to(folder))
        header = None
        try:
            # A run writes its header and then its summary, each whole.
            header = _header(path, files) if files & {HEADER_FILE, _SUMMARY_FILE} else None
            if header and _SUMMARY_FILE in files:
                index.runs.append(_outline(path, name, header))
            else:
                reason = (
                    f"{path}: not finished yet; if it was killed, 'numabench report' sums it up"
                )
                index.left_out.append(LeftOut(name, reason, unfinished=True))
        except NumabenchError as error:
            index.left_out.append(_damaged(name, str(error), header))
        except OSError as error:
            index.left_out.append(LeftOut(name, f"{error.filename}: {error.strerror}"))
    index.runs.sort(key=lambda run: run.time)
    return index


def _damaged(name: str, reason: str, header: _Header | Header | None) -> LeftOut:
    with suppress(ValueError):
        if header:
            time = datetime.fromisoformat(header.started).timestamp()
            return LeftOut(name, reason, scenario=header.name, time=time)
    return LeftOut(name, reason)


def _run_folders(top: Path) -> Iterator[tuple[Path, set[str]]]:
    """Each run's folder with its files. Hidden ones are skipped, so runs can be copied in."""
    for folder, inner, files in os.walk(top):
        inner[:] = sorted(name for name in inner if not name.startswith("."))
        if folder != str(top) and not _RAW_FILES.isdisjoint(files):
            inner.clear()
            yield Path(folder), set(files)


def _header(folder: Path, files: set[str]) -> _Header | Header:
    if files >= _RAW_FILES:
        with suppress(ValueError):
            header = _HEADER.validate_json((folder / HEADER_FILE).read_bytes())
            if header.format <= FORMAT:
                return header
    return read_run(folder).header  # It says what is wrong.


def _outline(folder: Path, name: str, header: _Header | Header) -> IndexedRun:
    path = folder / _SUMMARY_FILE
    try:
        summary = _SUMMARY.validate_json(path.read_bytes())
        if any(_NAMED_AFTER_TEXT.search(variant.name) for variant in summary.variants):
            summary = _SUMMARY.validate_json(SecretFilter()(path.read_bytes()))
    except ValueError:
        raise NumabenchError(
            f"{path}: the file is damaged; rebuild it with 'numabench report'"
        ) from None
    try:
        time = datetime.fromisoformat(header.started).timestamp()
    except ValueError:
        raise NumabenchError(
            f"{folder / HEADER_FILE}: its time is damaged; restore the file from a copy"
        ) from None
    if summary.complete:
        _refuse_cut_short(folder / RECORDS_FILE)
    rows = {r.name: r for r in summary.variants if not (header.check and r.name == r.baseline)}
    stamp = Stamp(name, header.started, header.commit, header.uncommitted)
    return IndexedRun(header.name, stamp, time, kind_of(header.host), header.gate, rows)


def _refuse_cut_short(records: Path) -> None:
    with records.open("rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        if b'"kind":"end"' not in file.read():
            raise NumabenchError(f"{records}: the file is damaged; restore it from a copy")
