"""A network namespace that has only a loopback interface, so nothing in it can be reached.

Run as a script, this file creates one, and keeps it in being until its standard input ends.
"""

import ctypes
import fcntl
import os
import socket
import struct
import subprocess
import sys
from pathlib import Path

_CLONE_NEWUSER, _CLONE_NEWNET = 0x1000_0000, 0x4000_0000
_SIOCSIFFLAGS, _IFF_UP = 0x8914, 0x1
_READY = "ready"


class NetworkDeniedError(Exception):
    """The kernel has refused to create a namespace. The message is what it said."""


class PrivateNetwork:
    def __init__(self) -> None:
        self._holder = subprocess.Popen(
            [sys.executable, "-I", "-S", __file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.holder_pid = self._holder.pid
        """The process whose namespaces others enter to join the network."""
        assert self._holder.stdout
        if (said := self._holder.stdout.readline().strip()) != _READY:
            self.close()
            raise NetworkDeniedError(said)

    def close(self) -> None:
        self._holder.kill()
        self._holder.communicate()


def _create_and_enter() -> None:
    unshare = ctypes.CDLL(None, use_errno=True).unshare
    user, group = os.geteuid(), os.getegid()
    # Root needs no user namespace, and would lose its access to other users' files in one.
    if unshare(_CLONE_NEWNET):
        if unshare(_CLONE_NEWUSER | _CLONE_NEWNET):
            raise OSError(ctypes.get_errno(), f"unshare: {os.strerror(ctypes.get_errno())}")
        Path("/proc/self/setgroups").write_text("deny")
        Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
        Path("/proc/self/gid_map").write_text(f"{group} {group} 1")
    with socket.socket(type=socket.SOCK_DGRAM) as handle:
        fcntl.ioctl(handle, _SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", _IFF_UP))


if __name__ == "__main__":
    try:
        _create_and_enter()
    except OSError as error:
        sys.stdout.write(f"{error.strerror}\n")
    else:
        sys.stdout.write(f"{_READY}\n")
        sys.stdout.flush()
        sys.stdin.read()
