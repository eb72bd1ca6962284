"""Writing a run's folder. Records are only ever appended, by one process at a time."""

import errno
import fcntl
import hashlib
import os
import re
import uuid
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import BinaryIO, Self

import yaml

from numabench.errors import NumabenchError
from numabench.plan.records import Notice
from numabench.scenario.secrets import protect_yaml
from numabench.secrets import SECRETS
from numabench.store.reading import HEADER, HEADER_FILE, RECORD, RECORDS_FILE, read_run
from numabench.store.records import Header, Record, Resumed, Warned
from numabench.store.run import Run
from numabench.store.steps import STEP, STEPS_FILE, Seconds

RESULTS = Path("results")
SEARCH_FOLDER = "search"
REPORT_FILE = "report.html"
SCENARIO_FILE = "scenario.yaml"
TRIALS_FOLDER = "trials"
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


def file_name(name: str) -> str:
    """Users' text as one safe part of a path. Different names stay different."""
    safe = re.sub(r"[^\w=,+.-]+", "_", name).lstrip(".-")[:48]
    return safe if safe == name else f"{safe}-{hashlib.sha256(name.encode()).hexdigest()[:6]}"


def graph_files(folder: Path, variant: str) -> list[Path]:
    """The files of a variant's graph, before and after optimisation."""
    return [folder / "graphs" / f"{file_name(variant)}.{stage}.pb" for stage in ("before", "after")]


def profile_file(folder: Path, variant: str) -> Path:
    return folder / "graphs" / f"{file_name(variant)}.profile.json"


def server_folder(folder: Path, variant: str) -> Path:
    """Where numabench's own server runs a variant's model from."""
    return folder / "servers" / file_name(variant)


def scenario_directory(folder: Path) -> Path:
    """The folder that the paths in a stored run's scenario are relative to."""
    stored = yaml.safe_load(stored_scenario(folder) or "") or {}
    return (folder / str(stored.get("directory", "."))).resolve()


def stored_scenario(folder: Path) -> str | None:
    """The text of the scenario that a run keeps, without any secret that is written in it."""
    path = folder / SCENARIO_FILE
    return protect_yaml(path.read_text(encoding="utf-8")) if path.exists() else None


def new_folder(name: str) -> Path:
    stamp = f"{datetime.now():%Y-%m-%d_%H-%M-%S}"
    for attempt in count(1):
        folder = RESULTS / file_name(name) / (stamp if attempt == 1 else f"{stamp}_{attempt}")
        try:
            folder.mkdir(parents=True)
            break
        except FileExistsError:
            continue
    return folder


def latest_folder(name: str, holding: str = HEADER_FILE) -> Path:
    runs = [run for run in (RESULTS / file_name(name)).glob("*") if (run / holding).exists()]
    if not runs:
        raise NumabenchError(f"no run of '{name}' under {RESULTS}/ to resume; name one with -o DIR")
    return max(runs)


def write_whole(path: Path, content: bytes) -> None:
    """Write a file atomically, so that readers see the old content or the new, never a part."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        partial.write_bytes(content)
        partial.replace(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None


class Writer:
    """Appends to a run's folder. It holds the folder's lock, and keeps `run` up to date."""

    def __init__(self, run: Run, records: BinaryIO) -> None:
        self.run = run
        self._records = records
        self._steps = (run.folder / STEPS_FILE).open("ab", buffering=0)

    @classmethod
    def create(cls, folder: Path, header: Header, scenario: str, *, searched: bool = False) -> Self:
        refuse_used(folder, searched=searched)
        return cls.begin(folder, header, scenario)

    @classmethod
    def begin(cls, folder: Path, header: Header, scenario: str) -> Self:
        """Begin a run in a folder that may hold other things."""
        folder.mkdir(parents=True, exist_ok=True)
        try:
            records = lock(folder, RECORDS_FILE, "xb")
        except FileExistsError:
            raise _in_use(folder) from None
        writer = cls(Run(folder, header), records)
        write_whole(folder / SCENARIO_FILE, scenario.encode())
        write_whole(folder / HEADER_FILE, HEADER.dump_json(header, indent=1))
        return writer

    @classmethod
    def reopen(cls, folder: Path) -> Self:
        read_run(folder)  # Refuses what is no run, before a file is created in it.
        records = lock(folder, RECORDS_FILE, "ab")
        return cls(read_run(folder), records)

    def resume(self, budget_s: float | None = None) -> None:
        """Cut off whatever was half written, and the round that it belonged to."""
        self._records.truncate((self.run.folder / RECORDS_FILE).read_bytes().rfind(b"\n") + 1)
        self._steps.truncate(self._steps.tell() // STEP.itemsize * STEP.itemsize)
        SECRETS.hide_in_folder(self.run.folder / TRIALS_FOLDER)  # A killed runner could not.
        self.append(Resumed(budget_s))

    def append(self, record: Record) -> None:
        os.fsync(self._steps.fileno())
        _write_all(self._records, RECORD.dump_json(record) + b"\n")
        os.fsync(self._records.fileno())
        self.run.add(record)

    def warn(self, notice: Notice) -> None:
        if notice not in self.run.notices:
            self.append(Warned(notice))

    def append_steps(self, times: Seconds) -> int:
        """Append step times to the steps file, and return their offset, counted in steps."""
        offset = self._steps.seek(0, os.SEEK_END) // STEP.itemsize
        _write_all(self._steps, times.astype(STEP).tobytes())
        return offset

    def close(self) -> None:
        self._steps.close()
        self._records.close()


def refuse_used(folder: Path, *, searched: bool = False) -> None:
    """Refuse a folder that is not empty. With `searched`, it may hold the run's own search."""
    if folder.exists() and not folder.is_dir():
        raise NumabenchError(f"{folder}: this is a file; give -o a folder")
    if (folder / RECORDS_FILE).exists():
        lock(folder, RECORDS_FILE, "ab").close()
        raise NumabenchError(
            f"{folder}: a run is stored here already; continue it with --resume, or name another "
            "folder with -o"
        )
    if (folder / SEARCH_FOLDER / RECORDS_FILE).exists() and not searched:
        raise NumabenchError(
            f"{folder}: a search is stored here; continue it with 'tune --resume', or name "
            "another folder with -o"
        )
    if folder.exists() and any(folder.iterdir()) and not searched:
        raise NumabenchError(f"{folder}: the folder is not empty; name a new one with -o")


def lock(folder: Path, name: str, mode: str) -> BinaryIO:
    """Open a file and lock it against a second command, where the file system has locks."""
    file: BinaryIO = (folder / name).open(mode, buffering=0)  # type: ignore[assignment]
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        raise _in_use(folder) from None
    except OSError as error:
        if error.errno not in _NO_LOCKS:
            raise
    return file


def _in_use(folder: Path) -> NumabenchError:
    return NumabenchError(f"{folder}: another run is using this folder; name another one with -o")


def _write_all(file: BinaryIO, content: bytes) -> None:
    view = memoryview(content)
    while view:
        view = view[file.write(view) :]
