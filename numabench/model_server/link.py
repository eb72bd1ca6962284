"""What the front and an instance send each other: pickled messages, each after its length."""

from __future__ import annotations

import json
import pickle
import struct
from typing import Any

JSON_LENGTH = "Inference-Header-Content-Length"
"""This HTTP header says where a body's JSON ends, and its binary tensors begin."""
LENGTH = struct.Struct("<Q")
_PROTOCOL = 4  # The two may run in different versions of Python.

Body = tuple[bytes, "int | None"]
"""A request's body, and the length of its JSON if binary data follow."""
Reply = tuple[int, bytes, "int | None"]
"""An HTTP status, a body, and the length of its JSON if binary data follow."""


def framed(message: Any) -> bytes:
    content = pickle.dumps(message, _PROTOCOL)
    return LENGTH.pack(len(content)) + content


def refusal(status: int, cause: str) -> Reply:
    return status, json.dumps({"error": cause}).encode(), None
