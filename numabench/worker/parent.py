"""The process that a launch command starts. It forks trials, and no descendant outlives it."""

from __future__ import annotations

import contextlib
import ctypes
import gc
import os
import select
import signal
import socket
import sys
import time

from numabench.run_queue import queued_s
from numabench.worker import trial
from numabench.worker.devices import cuda
from numabench.worker.messages import Channel, Exited, Started
from numabench.worker.processes import library_pages
from numabench.worker.processes.process_tree import children_of

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


def main() -> None:
    descriptor, runner, preload = sys.argv[1:]
    _prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)
    if os.getppid() != int(runner):
        return
    if preload == "tensorflow":
        # If this fails, the trial's own import will too, and say why.
        with contextlib.suppress(Exception):
            import numabench.workloads.tensorflow.backend  # noqa: F401
        if cuda.started():  # By a plug-in, say. No child of this process could use a GPU.
            os.execv(sys.executable, [sys.executable, *sys.argv[:-1], "nothing"])
        gc.freeze()  # Or each trial's first collection walks, and so copies, the whole heap.
    control = socket.socket(fileno=int(descriptor))
    _Parent(control, preloaded=preload == "tensorflow").serve()


def _prctl(option: int, value: int) -> None:
    ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)


class _Parent:
    def __init__(self, control: socket.socket, preloaded: bool) -> None:
        self._ready_at = time.monotonic()
        self._queued_s = queued_s()  # It waits for a CPU while other parents import.
        self._control = control
        self._resident = library_pages.resident_library_ranges() if preloaded else []
        self._trials: dict[int, Channel] = {}
        self._signals, self._signals_in = socket.socketpair()

    def serve(self) -> None:
        """Fork a trial for each socket that the runner sends, until the runner is gone."""
        self._signals_in.setblocking(False)
        signal.set_wakeup_fd(self._signals_in.fileno())
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, lambda *_: None)
        poll = select.poll()
        poll.register(self._control, select.POLLIN)
        poll.register(self._signals, select.POLLIN)
        try:
            while self._handle(poll.poll()[0][0]):
                pass
        finally:
            _kill_descendants()
            os._exit(0)

    def _handle(self, descriptor: int) -> bool:
        if descriptor == self._signals.fileno():
            ending = signal.SIGTERM in self._signals.recv(4096)
            self._reap()
            return not ending
        _, descriptors, _, _ = socket.recv_fds(self._control, 1, 1)
        if descriptors:
            self._fork(Channel(socket.socket(fileno=descriptors[0])))
        return bool(descriptors)

    def _fork(self, channel: Channel) -> None:
        parent = os.getpid()
        pid = os.fork()
        if pid:
            self._trials[pid] = channel
            return
        try:
            os.setsid()
            _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
            _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # Its daemons stay in its tree, and pause with it.
            if os.getppid() == parent:
                self._become_trial(channel)
        finally:
            os._exit(1)

    def _become_trial(self, channel: Channel) -> None:
        signal.set_wakeup_fd(-1)
        for number in (signal.SIGCHLD, signal.SIGTERM):
            signal.signal(number, signal.SIG_DFL)
        others = [other.socket for other in self._trials.values()]
        for connection in (self._control, self._signals, self._signals_in, *others):
            connection.close()
        library_pages.touch(self._resident)
        channel.send(Started(os.getpid(), time.monotonic(), self._ready_at, self._queued_s))
        trial.main(channel)

    def _reap(self) -> None:
        flags = os.WEXITED | os.WNOHANG | os.WNOWAIT
        while self._trials and (ended := os.waitid(os.P_ALL, 0, flags)):
            channel = self._trials.pop(ended.si_pid, None)
            if channel:
                # Until the trial is reaped, the id of its group cannot pass to a stranger.
                with contextlib.suppress(OSError):
                    os.killpg(ended.si_pid, signal.SIGKILL)
            status = os.waitstatus_to_exitcode(os.waitpid(ended.si_pid, 0)[1])
            if channel:
                with contextlib.suppress(OSError), channel.socket:
                    channel.send(Exited(status))


def _kill_descendants() -> None:
    """Kill every descendant. A subreaper inherits each orphan, so this loop reaches them all."""
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-1, os.WNOHANG)
            for child in children_of(os.getpid()):
                os.kill(child, signal.SIGKILL)
                os.waitpid(child, 0)
