"""Which frameworks a function or script computes in, as far as its imports show.

This guess chooses only what is worth trying. Settings reach whichever framework a trial imports.
"""

import ast
import json
import os
import re
import warnings
from collections.abc import Iterator
from functools import cache
from pathlib import Path

from numabench.scenario.settings import Settings
from numabench.workloads.capabilities import Can
from numabench.workloads.frameworks import ANY_PROGRAM, FRAMEWORKS, TENSORFLOW, is_installed

_KERAS = {"keras", "keras_hub"}
_BACKEND_IN_CODE = re.compile(r"""KERAS_BACKEND["']\s*(?:]\s*=|,)\s*["'](\w+)""")
_MOST_FILES = 200
"""The most files whose imports are read. Parsing this many takes about a second."""


def likely_capabilities(settings: Settings, directory: Path) -> Can:
    """What this kind of workload can do in its frameworks, whichever runtime is chosen for it."""
    able = ANY_PROGRAM
    for name in likely_frameworks(settings, directory):
        able |= FRAMEWORKS[name].declared
    return settings.kind.declared & able


def likely_frameworks(settings: Settings, directory: Path) -> tuple[str, ...]:
    """The frameworks that the workload imports, or else the first one that is installed."""
    if not settings.kind.is_users_code:
        return (TENSORFLOW,)
    words = [settings.model.rpartition(":")[0]] if settings.model else settings.command or ()
    files = [directory / os.path.expanduser(w) for w in words if w.endswith(".py")]  # noqa: PTH111
    packages, backend = _imported_by(files)
    if packages & _KERAS:
        packages.add(backend or _keras_backend(settings))
    named = [name for name, one in FRAMEWORKS.items() if packages & {name, *one.libraries}]
    installed = [TENSORFLOW] if settings.python else filter(is_installed, FRAMEWORKS)
    return tuple(named or [*installed][:1])


def _imported_by(files: list[Path]) -> tuple[set[str], str | None]:
    """The packages that these files and their neighbours import, and any Keras backend they set."""
    roots, packages, backend = {file.parent for file in files}, set(), None
    found = list(filter(os.path.isfile, files))
    for file in found:
        imports, stated = _read(file, file.stat().st_mtime_ns)
        backend = backend or stated
        for level, module in imports:
            homes = file.absolute().parents[level - 1 : level] if level else roots
            neighbours = [one for home in homes for one in _files_of(module, home)]
            found += [one for one in neighbours if one not in found][: _MOST_FILES - len(found)]
            packages |= set() if level else {module.partition(".")[0]}
    return packages, backend


def _files_of(module: str, home: Path) -> Iterator[Path]:
    for part in module.split("."):
        home /= part
        yield from filter(os.path.isfile, (Path(f"{home}.py"), home / "__init__.py"))


@cache
def _read(file: Path, modified_ns: int) -> tuple[list[tuple[int, str]], str | None]:
    """A file's imports, each with its number of leading dots, and the Keras backend it sets."""
    try:
        source = file.read_bytes()
        with warnings.catch_warnings(action="ignore"):
            tree = ast.parse(source)
    except (OSError, SyntaxError, ValueError, RecursionError):  # Its trial will say what is wrong.
        return [], None
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [(0, alias.name) for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            package = f"{node.module}." if node.module else ""
            imports += [(node.level, package + alias.name) for alias in node.names]
    backend = _BACKEND_IN_CODE.search(source.decode(errors="replace"))
    return imports, backend[1] if backend else None


def _keras_backend(settings: Settings) -> str:
    env = os.environ | settings.env
    if backend := env.get("KERAS_BACKEND"):
        return backend
    try:
        config = Path(env.get("KERAS_HOME", "~/.keras"), "keras.json").expanduser()
        return str(json.loads(config.read_bytes())["backend"])
    except (OSError, ValueError, KeyError, TypeError):
        return TENSORFLOW
