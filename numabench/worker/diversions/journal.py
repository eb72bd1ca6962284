"""The list of what a trial has written, which the runner clears up once it has killed the trial."""

from __future__ import annotations

import os

FILE = ".diverted"
COPIES = ".copies"
"""The folder of a trial that holds what it would have written over the user's files."""
DIVERTED, MADE, SCRATCH = "diverted", "made", "scratch"
"""The kinds of entry: a user's file that was spared, a pattern of new files, a scratch folder."""


class Journal:
    def __init__(self, trial_dir: str) -> None:
        self.trial_dir = os.path.realpath(trial_dir)
        self._noted: set[tuple[str, str]] = set()

    def note(self, kind: str, path: str) -> None:
        """Add an entry. Do so before writing, since a trial may be killed at any moment."""
        if (kind, path) not in self._noted:
            self._noted.add((kind, path))
            with open(os.path.join(self.trial_dir, FILE), "ab") as file:
                file.write(os.fsencode(f"{kind} {path}\0"))

    def holds(self, real_path: str) -> bool:
        """Whether a path is in the trial's own folder, where a script may write what it likes."""
        return f"{real_path}/".startswith(f"{self.trial_dir}/")

    def saved_to(self) -> list[str]:
        """The places outside its own folder that the trial has saved to, or has tried to."""
        return sorted({*self._paths(DIVERTED), *self._made()})

    def clear(self) -> None:
        """Remove all that the trial has saved, once none of its processes is left."""
        import contextlib
        import shutil

        copies, own = (os.path.join(self.trial_dir, name) for name in (COPIES, FILE))
        for path in (*self._made(), *self._paths(SCRATCH), copies, own):
            shutil.rmtree(path, ignore_errors=True)
            with contextlib.suppress(OSError):
                os.unlink(path)

    def _made(self) -> list[str]:
        import glob

        return [path for pattern in self._paths(MADE) for path in glob.glob(pattern)]

    def _paths(self, kind: str) -> list[str]:
        try:
            with open(os.path.join(self.trial_dir, FILE), "rb") as file:
                entries = os.fsdecode(file.read()).split("\0")[:-1]
        except FileNotFoundError:
            return []
        return [entry.partition(" ")[2] for entry in entries if entry.startswith(f"{kind} ")]
