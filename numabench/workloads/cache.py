"""Folders of converted models, each named by its content. One that exists is complete."""

from __future__ import annotations

import contextlib
import hashlib
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from pathlib import Path

_ABANDONED_AFTER_S = 24 * 3600


def folder_for(cache: Path, content: Iterable[bytes]) -> Path:
    digest = hashlib.sha256()
    for part in content:
        digest.update(part)
    return cache / digest.hexdigest()[:16]


@contextlib.contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """Gives a folder that takes this name only once it is filled. Its parent is for scratch."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    for left in folder.parent.glob("unfinished-*"):
        with contextlib.suppress(OSError):
            if time.time() - left.stat().st_mtime > _ABANDONED_AFTER_S:
                shutil.rmtree(left)
    with tempfile.TemporaryDirectory(prefix="unfinished-", dir=folder.parent) as scratch:
        ready = Path(scratch, "ready")
        ready.mkdir()
        yield ready
        with contextlib.suppress(OSError):  # Another run has made the same meanwhile.
            ready.rename(folder)
