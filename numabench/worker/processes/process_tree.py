"""A process's descendants, found without reading the entry of every process on the machine."""

from __future__ import annotations

import contextlib
from pathlib import Path

_KERNEL_LISTS_CHILDREN = Path("/proc/thread-self/children").exists()


def children_of(pid: int) -> list[int]:
    children: list[int] = []
    if _KERNEL_LISTS_CHILDREN:
        with contextlib.suppress(OSError):  # Any process or thread may end at any moment.
            for thread in list(Path(f"/proc/{pid}/task").iterdir()):
                children += map(int, _read(thread / "children").split())
        return children
    statuses = Path("/proc").glob("[0-9]*/status")
    return [int(one.parent.name) for one in statuses if b"\nPPid:\t%d\n" % pid in _read(one)]


def descendants_of(pid: int) -> list[int]:
    """The ids of a process's descendants, each after its parent."""
    found = children_of(pid)
    for descendant in found:
        found += children_of(descendant)
    return found


def _read(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError:
        return b""
