"""Reading the kernel's small text files, any of which may be absent."""

import re
from pathlib import Path
from typing import Literal

from numabench.machine.ids import Ids, parse_list, parse_mask

ROOT = Path("/")
_COUNTER = re.compile(r"(\S+?):?[ \t]+(\d+)(?: kB)?$", re.MULTILINE)


def read_text(path: Path) -> str | None:
    try:
        return path.read_text(errors="replace").strip("\0\n ")
    except OSError:
        return None


def read_int(path: Path) -> int | None:
    text = read_text(path)
    return int(text) if text and text.lstrip("-").isdigit() else None


def read_counters(path: Path) -> dict[str, int]:
    """A file of `name value` lines, such as `meminfo`, `vmstat` or `cpu.stat`."""
    return {name: int(value) for name, value in _COUNTER.findall(read_text(path) or "")}


def read_ids(folder: Path, *names: str) -> Ids | None:
    """The ids in the first of these files that exists. A file not named `*list` holds a mask."""
    for name in names:
        if (text := read_text(folder / name)) is not None:
            return parse_list(text) if name.endswith("list") else parse_mask(text)
    return None


def read_allowed(status: Path, what: Literal["Cpus", "Mems"]) -> Ids | None:
    """The CPUs or the memory nodes that a process may use, from its `status` file in `/proc`."""
    found = re.search(rf"^{what}_allowed_list:\s*(\S+)", read_text(status) or "", re.MULTILINE)
    return parse_list(found[1]) if found else None


def numbered(folder: Path, stem: str) -> dict[int, Path]:
    """Entries such as `cpu0` and `cpu12`, in the order of their numbers."""
    entries = folder.glob(f"{stem}[0-9]*")
    return dict(sorted((int(entry.name.removeprefix(stem)), entry) for entry in entries))
