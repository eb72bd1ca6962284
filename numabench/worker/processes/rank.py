"""What a process does because it is one rank of a training job."""

from __future__ import annotations

import ctypes
import faulthandler
import signal
from pathlib import Path

STACK_SIGNAL = signal.SIGURG
"""The signal that makes a rank log its stack. Other processes ignore it by default."""


def join_network(holder_pid: int) -> None:
    """Enter the namespaces that a `PrivateNetwork` has created. No thread may have started yet."""
    setns = ctypes.CDLL(None, use_errno=True).setns
    for kind in ("user", "net"):
        namespace = Path(f"/proc/{holder_pid}/ns/{kind}")
        if not namespace.samefile(f"/proc/self/ns/{kind}"):
            with namespace.open("rb") as file:
                if setns(file.fileno(), 0):
                    raise OSError(ctypes.get_errno(), "cannot enter the ranks' private network")


def log_stack_on_request() -> None:
    faulthandler.register(STACK_SIGNAL, all_threads=False)
