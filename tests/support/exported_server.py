"""Starting an export as its user would."""

import os
import socket
import subprocess
import sys
import urllib.error
import urllib.request
from contextlib import contextmanager
from pathlib import Path

from tests.support.bench import heed_interrupts, wait_until

_DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def ask(port, path, body=None, headers=()):
    """The status and the body of the reply. The status is 0 if nothing listens."""
    request = urllib.request.Request(f"http://127.0.0.1:{port}{path}", body, dict(headers))
    try:
        with _DIRECT.open(request) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as error:
        return error.code, error.read()
    except OSError:
        return 0, b""


@contextmanager
def started(command, python=sys.executable, port=None, ready="/v2/health/ready", cwd=None, **env):
    """Gives the process and its port once it is ready, and ends it afterwards."""
    port, path = port or free_port(), f"{Path(python).parent}:{os.environ['PATH']}"
    env = os.environ | {"PATH": path, "PORT": str(port), "PYTHONPATH": ""} | env
    with subprocess.Popen(command, env=env, cwd=cwd, preexec_fn=heed_interrupts) as process:
        try:
            wait_until(lambda: process.poll() is not None or ask(port, ready)[0] == 200)
            assert process.poll() is None
            yield process, port
        finally:
            process.terminate()
