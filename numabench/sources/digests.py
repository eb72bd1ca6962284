"""Digests of the files that a workload consists of."""

import hashlib
from collections.abc import Iterable
from functools import cache
from pathlib import Path

_HEAD_BYTES = 2**20
_LARGEST_DATA_BYTES = 2**26


def digest_files(directory: Path, names: Iterable[str]) -> dict[str, str]:
    """A digest for each name that is a file or a folder, relative to `directory`."""
    paths = {name: directory / Path(name).expanduser() for name in sorted(names)}
    return {name: _digest(path) for name, path in paths.items() if path.exists()}


def digest_data(directory: Path, names: Iterable[str]) -> dict[str, str]:
    """A digest for each file of a data set. For a large one, it is only its size and time."""
    found = {name: (directory / name).stat() for name in names if (directory / name).is_file()}
    large = {
        name: f"{status.st_size} bytes at {status.st_mtime_ns}"
        for name, status in found.items()
        if status.st_size > _LARGEST_DATA_BYTES
    }
    return large | digest_files(directory, found.keys() - large.keys())


def changed_files(stored: dict[str, str], now: dict[str, str]) -> list[str]:
    """The files whose digests differ. Earlier releases stored only the start of a digest."""
    return [name for name, digest in stored.items() if not now.get(name, "").startswith(digest)]


def _digest(path: Path) -> str:
    if path.is_dir():
        inside = digest_files(path, (f"./{child.name}" for child in path.iterdir()))
        return hashlib.sha256(repr(inside).encode()).hexdigest()[:16]
    status = path.stat()
    return _digest_of_file(path, status.st_size, status.st_mtime_ns)


@cache
def _digest_of_file(path: Path, size: int, modified_ns: int) -> str:
    with path.open("rb") as file:
        head = hashlib.sha256(b"%d:%b" % (size, file.read(_HEAD_BYTES))).hexdigest()[:16]
        rest = hashlib.file_digest(file, "sha256").hexdigest()[:16]
    return head + rest if size > _HEAD_BYTES else head
