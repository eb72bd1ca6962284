"""Protocol buffers read by field number, where their classes would cost a slow import."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet


class Message:
    """A message whose fields are read by number. Other bytes raise protobuf's `DecodeError`."""

    def __init__(self, content: bytes) -> None:
        self._fields: dict[int, list[Any]] = defaultdict(list)
        for field in UnknownFieldSet(Empty.FromString(content)):
            self._fields[field.field_number].append(field.data)

    def values(self, number: int) -> list[Any]:
        """The values of a field: integers for numbers, and bytes for everything else."""
        return self._fields[number]

    def text(self, number: int) -> str:
        return b"".join(self.values(number)).decode()

    def child(self, number: int) -> Message:
        return Message(b"".join(self.values(number)))

    def children(self, number: int) -> list[Message]:
        return [Message(content) for content in self.values(number)]

    def mapping(self, number: int) -> dict[str, bytes]:
        return {entry.text(1): b"".join(entry.values(2)) for entry in self.children(number)}
