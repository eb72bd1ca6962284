"""The runner's end of one instance of a trial: a process, its descendants, and its channel."""

import contextlib
import math
import os
import signal
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

import psutil

from numabench.machine.conditions.noise import read_oom_kills
from numabench.readback.procfs import descendants, each
from numabench.runner.processes import failures
from numabench.runner.processes.failures import (
    HangError,
    OutOfTimeError,
    TrialError,
    UnavailableError,
)
from numabench.runner.processes.parents import Parent
from numabench.secrets import SECRETS
from numabench.worker.diversions.journal import Journal
from numabench.worker.files import used_files
from numabench.worker.messages import (
    Exited,
    Failed,
    Inspected,
    Message,
    Progressed,
    Started,
    StepsDone,
    TrialSetup,
)
from numabench.workloads.kinds import kind_of

LEAST_WAIT_S = 10
_WATCH_FIRST_S = 0.01
_WATCH_SLOWEST_S = 0.5
_WATCH_RANKS_S = 0.2
_EXIT_WAIT_S = 30
_STOP_WAIT_S = 0.05
_AWAKE = frozenset({psutil.STATUS_RUNNING, psutil.STATUS_SLEEPING})
Reply = TypeVar("Reply", bound=Message)


@dataclass(frozen=True)
class Timeouts:
    timeout_s: float
    deadline: float
    """When the run must stop waiting, on the monotonic clock."""
    share_s: float = math.inf
    """A variant's part of the budget; no limit if the scenario states a timeout."""
    usual_s: float = math.inf
    """The usual time from the fork to the end of a first step, without the parent's import."""

    def tightened(self, usual_s: float) -> "Timeouts":
        """These limits with a known usual start, so that a hang does not use up others' time."""
        return replace(self, usual_s=min(self.usual_s, usual_s))

    @property
    def once_forked_s(self) -> float:
        return min(self.timeout_s, max(LEAST_WAIT_S, 20 * self.usual_s, self.share_s))


class TrialProcess:
    def __init__(
        self,
        parent: Parent,
        setup: TrialSetup,
        timeouts: Timeouts,
        overflow: str,
        *,
        on_gpu: bool = False,
    ) -> None:
        self.parent = parent
        self.started: Started | None = None
        self.doing = ""
        """What a long inspection last reported that it is doing."""
        self.other_ranks: list[TrialProcess] = []
        """The other ranks of its job. If one of them fails, this one may wait for it for ever."""
        self.log = Path(setup.log)
        self.journal = Journal(setup.trial_dir)
        self._setup = setup
        self._replies: deque[Message] = deque()
        self._failure: TrialError | None = None
        self._loop_has_ended = self._has_exited = self._is_paused = False
        self.timeouts = timeouts
        self._overflow = overflow
        self._on_gpu = on_gpu
        self._oom_kills = read_oom_kills()
        self._process: psutil.Process | None = None
        self._groups: dict[int, psutil.Process] = {}
        self._channel = parent.fork()
        spec, command = SECRETS.reveal([setup.spec, setup.command])
        self.send(replace(setup, spec=spec, command=command))

    def send(self, order: Message) -> None:
        with contextlib.suppress(ConnectionError):  # The next `receive` tells what happened.
            self._channel.send(order)

    def receive(
        self,
        reply_type: type[Reply],
        expected_s: float = 0,
        watch: Callable[[], None] | None = None,
    ) -> Reply:
        """Wait for a reply, calling `watch` now and then. Anything else is a failure."""
        while not self._replies:
            if self._failure:
                raise self._failure
            self._wait(expected_s, watch)
            self._read_message()
        reply = self._replies.popleft()
        assert isinstance(reply, reply_type)
        return reply

    def failure(self) -> TrialError | None:
        """How it has failed, as far as its messages so far tell."""
        while not self._failure and not self._has_exited and self._channel.waiting():
            self._read_message()
        return self._failure

    @property
    def has_replied(self) -> bool:
        """Whether `receive` would end at once."""
        return bool(self.failure() or self._replies)

    def _read_message(self) -> None:
        try:
            message = _without_secrets(self._channel.receive())
        except ConnectionError:
            self._failure = self._lost_parent_error()
            return
        match message:
            case Started(pid=pid):
                self.started = message
                self.parent.import_s = message.parent_ready_at - self.parent.launched_at
                with contextlib.suppress(psutil.NoSuchProcess):
                    self._process = psutil.Process(pid)
            case Progressed(doing=doing):
                self.doing = doing
            case Failed(reason=reason, unsupported=True):
                self._failure = UnavailableError(reason)
            case Failed(reason=reason, bad_input=bad_input):
                self._failure = self._named(self.error(reason, bad_input=bad_input), reason)
            case Exited(status=status) if status or not self._loop_has_ended:
                self._failure = self._exit_error(status)
            case _:
                self._loop_has_ended |= isinstance(message, StepsDone) and message.last
                self._has_exited = isinstance(message, Exited)
                self._replies.append(message)

    @property
    def _timeout_s(self) -> float:
        return self.timeouts.once_forked_s if self.started else self.timeouts.timeout_s

    def _wait(self, expected_s: float, watch: Callable[[], None] | None) -> None:
        give_up = time.monotonic() + self._timeout_s + expected_s
        pause_s = _WATCH_FIRST_S if watch else _WATCH_RANKS_S if self.other_ranks else 60
        end = min(give_up, self.timeouts.deadline)
        while not self._channel.waiting(min(pause_s, end - time.monotonic())):
            for failure in filter(None, map(TrialProcess.failure, self.other_ranks)):
                raise failure
            if time.monotonic() >= give_up:
                reason = (
                    f"made no progress for {self._timeout_s:.4g} s; if it needs longer, "
                    "raise 'measure.timeout'"
                )
                raise HangError(str(self.error(reason)))
            if time.monotonic() >= end:
                raise OutOfTimeError
            if watch:
                watch()
                pause_s = min(1.3 * pause_s, _WATCH_SLOWEST_S)

    def _lost_parent_error(self) -> TrialError:
        status = self.parent.process.wait()
        if self.started:
            return self._exit_error(status)
        said = failures.log_tail(self.parent.log)
        reason = [f"did not start: its launch command {failures.describe_exit(status)}", *said]
        return TrialError("\n  ".join(reason))

    def _exit_error(self, status: int) -> TrialError:
        if failures.was_killed(status) and read_oom_kills() > self._oom_kills:
            return self.error(self._overflow)
        last_words = "\n".join(failures.log_tail(self.log))
        return self._named(self.error(failures.describe_exit(status)), last_words)

    def _named(self, error: TrialError, last_words: str) -> TrialError:
        if shortage := failures.as_shortage(error, last_words, self.log, on_gpu=self._on_gpu):
            return shortage
        spec = self._setup.spec
        made_up = (
            spec is not None
            and not kind_of(spec["model"]).is_users_code
            and not isinstance(spec["inputs"], str)
        )
        if made_up and failures.says_input_is_invalid(last_words):
            return TrialError(
                f"{error}\n  The inputs that numabench made up may not suit this model; give real "
                "ones, as in 'inputs: sample.npz' or 'inputs: sample.tfrecord'."
            )
        return error

    def error(self, reason: str, *, bad_input: bool = False) -> TrialError:
        """The reason, followed by the end of this process's log."""
        log = self._setup.log
        tail = [] if bad_input else failures.lines_that_add_to(reason, self.log)
        name = log[log.rindex("/trials/") + 1 :]
        lines = [f"{reason}\nThe end of {name}:", *tail] if tail else [reason]
        return TrialError("\n  ".join(lines), bad_input=bad_input)

    def used_files_log(self) -> bytes | None:
        """`None` if none of its processes was a Python interpreter that keeps that log."""
        log = Path(self._setup.trial_dir, used_files.LOG_FILE)
        return log.read_bytes() if log.exists() else None

    def processes(self) -> list[psutil.Process]:
        """The trial's process, then its descendants. Listing them takes milliseconds."""
        if not self._process:
            return []
        found = [self._process, *descendants(self._process)]
        self._groups = dict(each(found[::-1], lambda process: (os.getpgid(process.pid), process)))
        return found

    def pause(self) -> None:
        """Stop the trial and wait until it has, since its threads work on until it next runs."""
        self._is_paused = True
        self.send_signal(signal.SIGSTOP)
        give_up = time.monotonic() + _STOP_WAIT_S
        while _AWAKE.intersection(each(self._groups.values(), psutil.Process.status)):
            if time.monotonic() > give_up:
                return
            os.sched_yield()

    def resume(self) -> None:
        if self._is_paused:
            self.send_signal(signal.SIGCONT)
        self._is_paused = False

    def send_signal(self, number: int) -> None:
        """Signal the trial's process groups. It leads a session, so they hold only its own."""
        for group, member in self._groups.items():
            if member.is_running():  # Or else the group's id may have passed to a stranger.
                with contextlib.suppress(ProcessLookupError, PermissionError):
                    os.killpg(group, number)

    def close(self) -> None:
        """Kill the trial and wait until it is gone, so that its memory is free for the next."""
        if not self.started and self._channel.waiting():  # Another instance failed first.
            self._read_message()
        if self._process and self._process.is_running():
            self.processes()
            self.send_signal(signal.SIGKILL)
            with contextlib.suppress(ConnectionError):
                while self._channel.waiting(_EXIT_WAIT_S):
                    if isinstance(self._channel.receive(), Exited):
                        break
        self._channel.socket.close()
        self.journal.clear()
        SECRETS.hide_in_folder(Path(self._setup.trial_dir))


def _without_secrets(message: Message) -> Message:
    """The message with secrets hidden, since failures quote the workload's exceptions."""
    if isinstance(message, Failed):
        return replace(message, reason=SECRETS.hide(message.reason))
    if isinstance(message, Inspected) and message.error:
        return replace(message, error=SECRETS.hide(message.error))
    return message
