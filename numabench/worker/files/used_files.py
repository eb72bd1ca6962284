"""The files that a trial's Python processes load, map and open.

Each process appends to one log, so the list is whole even if the trial is killed, and it covers the
interpreters that a command starts.
"""

# pathlib would add 10 ms to every command that is timed as a whole.
# ruff: noqa: PTH100, PTH115, PTH120, PTH123, PTH208

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

LOG = "NUMABENCH_USED_FILES"
LOG_FILE = ".used"
_READ, _WRITTEN = "<read>", "<written>"
"""The prefixes of a path in the log. A module's file has the module's name instead."""
_MOST_IN_A_FOLDER = 100
"""The most files that are noted in one folder, since a data set may have millions."""
_HARNESS = os.path.normpath(os.path.realpath(__file__) + "/../../..") + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_opened: dict[str, set[tuple[str, str]]] = {}
_loaded: set[tuple[str, str]] = set()


class UsedFiles:
    """What the logs of some trials hold. The paths are absolute."""

    def __init__(self, logs: Iterable[bytes] = ()) -> None:
        fields = [os.fsdecode(field) for log in logs for field in log.split(b"\0")[:-1]]
        entries = [field.partition(" ")[::2] for field in fields]
        self.read = {path for kind, path in entries if kind == _READ}
        self.written = {path for kind, path in entries if kind == _WRITTEN}
        self.modules = {path: kind for kind, path in entries if kind not in (_READ, _WRITTEN)}
        """The name of the module in each file."""


def watch() -> None:
    """Note each file that Python code opens from now on. That takes 0.1 µs of some calls."""
    sys.addaudithook(_on_event)
    atexit.register(note_loaded)


def _on_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "open" and isinstance(arguments[0], (str, bytes, os.PathLike)):
        note_opened(os.fsdecode(arguments[0]), written=bool(arguments[2] & os.O_ACCMODE))


def note_opened(name: str, *, written: bool = False) -> None:
    """Note a file that this process opens, or that it would have opened if it were there."""
    if name.endswith((".pyc", LOG_FILE)) or "__pycache__" in name:
        return
    try:
        entry = (_WRITTEN if written else _READ, os.path.abspath(name))
    except OSError:  # The current folder is gone, which is for `open` itself to say.
        return
    noted = _opened.setdefault(os.path.dirname(entry[1]), set())
    if len(noted) < _MOST_IN_A_FOLDER and entry not in noted:
        noted.add(entry)
        _append([entry])


def note_loaded() -> None:
    """Note its modules, and the files that native code has mapped or holds open."""
    entries = {*_modules(), *_native_files()} - _loaded
    _loaded.update(entries)
    _append(entries)


def _modules() -> Iterator[tuple[str, str]]:
    for name, module in [*sys.modules.items()]:
        file = getattr(module, "__dict__", {}).get("__file__")
        if isinstance(file, str) and name.partition(".")[0] not in ("numabench", "sitecustomize"):
            yield name.replace(" ", "_"), os.path.abspath(file)


def _native_files() -> Iterator[tuple[str, str]]:
    with open("/proc/self/maps", "rb") as maps:
        mapped = {line[line.index(b"/") : -1] for line in maps if b" /" in line}
    yield from ((_READ, os.fsdecode(name)) for name in mapped)
    for descriptor in os.listdir("/proc/self/fd"):
        link = f"/proc/self/fd/{descriptor}"
        try:  # The link's own permissions say how the file was opened.
            yield _WRITTEN if os.lstat(link).st_mode & 0o200 else _READ, os.readlink(link)
        except OSError:
            continue


def _append(entries: Iterable[tuple[str, str]]) -> None:
    text = "".join(f"{kind} {path}\0" for kind, path in entries if _is_of_workload(path))
    try:
        with open(os.environ[LOG], "ab", buffering=0) as log:
            log.write(os.fsencode(text))
    except (OSError, KeyError, UnicodeError):  # The workload's own `open` must not fail for this.
        return


def _is_of_workload(path: str) -> bool:
    is_standard = path.startswith(_STANDARD_LIBRARY) and "-packages/" not in path
    is_special = path.startswith(("/proc/", "/sys/", "/dev/", _HARNESS)) or "\0" in path
    return path.startswith("/") and not is_standard and not is_special
