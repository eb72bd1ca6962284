"""The files beside an `.onnx` model that hold its weights."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError


def external_files(path: Path) -> list[Path]:
    """The files of a model's weights. An unreadable model has none; its loader reports it."""
    status = path.stat()
    return [path.parent / name for name in _locations(path, status.st_size, status.st_mtime_ns)]


@cache
def _locations(path: Path, size: int, modified_ns: int) -> list[str]:
    try:
        graph = onnx.load(path, load_external_data=False).graph
    except DecodeError:
        return []
    entries = (entry for tensor in _tensors_in(graph) for entry in tensor.external_data)
    return sorted({entry.value for entry in entries if entry.key == "location"})


def _tensors_in(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        yield from (attribute.t, *attribute.tensors)
        for subgraph in (*([attribute.g] if attribute.HasField("g") else []), *attribute.graphs):
            yield from _tensors_in(subgraph)
