"""Making a process use a copy of the repository in place of the working tree."""

# pathlib would add 10 ms to every command that is timed as a whole.
# ruff: noqa: PTH109, PTH110, PTH117, PTH118

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location

from numabench.worker.files import used_files
from numabench.worker.imports import spec_from_later_finders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from types import ModuleType
    from typing import Any

PATHS = "NUMABENCH_SIDE"
"""The variable that holds the fields of `Paths`, one on each line."""


class Paths:
    """Where the working tree's paths lead for one side."""

    def __init__(self, repository: str, copy: str, kept: Sequence[str]) -> None:
        """`kept` are the paths within the repository that all sides share."""
        self.repository, self.copy, self._kept = repository, copy, kept

    def __str__(self) -> str:
        return "\n".join([self.repository, self.copy, *self._kept])

    def is_of_working_tree(self, path: str) -> bool:
        is_kept = any(f"{path}/".startswith(f"{kept}/") for kept in self._kept)
        return f"{path}/".startswith(f"{self.repository}/") and not is_kept

    def moved(self, path: str) -> str:
        """The place in the copy of an absolute path in the working tree. Others stay the same."""
        if os.path.isabs(path):
            folder, name = os.path.split(path)
            through_links = os.path.join(os.path.realpath(folder), name), os.path.realpath(path)
            for spelling in (os.path.normpath(path), *through_links):
                if f"{spelling}/".startswith(f"{self.repository}/"):
                    ending = "/" if path.endswith("/") else ""
                    place = self.copy + spelling[len(self.repository) :].rstrip("/") + ending
                    return place if self.is_of_working_tree(spelling) else path
        return path

    def moved_within(self, value: Any) -> Any:
        """Settings, a command or variables, with each path in them moved, as in `--at=/a:/b`."""
        import re

        if isinstance(value, dict):
            return {key: self.moved_within(item) for key, item in value.items()}
        if isinstance(value, list):
            return list(map(self.moved_within, value))
        if not isinstance(value, str):
            return value
        path = rf"(?<![\w.~-])(?:{re.escape(self.repository)}|/(?!/))[^\s:;,=\"']*"
        return re.sub(path, lambda found: self.moved(found[0]), value)


def enter(spelt_paths: str) -> Paths:
    """Use the copy in this process, and in the interpreters that a command starts."""
    paths = _parsed(spelt_paths)
    os.chdir(paths.moved(os.getcwd()))
    os.environ.update(paths.moved_within(dict(os.environ)), **{PATHS: spelt_paths})
    install()
    return paths


def install() -> None:
    if PATHS in os.environ:
        paths = _parsed(os.environ[PATHS])
        sys.path[:] = map(paths.moved, sys.path)
        sys.meta_path.insert(0, _Redirect(paths))


def _parsed(spelt_paths: str) -> Paths:
    repository, copy, *kept = spelt_paths.split("\n")
    return Paths(repository, copy, kept)


class _Redirect:
    """An import finder that takes modules from the copy instead of the working tree."""

    # Changing `sys.path` is not enough, since an editable install may have a finder of its own.

    def __init__(self, paths: Paths) -> None:
        self._paths = paths

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] in ("numabench", "sitecustomize"):
            return None
        spec = spec_from_later_finders(self, name, path, target)
        spec = spec or self._in_working_tree(name, sys.path if path is None else path)
        if not spec or not spec.origin or (moved := self._paths.moved(spec.origin)) == spec.origin:
            return spec
        if not os.path.exists(moved):
            used_files.note_opened(moved)  # The code may go on without it, and seem unchanged.
            raise ModuleNotFoundError(f"No module named '{name}' in this revision", name=name)
        return spec_from_file_location(name, moved)

    def _in_working_tree(self, name: str, folders: Sequence[str]) -> ModuleSpec | None:
        """A module that the copy lacks, such as an extension that was built in the working tree."""
        copy, repository = self._paths.copy, self._paths.repository
        own = (folder for folder in map(os.path.realpath, folders) if folder.startswith(copy))
        spec = PathFinder.find_spec(name, [repository + folder[len(copy) :] for folder in own])
        return spec if spec and spec.origin else None
