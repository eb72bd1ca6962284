"""Temporary folders that a later command removes if their owner was killed.

A folder is in use for as long as its owner holds the lock of a file inside it.
"""

from __future__ import annotations

import atexit
import contextlib
import fcntl
import os
import shutil
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_PREFIX = "numabench-scratch-"
_LOCK_FILE = ".in-use"


@cache
def scratch_folder() -> Path:
    """This process's own folder under the temporary one. It goes when the process ends."""
    stack = contextlib.ExitStack()
    atexit.register(stack.close)
    return stack.enter_context(held_folder(Path(tempfile.gettempdir()).resolve(), _PREFIX))


def temporary_folder() -> tempfile.TemporaryDirectory[str]:
    return tempfile.TemporaryDirectory(dir=scratch_folder())


@contextlib.contextmanager
def held_folder(parent: Path, prefix: str) -> Iterator[Path]:
    """Make a folder for the length of the block, after clearing abandoned ones of its prefix."""
    clear_abandoned(parent, f"{prefix}*")
    while True:  # Another command may clear it in the moment before it is locked.
        folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
        with contextlib.ExitStack() as stack:
            try:
                stack.enter_context(_locked(folder))
            except (BlockingIOError, FileNotFoundError):
                continue
            except OSError:  # This file system has no locks, so nobody else will remove it.
                pass
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            yield folder
            return


def clear_abandoned(parent: Path, pattern: str) -> None:
    """Remove the user's folders that match the pattern, unless a process still holds them."""
    for folder in list(parent.glob(pattern)):
        with contextlib.suppress(OSError):
            if not folder.is_symlink() and folder.stat().st_uid == os.getuid():
                with _locked(folder):
                    shutil.rmtree(folder)


@contextlib.contextmanager
def _locked(folder: Path) -> Iterator[None]:
    with (folder / _LOCK_FILE).open("a") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        (folder / _LOCK_FILE).stat()  # The last holder may have removed the folder.
        yield
