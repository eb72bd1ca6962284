"""What the runner and a trial say to each other: JSON lines on a socket of their own.

The runner sends a `Job`, and then orders, each of which gets one reply:

    {"do": "turn", "steps": n, "spin": b}  ->  {"event": "turn", "times_ns": [...], ...}
    {"do": "probe"}                        ->  {"event": "probe", "effect": {...}}
    {"do": "inspect", "what": name, ...}   ->  {"event": "inspect", "result": ..., "error": ...}

A trial also sends `started` with its process id, `ready` after its first step, `progress` during a
long inspection, and `failed` or `unavailable`. Its parent sends `exit`. After a turn with `spin`,
it keeps stepping, untimed, until the next order.
"""

from __future__ import annotations

import json
import select
import socket
from dataclasses import dataclass
from typing import Any

Message = dict[str, Any]


@dataclass(frozen=True)
class Job:
    log: str
    trial_dir: str
    setup: str
    """Python lines that apply the TensorFlow settings."""
    spec: dict[str, Any] | None
    """The fields of a `workloads.spec.Spec`, unless there is a command."""
    command: list[str]
    whole_s: float | None
    """How long the command takes, if an earlier trial has shown that it is one step."""
    answer: bool = False
    """Whether `ready` should say what the workload computes."""
    checkout: list[str] | None = None
    """For another revision: the repository, and the folder that holds that revision of it."""
    limit_mib: float | None = None
    """How much more memory each of its processes may ask for."""


class Channel:
    def __init__(self, connection: socket.socket) -> None:
        self.socket = connection
        self._buffer = b""
        self._poll = select.poll()
        self._poll.register(connection, select.POLLIN)

    def send(self, **message: Any) -> None:
        # The leading newline ends whatever a killed writer left unfinished.
        self.socket.sendall(f"\n{json.dumps(message)}\n".encode(), socket.MSG_NOSIGNAL)

    def waiting(self, timeout_s: float = 0) -> bool:
        """Whether there is something to receive."""
        return b"}\n" in self._buffer or bool(self._poll.poll(max(timeout_s, 0) * 1000))

    def receive(self) -> Message:
        while True:
            while b"\n" not in self._buffer:
                chunk = self.socket.recv(1 << 20)
                if not chunk:
                    raise ConnectionError("the other end is gone")
                self._buffer += chunk
            line, _, self._buffer = self._buffer.partition(b"\n")
            try:
                message: Message = json.loads(line)
            except ValueError:
                continue
            return message
