"""A copy of the repository, and what it is given of the files that git ignores."""

import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import platformdirs

import numabench
from numabench.errors import NumabenchError, abridged
from numabench.plan.launch import locate
from numabench.plan.records import Planned, Tree
from numabench.scratch import scratch_folder
from numabench.sides import copies
from numabench.sides.build import run_build
from numabench.sides.verification import foreign_use
from numabench.sources import git
from numabench.store.reading import HEADER_FILE
from numabench.worker.files.revision import Paths
from numabench.workloads.files.parts import lfs_pointer_among, parts_of

_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")
_DOWNLOADS = {"HF_HOME": "huggingface", "TORCH_HOME": "torch"}
_NAMED = 3


class Side:
    """One commit, or the working tree as it is now, in a folder of its own."""

    def __init__(self, directory: Path, commit: str | None) -> None:
        """Copy the repository. `directory` is the scenario's folder in the working tree."""
        self.repository = git.repository_of(directory)
        self.commit = commit
        self._directory = directory
        self._home = Path(tempfile.mkdtemp(dir=scratch_folder()))
        self.root = self.place_of(self.repository)
        (self._home / "tmp").mkdir()
        self.packages: Path | None = None
        """The folder of the Python packages that its build has installed."""
        self.stated_as_shared: list[Path] = []
        self._shared: list[Path] = []
        self._furnished: set[Tree] = set()
        self._ignored = git.ignored_files(self.repository)
        self.files = (
            copies.check_out(self.repository, commit, self.root)
            if commit
            else copies.copy_working_tree(self.repository, self.root, _is_tooling)
        )
        """The files that the repository holds, relative to its root."""
        self.directory.mkdir(parents=True, exist_ok=True)

    @property
    def directory(self) -> Path:
        """The scenario's folder in the copy."""
        return self.place_of(self._directory)

    def place_of(self, path: Path) -> Path:
        """Where a path lies in the copy. The copy has whole paths, so `../data` has a place."""
        return self._home / "tree" / path.relative_to("/")

    def own_folders(self) -> dict[str, str]:
        """The variables that give the side its own temporary files and caches, bar downloads."""
        caches = platformdirs.user_cache_path()
        downloads = {name: str(caches / folder) for name, folder in _DOWNLOADS.items()}
        own = {"TMPDIR": str(self._home / "tmp"), "XDG_CACHE_HOME": str(self._home / "cache")}
        return {name: path for name, path in downloads.items() if name not in os.environ} | own

    def paths(self, *run_folder: Path) -> Paths:
        """How a trial's paths lead into the copy. numabench's own folders stay where they are."""
        cache_folder = platformdirs.user_cache_path("numabench")
        own = [*run_folder, scratch_folder(), cache_folder, Path(numabench.__file__).parent]
        kept = [path for path in (*self._shared, *own) if self.repository in path.parents]
        return Paths(str(self.repository), str(self.root), list(map(str, kept)))

    def launch(self, python: str, env: dict[str, str]) -> tuple[str, dict[str, str]]:
        """This side's interpreter, and the variables that must be set before it starts.

        All others are moved after the fork, so that the sides can share a parent.
        """
        paths, whole = self.paths(), os.environ | env
        of_loader = {name: value for name, value in whole.items() if name.startswith("LD_")}
        env = env | paths.moved_within(of_loader)
        if self.packages:
            folders = [str(self.packages), whole.get("PYTHONPATH")]
            env["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
        return paths.moved(python), env

    def is_ignored(self, path: Path) -> bool:
        return any(map(path.is_relative_to, self._ignored))

    def furnish(self, tree: Tree) -> None:
        """Build the copy and link shared files into it, except for a model that the build makes."""
        if tree in self._furnished:
            return
        for name in tree.shared:
            self._share_stated(name)
        for environment in self._environments(tree.interpreters):
            self._link(environment)
        if tree.build:
            self._build(tree.build, next(iter(tree.interpreters), sys.executable))
        for name in tree.models_and_inputs:
            self._share_model_or_input(name)
        self._furnished.add(tree)

    def _build(self, command: str, interpreter: str) -> None:
        python = locate(interpreter, self._directory)
        try:
            self.packages, used = run_build(
                command, self.directory, python, self._home, self.paths()
            )
        except NumabenchError as error:
            raise NumabenchError(self.explained(str(error))) from None
        if reason := foreign_use(self, used):
            raise NumabenchError(f"'gate.build' did not build this side: {reason}")

    def _resolved(self, name: str) -> Path:
        """The path that a name has in the working tree. A link at its end is not followed."""
        path = Path(os.path.normpath(self._directory / Path(name).expanduser()))
        real = path.parent.resolve() / path.name
        is_linked_in = not path.is_relative_to(self.repository) and real.is_relative_to(
            self.repository
        )
        return real if is_linked_in else path

    def _share_stated(self, name: str) -> None:
        path = self._resolved(name)
        if not path.exists():
            raise NumabenchError(
                f"gate.shared: no file at {path}; paths are relative to the scenario file"
            )
        self.stated_as_shared.append(path.resolve())
        if not path.is_relative_to(self.repository):
            self._link(path)
        for untracked in git.untracked_files(self.repository):
            if path.is_relative_to(untracked) or untracked.is_relative_to(path):
                self._link(max(path, untracked, key=lambda one: len(one.parts)))

    def _environments(self, interpreters: Iterable[str]) -> list[Path]:
        """The Python environments that lie in the working tree without being part of it."""
        programs = [self._resolved(name) for name in interpreters if "/" in name]
        on_path = map(Path, os.get_exec_path())
        around = [folder for path in (*programs, *on_path) for folder in path.parents]
        folders = [*git.untracked_files(self.repository), Path(sys.prefix).resolve(), *around]
        found = [f for f in folders if self.repository in f.parents and _is_environment(f)]
        return [*found, *filter(self.is_ignored, programs)]

    def _share_model_or_input(self, name: str) -> None:
        path = self._resolved(name)
        is_outside = not path.is_relative_to(self.repository)
        if is_outside and Path(name).expanduser().is_absolute():
            return
        own = self.place_of(path)
        holder = own if own.exists() else path
        parts = [Path(os.path.relpath(part, holder.parent)) for part in parts_of(holder)]
        for part in (Path(os.path.normpath(path.parent / part)) for part in parts):
            if (is_outside or self.is_ignored(part)) and not os.path.lexists(self.place_of(part)):
                # ONNX Runtime and OpenVINO refuse external weights that are behind a link.
                self._link(part, as_copy=len(parts) > 1 and part.is_file())
        if pointer := lfs_pointer_among(parts_of(own)):
            fetch = f"git lfs fetch origin {self.commit}" if self.commit else "git lfs pull"
            raise NumabenchError(
                f"{os.path.relpath(pointer, self.directory)} is a Git LFS pointer, not the file "
                f"itself; run: git lfs install && {fetch}"
            )

    def _link(self, path: Path, *, as_copy: bool = False) -> None:
        place = self.place_of(path)
        if not os.path.lexists(place):
            place.parent.mkdir(parents=True, exist_ok=True)
            if as_copy:
                shutil.copyfile(path, place)
            else:
                place.symlink_to(path)
                self._shared.append(path)

    def explained(self, failure: str) -> str:
        """A failure's text with the working tree's paths, and the ignored files it lacked."""
        missing = [path for path in self._ignored if not os.path.lexists(self.place_of(path))]
        text = failure.replace(f"{self.root}/", f"{self.repository}/")
        words = set(re.findall(r"[\w-]+", failure.replace(f"{self.root}/", "")))
        named = [path for path in missing if path.name.lstrip(".").partition(".")[0] in words]
        suspects = named or [path for path in missing if not _is_tooling(path)]
        if not suspects:
            return text
        return f"{text}\nIt ran in a copy of the repository, {self.sharing_advice(suspects)}."

    def sharing_advice(self, ignored: list[Path]) -> str:
        """The end of a sentence about a copy that lacks these files."""
        names = abridged([os.path.relpath(path, self._directory) for path in ignored], _NAMED)
        return (
            f"without {names}, which git ignores; list what both sides may read under "
            "'gate.shared', or give the command that builds it as 'gate.build'"
        )


def _is_environment(folder: Path) -> bool:
    return any((folder / mark).exists() for mark in _ENVIRONMENT_MARKS)


def _is_tooling(path: Path) -> bool:
    """Whether a folder is a Python environment or holds runs. Neither is part of any side."""
    is_run = (path / HEADER_FILE).exists() or any(path.glob(f"*/{HEADER_FILE}"))
    return _is_environment(path) or is_run


@cache
def side_at(directory: Path, commit: str | None) -> Side:
    """The one copy of this commit, or of the working tree if there is none."""
    return Side(directory, commit)


def side_of(variant: Planned, directory: Path) -> Side | None:
    """The copy that a variant runs in, built and ready, or `None` for the working tree itself."""
    revision = variant.settings.revision
    if not revision and not variant.tree:
        return None
    side = side_at(directory, git.commit_of(directory, revision) if revision else None)
    side.furnish(variant.tree or Tree())
    return side
