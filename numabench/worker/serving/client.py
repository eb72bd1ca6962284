"""HTTP requests to the server of this trial, on loopback."""

from __future__ import annotations

import http.client
import threading
from typing import NamedTuple

_ADDRESS = "127.0.0.1"
_QUOTED_BYTES = 300


class Post(NamedTuple):
    body: bytes
    headers: dict[str, str]


class Response(NamedTuple):
    status: int
    """It is 0 if there was no reply, and `body` then says why."""
    body: bytes
    headers: dict[str, str]

    @property
    def error(self) -> str | None:
        if 200 <= self.status < 300:
            return None
        said = " ".join(self.body[:_QUOTED_BYTES].decode(errors="replace").split())
        return f"status {self.status}: {said}" if self.status else said


class Client:
    """Each thread keeps a connection of its own alive. No redirect or proxy is followed."""

    def __init__(self, port: int, timeout_s: float | None) -> None:
        self._port, self._timeout_s = port, timeout_s
        self._own = threading.local()

    def send(self, path: str, post: Post | None = None) -> Response:
        if not hasattr(self._own, "connection"):
            self._own.connection = http.client.HTTPConnection(_ADDRESS, self._port, self._timeout_s)
        connection = self._own.connection
        was_open = connection.sock is not None
        try:
            connection.request("POST" if post else "GET", path, *(post or ()))
            reply = connection.getresponse()
            return Response(reply.status, reply.read(), dict(reply.getheaders()))
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            if was_open and isinstance(error, ConnectionError):  # A server closes an idle one.
                return self.send(path, post)
            return Response(0, f"no reply ({error or type(error).__name__})".encode(), {})
