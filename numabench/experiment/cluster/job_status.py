"""The state of a job as the login node sees it, and summaries of several jobs."""

import math
import os
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime

from numabench.errors import NumabenchError
from numabench.experiment.cluster.slurm import Listing
from numabench.runner.processes.failures import log_tail
from numabench.store.job_files import JobFolder, Ticket, write_note
from numabench.store.reading import RECORDS_FILE, read_run
from numabench.store.run import Run

FORGOTTEN = "FORGOTTEN"
"""The state of a job that `squeue` no longer lists."""
_FILES_LAG_S = 60


class Job:
    def __init__(self, folder: JobFolder, ticket: Ticket) -> None:
        self.folder = folder
        self.ticket = ticket
        self.listing = Listing("", "PENDING")
        self.run: Run | None = None
        """The job's records, once it has made its plan."""
        self._size = -1
        self._completed_at = math.inf

    def read(self) -> bool:
        """Read the job's records if they have grown, and return whether they had."""
        path = self.folder.run / RECORDS_FILE
        # Opening the file, unlike `stat`, makes NFS ask the server.
        with suppress(OSError, NumabenchError), path.open("rb") as file:
            if (size := file.seek(0, os.SEEK_END)) != self._size:
                self.run, self._size = read_run(self.folder.run), size
                return True
        return False

    def note(self, listing: Listing | None) -> None:
        self.listing = listing or replace(self.listing, state=FORGOTTEN)
        if self.listing.state == "COMPLETED":
            self._completed_at = min(self._completed_at, time.monotonic())

    def close(self) -> None:
        self.ticket = replace(self.ticket, closed=True)
        write_note(self.folder.ticket, self.ticket)

    @property
    def host(self) -> str:
        return self.folder.host.read_text() if self.folder.host.exists() else self.listing.node

    @property
    def rounds(self) -> int:
        return self.run.rounds if self.run else 0

    @property
    def finished(self) -> bool:
        """Whether the job has ended by itself."""
        return self.run is not None and (self.run.ended or self.run.halted)

    @property
    def refusal(self) -> str | None:
        return self.folder.refusal.read_text() if self.folder.refusal.exists() else None

    @property
    def gone(self) -> bool:
        """Whether the job is over for good. A completed one's files get time to show up."""
        if self.listing.state == "COMPLETED":
            return time.monotonic() - self._completed_at > _FILES_LAG_S
        return self.listing.over or self.listing.state == FORGOTTEN

    @property
    def fate(self) -> str:
        where = f" on {self.host}" if self.host else ""
        state = self.listing.state
        ending = "left the queue" if state == FORGOTTEN else f"ended as {state}"
        return f"job {self.listing.id or self.folder.path}{where} {ending}"

    @property
    def last_words(self) -> str:
        if self.folder.log.exists():
            return "\n  ".join([f"{self.folder.log} ends:", *log_tail(self.folder.log)])
        return f"it left no log; if it started, can its node write to {self.folder.path.resolve()}?"

    def span(self) -> tuple[float, float]:
        """When the job began and ended measuring, in epoch seconds, without a lost round."""
        if self.run is None:
            return 0, 0
        start = datetime.fromisoformat(self.run.header.started).timestamp()
        going = self.listing.state == "RUNNING" and not self.finished and not self.ticket.closed
        return start, time.time() if going else start + self.run.elapsed_s


def describe_queue(listings: Sequence[Listing]) -> str:
    by_state: dict[str, list[str]] = defaultdict(list)
    for listing in sorted(listings, key=lambda listing: listing.state != "RUNNING"):
        by_state[listing.state].append(listing.node or listing.reason)
    parts = []
    for state, details in by_state.items():
        said = ", ".join(sorted(set(details) - {"", "None"}))
        parts.append(f"{len(details)} {state.lower()}" + (f" ({said})" if said else ""))
    return ", ".join(parts) or "none in the queue"
