"""The TCP addresses on which some processes listen."""

from __future__ import annotations

import contextlib
import ipaddress
import struct
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

_LISTENING = "0A"


class Listener(NamedTuple):
    address: str
    port: int
    is_loopback: bool


def listeners_of(pids: Iterable[int]) -> list[Listener]:
    """The listening sockets of some processes, which must share this one's network namespace."""
    sockets = set()
    for descriptor in (link for pid in pids for link in _descriptors_of(pid)):
        with contextlib.suppress(OSError):
            sockets.add(str(descriptor.readlink()))
    tables = Path("/proc/self/net").glob("tcp*")
    rows = (line.split() for table in tables for line in table.read_text().splitlines()[1:])
    own = (row[1] for row in rows if row[3] == _LISTENING and f"socket:[{row[9]}]" in sockets)
    return sorted(map(_parsed, own))


def _descriptors_of(pid: int) -> list[Path]:
    try:
        return list(Path(f"/proc/{pid}/fd").iterdir())
    except OSError:
        return []


def _parsed(local: str) -> Listener:
    """Parse an address, which the kernel prints as 32-bit words in the machine's byte order."""
    digits, port = local.split(":")
    words = [int(digits[start : start + 8], 16) for start in range(0, len(digits), 8)]
    address = ipaddress.ip_address(struct.pack(f"={len(words)}I", *words))
    address = getattr(address, "ipv4_mapped", None) or address
    return Listener(str(address), int(port, 16), address.is_loopback)
