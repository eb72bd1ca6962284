"""Giving a forked trial the memory footprint of a process that started by itself.

`fork` does not copy the page tables of mapped files, so a child's resident size leaves out most
of the libraries that importing TensorFlow read. Touching the same pages again makes it whole.
"""

from __future__ import annotations

import contextlib
import ctypes
import mmap
import re
import sys
from pathlib import Path

_PRESENT_RUN = re.compile(rb"[\x80-\xff]+")
_FLAGS_BYTE = 7 if sys.byteorder == "little" else 0


def resident_library_ranges() -> list[tuple[int, int]]:
    """The address and length of each run of resident pages in this process's libraries."""
    runs = []
    with contextlib.suppress(OSError), Path("/proc/self/pagemap").open("rb", 0) as pagemap:
        for line in Path("/proc/self/maps").read_text(errors="replace").splitlines():
            span, access, *_ = line.split()
            if ".so" in line and access.startswith("r"):
                start, end = (int(address, 16) // mmap.PAGESIZE for address in span.split("-"))
                pagemap.seek(start * 8)
                flags = pagemap.read((end - start) * 8)[_FLAGS_BYTE::8]
                runs += [
                    ((start + run.start()) * mmap.PAGESIZE, len(run[0]) * mmap.PAGESIZE)
                    for run in _PRESENT_RUN.finditer(flags)
                ]
    return runs


def touch(runs: list[tuple[int, int]]) -> None:
    for address, length in runs:
        (ctypes.c_char * length).from_address(address)[:: mmap.PAGESIZE]
