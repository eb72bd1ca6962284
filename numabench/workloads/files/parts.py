"""The files that a model or a set of inputs consists of."""

from __future__ import annotations

import importlib.util
from collections.abc import Iterable
from pathlib import Path

_LFS_POINTER = b"version https://git-lfs.github.com/spec/"


def parts_of(path: Path) -> list[Path]:
    """The file or folder itself, and then those beside it that hold its weights."""
    beside: Iterable[Path] = ()
    if path.name == "saved_model.pb":
        beside = (path.with_name(name) for name in ("variables", "assets"))
    elif path.suffix.lower() == ".onnx" and path.is_file() and importlib.util.find_spec("onnx"):
        from numabench.workloads.files.onnx_weights import external_files

        beside = external_files(path)
    return [path, *beside]


def lfs_pointer_among(paths: Iterable[Path]) -> Path | None:
    """The first file, also within a folder, that Git LFS has left in place of the real one."""
    for path in paths:
        for file in sorted(path.rglob("*")) if path.is_dir() else [path]:
            if file.is_file():
                with file.open("rb") as content:
                    if content.read(len(_LFS_POINTER)) == _LFS_POINTER:
                        return file
    return None
