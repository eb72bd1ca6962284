"""HTTP requests to the server of this trial, on loopback."""

from __future__ import annotations

import http.client
import select
import socket
import threading
import time
from typing import NamedTuple

from numabench.errors import quoted

_ADDRESS = "127.0.0.1"
_READ_FOR_QUOTE, _LONGEST_QUOTE = 2**14, 300
_LONGEST_IDLE_S = 1.5
"""How long a connection may lie idle and be used again. Gunicorn closes one after 2 s."""


class Post(NamedTuple):
    body: bytes
    headers: dict[str, str]


class Response(NamedTuple):
    status: int
    """The HTTP status, or 0 if there was no reply, in which case `body` says why."""
    body: bytes
    headers: dict[str, str]

    @property
    def error(self) -> str | None:
        if 200 <= self.status < 300:
            return None
        said = quoted(self.body[:_READ_FOR_QUOTE].decode(errors="replace"), _LONGEST_QUOTE)
        return f"status {self.status}: {said}" if self.status else said


class Client:
    """An HTTP client with one connection for each thread. It follows no redirect or proxy."""

    def __init__(self, port: int, timeout_s: float | None) -> None:
        self._port, self._timeout_s = port, timeout_s
        self._own = threading.local()

    def send(self, path: str, post: Post | None = None) -> Response:
        if not hasattr(self._own, "connection"):
            self._own.connection = http.client.HTTPConnection(_ADDRESS, self._port, self._timeout_s)
        connection = self._own.connection
        if connection.sock and self._is_stale(connection.sock):
            connection.close()
        try:
            connection.request("POST" if post else "GET", path, *(post or ()))
            reply = connection.getresponse()
            return Response(reply.status, reply.read(), dict(reply.getheaders()))
        except (OSError, http.client.HTTPException) as error:
            connection.close()
            return Response(0, f"no reply ({error or type(error).__name__})".encode(), {})
        finally:
            self._own.idle_since = time.monotonic()

    def _is_stale(self, connection: socket.socket) -> bool:
        """Whether the server has closed it, or may be about to. No request is ever sent twice."""
        closed = select.poll()
        closed.register(connection, select.POLLIN)
        return time.monotonic() - self._own.idle_since > _LONGEST_IDLE_S or bool(closed.poll(0))
