"""Finding the rank that made a job fail. The others only lose their connection, or wait for it."""

import re
import time
from collections.abc import Sequence

from numabench.runner.processes.failures import HangError, TrialError, UnavailableError, read_end
from numabench.runner.processes.trial_process import TrialProcess
from numabench.worker.processes.rank import STACK_SIGNAL

_LOST_A_RANK = re.compile(r"Collective ops is aborted|UnavailableError|oordination ?[Ss]ervice")
_INNERMOST_FRAME = re.compile(r'Stack \(most recent call first\):\n  File "(.*)", line (\d+)')
_WAITING_IN = (
    "/tensorflow/python/eager/execute.py",
    "/tensorflow/python/eager/context.py",
    "/tensorflow/python/ops/gen_collective_ops.py",
    "/numabench/worker/messages.py",
)
_MOST_NAMED = 4
_LOOKS, _LOOK_EVERY_S = 30, 0.1
"""How often to look for the cause. Peers notice a rank's end before the kernel reports it."""


def blame_rank(ranks: Sequence[TrialProcess], error: TrialError) -> TrialError:
    """The failure of the rank that caused `error`, with that rank's own log."""
    if error.bad_input or isinstance(error, UnavailableError):  # It is the same for every rank.
        return error
    for _ in range(_LOOKS):
        failures = {n: failure for n, rank in enumerate(ranks) if (failure := rank.failure())}
        if not failures:
            return _blame_for_hang(ranks, error) if isinstance(error, HangError) else error
        causes = [number for number in failures if not _LOST_A_RANK.search(str(failures[number]))]
        if causes or len(failures) == len(ranks):
            break
        time.sleep(_LOOK_EVERY_S)
    number = min(causes or failures)
    return type(failures[number])(f"rank {number} {failures[number]}")


def _blame_for_hang(ranks: Sequence[TrialProcess], error: HangError) -> TrialError:
    """An error that names the ranks which are not waiting for the others, or else all of them."""
    timeout, frames = str(error).splitlines()[0], _innermost_frames(ranks)
    waiting = [any(file.endswith(_WAITING_IN) for file, _ in own) for own in frames]
    suspects = [number for number in range(len(ranks)) if all(waiting) or not waiting[number]]
    reasons = []
    for number in suspects[:_MOST_NAMED]:
        where = "".join(f", at {file}:{line}," for file, line in frames[number][:1])
        reasons.append(str(ranks[number].error(f"rank {number}{where} {timeout}")))
    return TrialError("\n".join(reasons))


def _innermost_frames(ranks: Sequence[TrialProcess]) -> list[list[tuple[str, str]]]:
    """For each rank, the file and line that each of its processes is at."""
    for rank in ranks:
        rank.processes()
        rank.send_signal(STACK_SIGNAL)
    for _ in range(_LOOKS):
        time.sleep(_LOOK_EVERY_S)
        frames = [_INNERMOST_FRAME.findall(read_end(rank.log)) for rank in ranks]
        if all(frames):
            break
    return frames
