"""Making a process import another revision of a repository, and finding out whether it did."""

# pathlib would add 10 ms to every command that is timed as a whole.
# ruff: noqa: PTH109, PTH110, PTH117, PTH120

from __future__ import annotations

import os
import sys
from importlib.machinery import ModuleSpec
from importlib.util import spec_from_file_location

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence
    from types import ModuleType
    from typing import Any

REPOSITORY = "NUMABENCH_REPOSITORY"
CHECKOUT = "NUMABENCH_CHECKOUT"
_GENERATED_BY_AUTOGRAPH = "/__autograph_generated_file"
"""TensorFlow writes these to the temporary folder, which may be cleared before a run is resumed."""


def enter(repository: str, checkout: str) -> None:
    """Use the checkout in this process, and in the interpreters that a command starts."""
    os.environ.update({REPOSITORY: repository, CHECKOUT: checkout})
    os.chdir(_moved(os.getcwd()))
    for name in {"PATH", "PYTHONPATH"} & set(os.environ):
        os.environ[name] = os.pathsep.join(map(_moved, os.environ[name].split(os.pathsep)))
    install()


def with_moved_paths(value: Any) -> Any:
    """Settings or a command, with the working tree's absolute paths in them made the checkout's."""
    if isinstance(value, dict):
        return {key: with_moved_paths(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(with_moved_paths, value))
    if isinstance(value, str) and value.startswith("-"):
        return "=".join(map(_moved, value.split("=", 1)))
    return _moved(value) if isinstance(value, str) else value


def install() -> None:
    if CHECKOUT in os.environ:
        sys.path[:] = map(_moved, sys.path)
        sys.meta_path.insert(0, _Redirect())


def _moved(path: str) -> str:
    """The place in the checkout of a path in the working tree. Other paths stay as they are."""
    repository, real = os.environ[REPOSITORY], os.path.realpath(path)
    if not os.path.isabs(path) or not f"{real}/".startswith(f"{repository}/"):
        return path
    moved = os.environ[CHECKOUT] + real[len(repository) :]
    shared = os.path.realpath(moved) == real  # Ignored files, such as a virtual environment.
    return path if shared or f"{real}/".startswith(_environment()) else moved


def _environment() -> str:
    prefix = os.path.realpath(sys.prefix)
    return f"{prefix}/" if prefix.startswith(f"{os.environ[REPOSITORY]}/") else "\0"


class _Redirect:
    """An editable install may find its modules by a finder of its own, and not by `sys.path`."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if _is_harness(name):
            return None
        others = sys.meta_path[sys.meta_path.index(self) + 1 :]
        finders = (other.find_spec for other in others if hasattr(other, "find_spec"))
        spec = next(filter(None, (find(name, path, target) for find in finders)), None)
        if not spec or not spec.origin or (moved := _moved(spec.origin)) == spec.origin:
            return spec
        if not os.path.exists(moved):
            raise ModuleNotFoundError(f"No module named '{name}' in this revision", name=name)
        return spec_from_file_location(name, moved)


def _is_harness(module: str) -> bool:
    return module.partition(".")[0] in ("numabench", "sitecustomize")


def strays() -> list[str]:
    """The files of loaded modules that hold the working tree's code, and not the revision's."""
    if CHECKOUT not in os.environ:
        return []
    copies = set(_installed_copies())
    return [file for file in _loaded_files() if file in copies or _moved(file) != file]


def users_modules() -> list[str]:
    """The files of loaded modules that belong to no installed package. A revision's are fixed."""
    if CHECKOUT in os.environ:
        return []
    standard = os.path.dirname(os.__file__) + os.sep
    return [
        os.path.relpath(file)
        for file in _loaded_files()
        if not (
            file.startswith(standard) or "-packages/" in file or _GENERATED_BY_AUTOGRAPH in file
        )
    ]


def _loaded_files() -> list[str]:
    modules = [module for name, module in [*sys.modules.items()] if not _is_harness(name)]
    files = (getattr(module, "__dict__", {}).get("__file__") for module in modules)
    return sorted(f for f in files if isinstance(f, str) and not f.endswith("/sitecustomize.py"))


def _installed_copies() -> Iterator[str]:
    """What `pip install .` has copied out of the repository."""
    import json
    from pathlib import Path

    home = Path(os.environ[REPOSITORY]).as_uri()
    for entry in sys.path:
        for file in Path(entry).glob("*.dist-info/direct_url.json"):
            origin = json.loads(file.read_bytes())
            editable = origin.get("dir_info", {"editable": True}).get("editable")
            own = f"{origin['url']}/".startswith(f"{home}/")
            if own and not editable and not _is_harness(file.parent.name.partition("-")[0]):
                # Its import takes 2 MiB, which would count for the old side alone.
                from importlib.metadata import PathDistribution

                yield from (
                    str(path.locate()) for path in PathDistribution(file.parent).files or ()
                )
