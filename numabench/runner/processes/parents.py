"""The processes that launch commands start, from which trials are forked."""

import os
import re
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path

from numabench.machine.kernel.open_files import raised_file_limit
from numabench.plan.launch import locate
from numabench.plan.recipe import program_of
from numabench.plan.records import Instance, Planned
from numabench.secrets import SECRETS
from numabench.sides.side import side_of
from numabench.worker import messages
from numabench.worker.messages import Channel

_ENTRY = Path(messages.__file__).with_name("site") / "sitecustomize.py"
_MOST_IDLE = 8
"""The most parents that are kept while unused. Each holds some 300 MiB of its own."""
_LIFETIME_IN_IMPORTS = 15
"""How long a parent serves, in multiples of its import time, which keeps imports under 7%."""
_KERAS_ON_TENSORFLOW = {"KERAS_BACKEND": "tensorflow", "TF_USE_LEGACY_KERAS": "0"}
"""The variables that numabench's own steps need, whatever the shell or keras.json says."""


@dataclass(frozen=True)
class Launch:
    prefix: tuple[str, ...]
    python: str
    env: tuple[tuple[str, str], ...]
    preload: bool
    """Whether the parent imports TensorFlow, which spares each of its trials several seconds."""


def script_interpreter(variant: Planned) -> str | None:
    """The interpreter of a command that is no more than `python SCRIPT.py ARGUMENTS`."""
    words = program_of(variant, 0) if variant.settings.command else ()
    is_script = len(words) > 1 and re.fullmatch(r"python[\d.]*", Path(words[0]).name)
    is_found_alike = "PATH" not in variant.env
    return words[0] if is_script and words[1].endswith(".py") and is_found_alike else None


class Parent:
    def __init__(self, launch: Launch, directory: Path, log: Path) -> None:
        self.log = log
        self.preloads = launch.preload
        self.has_forked = False
        self.import_s = 0.0
        """How long it took to start, once a trial has reported that."""
        self._control, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        command = [*launch.prefix, launch.python, str(_ENTRY)]
        command[0] = shutil.which(command[0]) or command[0]  # The variant may set another PATH.
        preload = "tensorflow" if launch.preload else "nothing"
        self.launched_at = time.monotonic()
        with theirs, log.open("ab") as output:
            self.process = subprocess.Popen(
                [*command, str(theirs.fileno()), str(os.getpid()), preload],
                cwd=directory,
                # Also on a host whose GPU neither sysfs nor NVML shows.
                env=os.environ | {"CUDA_VISIBLE_DEVICES": ""} | SECRETS.reveal(dict(launch.env)),
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the runner, which ends trials in order.
            )

    def fork(self) -> Channel:
        self.has_forked = True
        ours, theirs = socket.socketpair()
        # If the parent is gone, the first read from the channel will show it.
        with theirs, suppress(ConnectionError):
            socket.send_fds(self._control, [b"."], [theirs.fileno()], socket.MSG_NOSIGNAL)
        return Channel(ours)

    def close(self) -> None:
        self._control.close()
        self.process.terminate()
        self.process.wait()
        SECRETS.hide_in_file(self.log)


class Parents:
    """One parent with TensorFlow for each launch command; trials without it get their own."""

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._shared: dict[Launch, Parent] = {}
        self._private: list[Parent] = []
        self._on_closing = ExitStack()
        self.users_file_limit = self._on_closing.enter_context(raised_file_limit())

    def _launch(self, variant: Planned, instance: Instance, preload: bool) -> Launch:
        python = variant.settings.python
        if not variant.settings.model:
            python = script_interpreter(variant) if preload else None
        keras = {} if variant.settings.kind.is_users_code else _KERAS_ON_TENSORFLOW
        python, env = locate(python, self._directory) if python else sys.executable, variant.env
        if side := side_of(variant, self._directory):
            python, env = side.launch(python, env)
        return Launch(instance.command, python, tuple(sorted((keras | env).items())), preload)

    def get(self, variant: Planned, instance: Instance, preload: bool, log: Path) -> Parent:
        launch = self._launch(variant, instance, preload)
        if not preload:
            self._private.append(Parent(launch, self._directory, log))
            return self._private[-1]
        if launch not in self._shared or self._shared[launch].process.poll() is not None:
            self._shared[launch] = Parent(launch, self._directory, log)
        return self._shared[launch]

    def count_for(self, variant: Planned) -> int:
        """How many of the parents that this variant needs are running already."""
        launches = {self._launch(variant, instance, preload=True) for instance in variant.instances}
        return len(launches & self._shared.keys())

    def begin_group(self, variants: list[Planned], deadline: float) -> None:
        """Replace old parents if the variants have several, and release those that are idle."""
        # Trials inherit their parent's memory layout, and its luck with it. With several parents
        # that could pass for a difference, so they are replaced as often as is affordable.
        launches = {self._launch(v, one, preload=True) for v in variants for one in v.instances}
        if len(launches) > 1:
            now = time.monotonic()
            self._release(
                launch
                for launch, parent in self._shared.items()
                if min(now - parent.launched_at, deadline - now)
                > _LIFETIME_IN_IMPORTS * parent.import_s
            )
        if len(self._shared) > _MOST_IDLE:
            self._release(self._shared.keys() - launches)

    def release_unused(self) -> None:
        """End parents whose trial did not fit, so that they do not import during the turns."""
        self._release(launch for launch, parent in self._shared.items() if not parent.has_forked)

    def _release(self, launches: Iterable[Launch]) -> None:
        for launch in list(launches):
            self._shared.pop(launch).close()

    def release_private(self) -> None:
        while self._private:
            self._private.pop().close()

    def close(self) -> None:
        self.release_private()
        self._release(self._shared)
        self._on_closing.close()
