"""Of the files that trials have used, those that are the user's own code and data."""

import os
import sys
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from numabench.scratch import scratch_folder
from numabench.sides.side import Side
from numabench.sources.digests import digest_data, digest_files
from numabench.store.run import Run
from numabench.worker.files.used_files import UsedFiles

_OF_THE_SYSTEM = ("/etc/", "/lib", "/run/", "/usr/", "/var/cache/", "/var/lib/")
_INTERPRETER = os.path.realpath(sys.executable)
_MOST_DATA_FILES = 1000
"""The most files of a data set that are digested. They stand for the rest."""


class OwnFiles:
    """Digests of the user's files that are new to the run, by path from the scenario's folder."""

    def __init__(self, run: Run, directory: Path) -> None:
        self.modules: dict[str, str] = {}
        self.data: dict[str, str] = {}
        self._run, self._directory = run, directory

    def add(self, used: UsedFiles, side: Side | None) -> None:
        run, directory = self._run, self._directory
        modules = self._names(used.modules, side) - run.modules.keys()
        self.modules |= digest_files(directory, modules)
        read = self._names(used.read - used.written - used.modules.keys(), side)
        known = run.data_files.keys() | self.data.keys() | run.header.files.keys()
        # What has changed since the run began is the workload's output, such as a checkpoint.
        began = datetime.fromisoformat(run.header.started).timestamp() + 1
        older = [
            name for name in sorted(read - known) if (directory / name).stat().st_mtime < began
        ]
        room = max(0, _MOST_DATA_FILES - len(run.data_files) - len(self.data))
        self.data |= digest_data(directory, older[:room])

    def _names(self, files: Iterable[str], side: Side | None) -> set[str]:
        paths = [Path(file) for file in files if self._is_users(file)]
        if side:  # A commit's files are fixed, and what a build makes follows from its sources.
            held = set() if side.commit else {side.root / file for file in side.files}
            paths = [
                side.repository / path.relative_to(side.root) if path in held else path.resolve()
                for path in paths
            ]
        harness = (scratch_folder(), self._run.folder.resolve())
        return {
            os.path.relpath(path, self._directory)
            for path in paths
            if not any(map(path.is_relative_to, harness)) and path.is_file()
        }

    def _is_users(self, file: str) -> bool:
        if "-packages/" in file or file == _INTERPRETER:
            return False
        is_library = file.startswith(_OF_THE_SYSTEM) or ".so" in Path(file).suffixes
        return not is_library or file.startswith((f"{self._directory}/", f"{scratch_folder()}/"))
