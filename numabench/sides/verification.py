"""Whether a side's trials used that side's files, judged by what they loaded, mapped and opened."""

from __future__ import annotations

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

from numabench.worker.files.revision import Paths
from numabench.worker.files.used_files import UsedFiles

if TYPE_CHECKING:
    from numabench.sides.side import Side

_PROJECT_FILES = ("pyproject.toml", "setup.cfg", "setup.py")
_PROJECT_NAME = re.compile(r"""(?:^|[(,]\s*|^ {4})name\s*=\s*["']?([\w.-]+)""", re.MULTILINE)
_MODULE_SUFFIXES = (".py", ".pyx")


def foreign_use(side: Side, used: UsedFiles, *run_folder: Path) -> str | None:
    """Why a trial or a build used code or data that is not this side's, and how to mend that."""
    paths = side.paths(*run_folder)
    real = {name: _resolved(name) for name in sorted(used.read | used.modules.keys())}
    checked = {
        name: path
        for name, path in real.items()
        if not any(map(path.is_relative_to, side.stated_as_shared))
    }
    modules = {checked[name]: module for name, module in used.modules.items() if name in checked}
    for copy in _installed_copies(side, modules, paths):
        return (
            f"it loaded {copy}, an installed copy of code that the repository holds, which is the "
            "same on both sides; add 'gate: {build: pip install --no-deps .}', or install the "
            "repository with 'pip install -e'"
        )
    for path in checked.values():
        if paths.is_of_working_tree(str(path)) and path.is_file() and ".git" not in path.parts:
            if side.is_ignored(path):
                return (
                    f"it read {path}, which git ignores, from the working tree; if both sides may "
                    "read it, list it under 'gate.shared', or else reach it by a relative path"
                )
            if side.commit:
                return (
                    f"it read {path}, which is the working tree's file and not this revision's; "
                    "reach it by a relative path, or pass its path in 'args' or 'env'"
                )
    return None


def missed_file(side: Side, used: UsedFiles) -> str | None:
    """Say if a trial did without an ignored file, since it may then have skipped changed code."""
    for path in map(Path, sorted(used.read - used.written)):
        if path.is_relative_to(side.root) and not path.exists():
            original = side.repository / path.relative_to(side.root)
            if original.is_file() and side.is_ignored(original):
                return f"it looked for a file, and had to do {side.sharing_advice([original])}"
    return None


class Writers:
    """Tracks which side first wrote each file, since no other side may read that file."""

    def __init__(self) -> None:
        self._sides: dict[Path, Side] = {}

    def add(self, side: Side, used: UsedFiles) -> None:
        self._sides = dict.fromkeys(map(_resolved, used.written), side) | self._sides

    def crossing(self, side: Side, used: UsedFiles) -> str | None:
        for path in map(_resolved, sorted(used.read - used.written)):
            if self._sides.get(path, side) is not side and path.is_file():
                return (
                    f"it read {path}, which another side had written; delete that file, and keep "
                    "what the code builds in an ignored folder that is not under 'gate.shared'"
                )
        return None


def _resolved(name: str) -> Path:
    path = Path(name)
    return path.resolve() if path.is_symlink() else _resolved_folder(path.parent) / path.name


@cache
def _resolved_folder(folder: Path) -> Path:
    """The folder's real path, cached, since TensorFlow has far more modules than folders."""
    return folder.resolve()


def _installed_copies(side: Side, modules: dict[Path, str], paths: Paths) -> Iterator[Path]:
    """The files of modules that come from elsewhere, although the repository holds them."""
    own = [side.root, side.packages or side.root]
    packages: dict[str, list[Path]] = defaultdict(list)
    for path, module in sorted(modules.items(), key=lambda item: len(item[1])):
        if not any(map(path.is_relative_to, own)) and not paths.is_of_working_tree(str(path)):
            parts = module.split(".")
            enclosing = (".".join(parts[:depth]) for depth in range(1, len(parts)))
            packages[next((name for name in enclosing if name in packages), module)].append(path)
    for name, files in packages.items():
        # A folder may share its name with a library, as examples/keras/ does, but not its modules.
        held = [file for file in files if modules[file] in _module_names(side)]
        if 2 * len(held) >= len(files):
            yield held[-1]
        depth = name.count(".") + (files[0].stem == "__init__")
        yield from sorted(_files_of_own_projects(side, files[0].parents[depth]) & set(files))


@cache
def _module_names(side: Side) -> set[str]:
    """Every name by which one of the repository's modules could be imported."""
    sources = {file for file in side.files if file.suffix in _MODULE_SUFFIXES}
    return {
        ".".join(file.relative_to(folder).with_suffix("").parts).removesuffix(".__init__")
        for file in sources
        for folder in file.parents
        if folder / "__init__.py" not in sources
    }


@cache
def _files_of_own_projects(side: Side, folder: Path) -> set[Path]:
    """The files in a folder of packages that were built from the repository, such as extensions."""
    return {
        _resolved(str(file.locate()))
        for distribution in metadata.distributions(path=[str(folder)])
        if _is_built_from(side, distribution)
        for file in distribution.files or ()
    }


def _is_built_from(side: Side, distribution: metadata.Distribution) -> bool:
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    if origin.get("dir_info", {}).get("editable"):
        return False
    if "dir_info" in origin and f"{origin['url']}/".startswith(f"{side.repository.as_uri()}/"):
        return True
    return _normalised(distribution.name or "") in _project_names(side)


@cache
def _project_names(side: Side) -> set[str]:
    """The names of the side's Python projects, taken from the first name in each build file."""
    files = (side.root / file for file in side.files if file.name in _PROJECT_FILES)
    texts = (file.read_text(errors="replace") for file in files if file.is_file())
    return {_normalised(found[1]) for found in map(_PROJECT_NAME.search, texts) if found}


def _normalised(project: str) -> str:
    return re.sub(r"[-_.]+", "-", project).lower()
