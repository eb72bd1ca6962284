"""What the commands that measure have in common."""

import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import IO, TYPE_CHECKING

from numabench.cli.output.console import (
    BAD_INPUT,
    FAILED,
    INTERRUPTED,
    discard,
    err,
    out,
    print_error,
)
from numabench.errors import NumabenchError
from numabench.scenario.values.kinds import DURATION

if TYPE_CHECKING:
    from pathlib import Path

    from numabench.cli.output.progress import ProgressLine
    from numabench.store.run import Run

COMMAND_BEGAN = time.monotonic()
"""When the command started. The budget counts from here, so it covers the imports too."""


def read_more(more: str | None, resume: bool) -> float | None:
    if more is None:
        return None
    if not resume:
        raise NumabenchError("--more adds to a stored run; add --resume, or set 'measure.budget'")
    try:
        return float(DURATION.read(more))
    except ValueError as error:
        raise NumabenchError(f"--more: {error}") from None


def _hang_up(terminals: list[IO[str]], *_: object) -> None:
    for terminal in terminals:
        discard(terminal)
    raise KeyboardInterrupt


@contextmanager
def showing_progress(rounds: int | None) -> Iterator["ProgressLine"]:
    """Show progress during the block, in which SIGTERM and SIGHUP act as Ctrl-C does."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        signal.signal(
            signal.SIGHUP, partial(_hang_up, [c.file for c in (out, err) if c.is_terminal])
        )
    from numabench.cli.output.progress import ProgressLine

    progress = ProgressLine(rounds)
    with progress.live if err.is_terminal else nullcontext():
        yield progress


def cut_short(run: "Run", folder: "Path", interrupted: bool) -> int:
    """Say why a run did not end, and return the exit status for that; 0 if it did end."""
    if interrupted:
        err.print(f"interrupted; to go on, add: -o {folder} --resume", soft_wrap=True)
        return INTERRUPTED
    fatal = run.fatal_failures
    for failure in fatal:
        print_error(f"stopped: {failure.variant} failed: {failure.reason}")
    if not fatal:
        return 0
    return BAD_INPUT if fatal[0].bad_input else FAILED
