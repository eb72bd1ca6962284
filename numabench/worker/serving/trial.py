"""Starting a server, waiting until it is ready, and loading it when told to."""

from __future__ import annotations

import contextlib
import json
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from numabench.errors import NumabenchError
from numabench.worker.messages import (
    Answer,
    Answered,
    Channel,
    Exited,
    Fields,
    Inspected,
    Message,
    Ready,
    ServeRequests,
    ServerSetup,
    TimeSizes,
    TrialSetup,
)
from numabench.worker.processes.process_tree import descendants_of
from numabench.worker.scripts import hook
from numabench.worker.scripts.command import hooked_env
from numabench.worker.serving.client import Client
from numabench.worker.serving.listeners import Listener, listeners_of
from numabench.worker.serving.load import Load
from numabench.worker.serving.replies import Replies, read_posts
from numabench.worker.turns import Turns
from numabench.workloads.answers.recorder import Recorder

_POLL_S = 0.05
_REPORT_WAIT_S = 1
_SWITCH_S = 0.0002
"""Python's thread switch interval, which bounds how long an arrived reply goes unread."""


class _Server:
    """The processes of one instance."""

    def __init__(self, setup: TrialSetup, server: ServerSetup, channel: Channel) -> None:
        self._server, self._channel = server, channel
        env = hooked_env(setup) | {hook.REPORTS_ON_SIGNAL: "1"}
        self._effect_file = Path(env[hook.EFFECT_FILE])
        self._processes = []
        for command in filter(None, [server.front, setup.command]):
            try:
                self._processes.append(subprocess.Popen(command, cwd=server.folder, env=env))
            except OSError as error:
                raise NumabenchError(
                    f"cannot run '{command[0]}' ({error.strerror}); correct 'command'"
                ) from None

    def end_trial_if_gone(self) -> None:
        for process in self._processes:
            if process.poll() is not None:
                self._channel.send(Exited(process.returncode))
                os._exit(0)

    def await_ready(self, client: Client) -> None:
        """Wait until the server is ready, and log what it lacks. The runner sets the time limit."""
        said = None
        while lack := self._lack(client):
            self.end_trial_if_gone()
            if lack != said:
                sys.stderr.write(f"numabench: the server is not ready: {lack}\n")
            said = lack
            time.sleep(_POLL_S)
        sys.stderr.write("numabench: the server is ready\n")

    def _lack(self, client: Client) -> str | None:
        """Why the server is not ready, if so. Nothing is sent until our own process listens."""
        server = self._server
        ports = {one.port for one in self.listeners()}
        if server.port not in ports:
            others = f", but on {', '.join(map(str, sorted(ports)))}" if ports else ""
            return f"it does not listen on the port {server.port}{others}"
        error = client.send(server.ready).error if server.ready else None
        return error and f"GET {server.ready} gave {error}"

    def listeners(self) -> list[Listener]:
        found = listeners_of(descendants_of(self._server.owner_pid or os.getpid()))
        for one in found:
            if not one.is_loopback and not self._server.is_private:
                for process in self._processes:
                    process.kill()
                raise NumabenchError(
                    f"the server listens on {one.address}:{one.port}, where other hosts can reach "
                    "it; bind it to 127.0.0.1, or remove 'network: host'"
                )
        return found

    def effect(self) -> Fields | None:
        """What took effect, as reported by the server's Python process that does the computing."""
        self.end_trial_if_gone()
        files = []
        for pid in filter(_reports_on_signal, descendants_of(os.getpid())):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, hook.REPORT_SIGNAL)
                files.append(Path(f"{self._effect_file}-{pid}"))
        give_up = time.monotonic() + _REPORT_WAIT_S
        while not all(map(Path.exists, files)) and time.monotonic() < give_up:
            time.sleep(_POLL_S / 10)
        effects: list[Fields] = []
        for file in filter(Path.exists, files):
            effects.append(json.loads(file.read_bytes()))
            file.unlink()
        return max(effects[::-1], key=_computing, default=None)


def _reports_on_signal(pid: int) -> bool:
    with contextlib.suppress(OSError):
        caught = re.search(r"SigCgt:\s*(\w+)", Path(f"/proc/{pid}/status").read_text())
        return bool(caught and int(caught[1], 16) >> (hook.REPORT_SIGNAL - 1) & 1)
    return False


def _computing(effect: Fields) -> tuple[bool, bool, bool]:
    ran_ops = effect["tensorflow"] and effect["tensorflow"]["ran_ops"]
    return bool(effect["gpus"]), bool(ran_ops or effect["pytorch"]), bool(effect["openmp"])


def run_server(setup: TrialSetup, server: ServerSetup, channel: Channel) -> None:
    posts, processes = read_posts(Path(server.requests)), _Server(setup, server, channel)
    if server.client_cpus:
        os.sched_setaffinity(0, server.client_cpus)
    sys.setswitchinterval(_SWITCH_S)
    processes.await_ready(Client(server.port, server.timeout_s))

    def checked(action: Callable[[], Any]) -> Any:
        """Run an action. If the server has died, report that instead of its requests' errors."""
        try:
            return action()
        finally:
            processes.end_trial_if_gone()

    # The first request may load the model, so it has no time limit.
    replies = checked(lambda: Replies(partial(Client(server.port, None).send, server.path), posts))
    ready = Ready(time.monotonic(), replies.first_s)
    if setup.sample_s is not None:
        replies.record(Recorder(Path(setup.answer_file), setup.sample_s))
        ready.answered_at = time.monotonic()
    send = partial(Client(server.port, server.timeout_s).send, server.path)
    load = Load(send, posts, server.timeout_s)

    def reply_to(order: Message) -> Message:
        if isinstance(order, ServeRequests):
            return load.serve(order)
        if isinstance(order, TimeSizes):
            processes.listeners()  # It may have opened further ports since it was ready.
            return load.time_sizes()
        if isinstance(order, Answer):
            load.drain()
            replies.record_late(Recorder(Path(setup.answer_file)))
            return Answered()
        return Inspected()

    turns = Turns(channel, processes.effect)
    turns.reply_to = lambda order: checked(partial(reply_to, order))
    turns.announce(ready)
    turns.serve(partial(checked, load.step))
