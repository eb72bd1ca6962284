"""A Python process that makes its imports once, and forks a copy of itself for each command.

The tests start numabench and TensorFlow hundreds of times, and each import takes seconds.
`multiprocessing` has such a server too, but only one, and only for the process that started it.
"""

import atexit
import contextlib
import fcntl
import gc
import importlib
import json
import os
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import tempfile
import traceback
from pathlib import Path


class WarmPython:
    """The clients' end of a server. A copy can be handed to another process as a descriptor."""

    def __init__(self, descriptor, process=None):
        self._process = process
        self.requests = socket.socket(fileno=descriptor)

    @classmethod
    def start(cls, prepare, env):
        """The server calls `prepare`, a `module:function`, when it gets its first command.

        It ends when its last client has gone.
        """
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        with theirs:
            process = subprocess.Popen(
                [sys.executable, "-m", __name__, prepare],
                cwd=Path(__file__).parents[2],
                env=env,
                stdin=theirs,
                stdout=subprocess.DEVNULL,
            )
        return cls(ours.detach(), process)

    def fork(self, main, argv, *, cwd, env, stdout, stderr, pass_fds=(), start_new_session=False):
        """Call `main`, a `module:function`, in a fork. The keywords are those of `Popen`."""
        ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        request = {
            "main": main,
            "argv": list(map(str, argv)),
            "cwd": str(Path(cwd).absolute()),
            "env": {name: str(value) for name, value in env.items()},
            "numbers": [1, 2, *pass_fds],
            "new_session": start_new_session,
        }
        with theirs:
            descriptors = [theirs.fileno(), stdout.fileno(), stderr.fileno(), *pass_fds]
            socket.send_fds(self.requests, [json.dumps(request).encode()], descriptors)
        return Fork(ours)

    def close(self):
        self.requests.close()
        self._process.kill()
        self._process.wait()


class Fork:
    """A running command, with as much of the interface of `Popen` as its users need."""

    def __init__(self, replies):
        self._replies = replies
        if not (pid := replies.recv(32)):
            raise RuntimeError("the warm process has ended; its error is in the captured stderr")
        self.pid = int(pid)
        self.returncode = None

    def poll(self):
        ended = self.returncode is not None or select.select([self._replies], [], [], 0)[0]
        return self.wait() if ended else None

    def wait(self):
        if self.returncode is None:
            with self._replies:
                self.returncode = int(self._replies.recv(32))
        return self.returncode

    def terminate(self):
        if self.returncode is None:
            os.kill(self.pid, signal.SIGTERM)


def _serve(prepare):
    """Fork a supervisor for each request that arrives on the standard input."""
    requests = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    if not requests.recv(1, socket.MSG_PEEK):
        return
    inherited = dict(os.environ)
    pkgutil.resolve_name(prepare)()
    set_by_imports = dict(os.environ.items() - inherited.items())
    gc.freeze()
    signal.signal(signal.SIGCHLD, _reap)
    while True:
        message, descriptors, _, _ = socket.recv_fds(requests, 2**20, 16)
        if not message:
            return
        if not os.fork():
            try:
                requests.close()
                request = json.loads(message)
                request["env"] = set_by_imports | request["env"]
                _supervise(request, socket.socket(fileno=descriptors[0]), descriptors[1:])
            finally:
                os._exit(1)
        for descriptor in descriptors:
            os.close(descriptor)


def _reap(*_):
    with contextlib.suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass


def _supervise(request, replies, descriptors):
    """Start the command, and send its id and then its status."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    if not (pid := os.fork()):
        replies.close()
        _enter(request, descriptors)
        os._exit(_call(request["main"]))
    for descriptor in descriptors:
        os.close(descriptor)
    replies.send(b"%d" % pid)
    ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOWAIT)
    replies.send(b"%d" % (ended.si_status * (1 if ended.si_code == os.CLD_EXITED else -1)))
    replies.recv(1)  # Until the client has seen the status, the id must not pass to a stranger.
    os.waitpid(pid, 0)


def _enter(request, descriptors):
    """Take on what a new process would have got from the client."""
    numbers = request["numbers"]
    apart = [fcntl.fcntl(one, fcntl.F_DUPFD, max(numbers) + 1) for one in descriptors]
    for descriptor in descriptors:
        os.close(descriptor)
    for descriptor, number in zip(apart, numbers, strict=True):
        os.dup2(descriptor, number)
        os.close(descriptor)
    if request["new_session"]:
        os.setsid()
    os.chdir(request["cwd"])
    os.environ.clear()
    os.environ.update(request["env"])
    sys.argv, tempfile.tempdir = request["argv"], None
    importlib.invalidate_caches()


def _call(main):
    """Call `main`, and return its exit status. The interpreter's slow teardown is left out."""
    status = 0
    try:
        pkgutil.resolve_name(main)()
    except SystemExit as stop:
        status = stop.code or 0
    except BaseException:
        traceback.print_exc()
        status = 1
    atexit._run_exitfuncs()
    sys.stdout.flush()
    sys.stderr.flush()
    return status


if __name__ == "__main__":
    _serve(sys.argv[1])
    os._exit(0)
