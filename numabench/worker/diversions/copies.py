"""Where a trial's checkpoints go: to a copy if the user has one, and otherwise only for a while."""

from __future__ import annotations

import os

from numabench.worker.diversions.journal import COPIES, DIVERTED, MADE, Journal

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


class Copies:
    """Maps a script's paths to the trial's copies. What is not a path is left as it is."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._made: set[str] = set()
        self._made_folders: set[str] = set()

    def to_read(self, path: Any) -> Any:
        """The trial's copy, if it has saved one."""
        real = self._real(path)
        return self._copy_of(real) if real and os.path.exists(self._copy_of(real)) else path

    def to_write(self, path: Any, *, removes_new: bool = True) -> Any:
        """Where to save a file or a folder."""
        if self.is_users(path):
            return self.divert(path)
        if real := self._real(path):
            self._claim(real, ("",) if removes_new and not os.path.lexists(real) else ())
        return path

    def to_update(self, path: Any) -> Any:
        """The trial's copy of a file of the user's, which starts as the original."""
        import shutil

        if not os.path.exists(copy := self.divert(path)):
            shutil.copyfile(path, copy)
        return copy

    def to_write_series(self, prefix: Any, endings: tuple[str, ...], state: str = "") -> Any:
        """Where to save files whose names are a prefix and these patterns, and a `state` file."""
        import glob

        real = self._real(prefix)
        if not real or real in self._made:
            return prefix
        state_file = state and os.path.join(os.path.dirname(real), state)
        if os.path.exists(state_file) or any(glob.glob(glob.escape(real) + e) for e in endings):
            return self.divert(prefix)
        self._claim(real, endings)
        if state_file:
            self._claim(state_file, ("",))
        return prefix

    def divert(self, path: Any) -> Any:
        """The place of the trial's copy, whether or not there is an original."""
        real = self._real(path)
        if not real:
            return path
        self._journal.note(DIVERTED, real)
        os.makedirs(os.path.dirname(self._copy_of(real)), exist_ok=True)
        return self._copy_of(real)

    def is_users(self, path: Any) -> bool:
        """Whether a path holds data that this process did not save. An empty file holds none."""
        real = self._real(path)
        if not real or real in self._made or os.path.dirname(real) in self._made_folders:
            return False
        if os.path.isdir(real):
            return bool(os.listdir(real))
        return os.path.isfile(real) and os.path.getsize(real) > 0

    def made_folder(self, path: Any) -> None:
        """Note that the script has made a folder, so that nothing in it counts as the user's."""
        self._made_folders.add((self._real(path) or "").rstrip("/"))

    def is_own(self, path: Any) -> bool:
        return self._real(path) in self._made or self.to_read(path) is not path

    def _claim(self, real: str, endings: tuple[str, ...]) -> None:
        import glob

        self._made.add(real)
        for ending in endings:
            self._journal.note(MADE, glob.escape(real) + ending)

    def _real(self, path: Any) -> str | None:
        """The real path, or `None` for an open file, a remote one, or one in the trial's folder."""
        if not isinstance(path, (str, bytes, os.PathLike)) or "://" in (text := os.fsdecode(path)):
            return None
        # A prefix may end in a slash, and its files are then inside that folder.
        real = os.path.realpath(text) + ("/" if text.endswith("/") else "")
        return None if self._journal.holds(real) else real

    def _copy_of(self, real: str) -> str:
        return os.path.join(self._journal.trial_dir, COPIES) + real
