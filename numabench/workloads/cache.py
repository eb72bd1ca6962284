"""Folders of converted models, each named by its content. One that exists is complete."""

from __future__ import annotations

import contextlib
import hashlib
from collections.abc import Iterable, Iterator
from pathlib import Path

from numabench.scratch import held_folder

UNFINISHED = "unfinished-"


def folder_for(cache: Path, content: Iterable[bytes]) -> Path:
    digest = hashlib.sha256()
    for part in content:
        digest.update(part)
    return cache / digest.hexdigest()[:16]


@contextlib.contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Yield a folder that gets this name only once it is filled. Its parent is for scratch."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with held_folder(folder.parent, UNFINISHED) as scratch:
        ready = scratch / "ready"
        ready.mkdir()
        yield ready
        with contextlib.suppress(OSError):  # Another run has made the same meanwhile.
            ready.rename(folder)
