"""The ways in which a trial ends too soon, in words."""

import os
import re
import signal
from pathlib import Path

from numabench.errors import quoted, without_values
from numabench.machine.ids import format_list
from numabench.machine.topology import Topology
from numabench.plan.records import Memory
from numabench.secrets import SECRETS
from numabench.workloads.out_of_memory import Shortage, shortage_in

_TAIL_LINES = 8
_TAIL_BYTES = 65536
_STACK = re.compile(
    r'^(  File ".*(\n    .*)*|.*\(most recent call \w+\):|Extension modules: .*)$', re.MULTILINE
)
_SMALLER = "try a smaller batch, or 'batch: max'"
_SHORTAGES = {
    Shortage.HOST: "ran out of memory; free some, or try a smaller batch",
    Shortage.PINNED: "ran out of the pinned host memory that holds tensors on their way to and "
    "from the GPU; raise TF_GPU_HOST_MEM_LIMIT_IN_MB under 'env', or try a smaller batch",
    Shortage.CARD: f"ran out of GPU memory; {_SMALLER}",
    Shortage.PERHAPS_CARD: "could not start cuDNN or cuBLAS, which most often means that the card "
    f"is full; {_SMALLER}. If a batch of 1 fails too, check the installation of CUDA",
}
_TENSORFLOW_CHATTER = re.compile(
    r"[IW]\d{4} |[\d-]+ [\d:.]+: [IW] |WARNING: All log messages"
    r"|.*(failed call to cuInit|Unable to register cu\w+ factory)"
)
_MODULE = re.compile(r"^(\w+\.)+(?=\w+:)")
_CUT_WORD = re.compile(r"\A\S*\s")
_LINE_WIDTH = 300
_SHELL_SIGKILL = 128 + signal.SIGKILL


class OutOfTimeError(Exception):
    """The run's budget ended while the runner waited for a trial."""


class TrialError(Exception):
    def __init__(self, reason: str, *, bad_input: bool = False) -> None:
        super().__init__(reason)
        self.bad_input = bad_input


class HangError(TrialError):
    """The trial has made no progress for longer than its timeout."""


class TooSlowError(TrialError):
    """The trial works, but measuring it would leave the other variants no time."""


class UnavailableError(TrialError):
    """The trial's framework cannot use the GPU, which is a reason to skip it."""


class GpuMemoryError(TrialError):
    """The trial ran out of GPU memory."""


class ForeignFilesError(TrialError):
    """The trial used files that are not those of its side."""


class InspectionError(TrialError):
    """The trial lives on, but could not do what it was asked."""


def describe_exit(status: int) -> str:
    if status >= 0:
        return f"exited early with status {status}"
    names = {int(known): known.name for known in signal.Signals}
    return f"was killed by {names.get(-status, f'signal {-status}')} ({signal.strsignal(-status)})"


def was_killed(status: int) -> bool:
    return status in (-signal.SIGKILL, _SHELL_SIGKILL)


def as_shortage(
    error: TrialError, last_words: str, log: Path, *, on_gpu: bool
) -> TrialError | None:
    """The error with the memory that ran out named first, if that is what its last words say."""
    shortage = shortage_in(last_words)
    if shortage is Shortage.PERHAPS_CARD:  # The log may tell the true cause.
        shortage = shortage_in(f"{read_end(log)}\n{last_words}")
    on_card = shortage in (Shortage.CARD, Shortage.PERHAPS_CARD)
    if shortage is None or (on_card and not on_gpu):
        return None
    return (GpuMemoryError if on_card else TrialError)(f"{_SHORTAGES[shortage]}\n  It {error}")


def says_input_is_invalid(last_words: str) -> bool:
    return "raised InvalidArgumentError" in last_words


def describe_overflow(memory: Memory, topology: Topology) -> str:
    if memory.policy != "bind":
        return "ran out of memory and was killed by the kernel (SIGKILL); try a smaller batch"
    size_mib = sum(topology.node[number].memory_mib for number in memory.nodes)
    nodes = f"{'nodes' if len(memory.nodes) > 1 else 'node'} {format_list(memory.nodes)}"
    return (
        f"ran out of memory: it overflowed {nodes} ({size_mib} MiB), to which it is bound, and "
        "the kernel killed it (SIGKILL); try 'memory: interleave', or a smaller batch"
    )


def read_end(log: Path) -> str:
    """The end of a log from the start of a word on, with its secrets hidden."""
    if not log.exists():
        return ""
    with log.open("rb") as file:
        start = file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        text = SECRETS.hide(file.read().decode(errors="replace"))
    return _CUT_WORD.sub("... ", text) if start else text


def log_tail(log: Path) -> list[str]:
    """The last lines of a log of any size, without stack frames or control characters."""
    lines = without_values(_STACK.sub("", read_end(log))).splitlines()
    last = [line for line in lines if line.strip()][-_TAIL_LINES:]
    fitted = (quoted(line, _LINE_WIDTH) if len(line) > _LINE_WIDTH else line for line in last)
    return ["".join(filter(str.isprintable, line)) for line in fitted]


def lines_that_add_to(reason: str, log: Path) -> list[str]:
    """The end of a log, without TensorFlow's chatter and without what the reason has said."""
    said = [line for line in log_tail(log) if not _TENSORFLOW_CHATTER.match(line)]
    parts = {line: " ".join(_MODULE.sub("", line).split()).split(" ... ") for line in said}
    return [line for line in said if not all(part in reason for part in parts[line])]
