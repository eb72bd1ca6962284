"""This run's jobs: submitting them, following them, and trying again those that are lost."""

import shutil
import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from numabench.errors import NumabenchError
from numabench.experiment.cluster.compute_node import SubmittedScenario, run_job
from numabench.experiment.cluster.job_status import Job, describe_queue
from numabench.experiment.cluster.slurm import Queue, SlurmError
from numabench.plan.records import Notice
from numabench.spans import covered_s
from numabench.store.job_files import JobFolder, Ticket, job_folders, read_note, write_note

# The longer the queue stays as it is, the less often it is asked: its server is everybody's.
_ASK_SHARE = 0.25
_LONGEST_UNASKED_S = 15


def shares(rounds: int, jobs: int) -> list[int]:
    """Divide the rounds among the jobs as evenly as possible, and leave none empty."""
    return [len(range(first, rounds, jobs)) for first in range(min(jobs, rounds))]


class JobSet:
    def __init__(
        self,
        folder: Path,
        submitted: SubmittedScenario,
        queue: Queue,
        warn: Callable[[Notice], None],
    ) -> None:
        self.jobs = [Job(job, read_note(job.ticket, Ticket)) for job in job_folders(folder)]
        self.waiting: deque[Ticket] = deque()
        self.given_up: str | None = None
        """The fate of the latest job that was not tried again."""
        self._folder = folder
        self._submitted = submitted
        self._queue = queue
        self._warn = warn
        self._most = submitted.scenario.slurm.jobs
        self._changed_at = self._ask_at = time.monotonic()
        self._trouble = ""

    @property
    def active(self) -> list[Job]:
        return [job for job in self.jobs if not job.ticket.closed]

    @property
    def room(self) -> int:
        return self._most - len(self.active)

    @property
    def spent_s(self) -> float:
        return covered_s(job.span() for job in self.jobs)

    @property
    def state(self) -> str:
        return self._trouble or describe_queue([job.listing for job in self.active])

    def refresh(self) -> list[Job]:
        """Ask Slurm and read the records, and return the active jobs that have written more.

        The queue comes first, so that a job that is seen to be over has been read to its end.
        """
        if self.active and time.monotonic() >= self._ask_at:
            self._ask()
        unread = [job for job in self.jobs if not job.ticket.closed or job.run is None]
        return [job for job in unread if job.read() and not job.ticket.closed]

    def _ask(self) -> None:
        before = self.state
        try:
            listings = self._queue.look([job.folder.number for job in self.active])
        except SlurmError as error:  # Jobs run on while Slurm's controller is away.
            self._trouble = f"unknown ({str(error).splitlines()[-1]})"
        else:
            self._trouble = ""
            for job in self.active:
                job.note(listings.get(job.folder.number))
        now = time.monotonic()
        if self.state != before:
            self._changed_at = now
        self._ask_at = now + min(_ASK_SHARE * (now - self._changed_at), _LONGEST_UNASKED_S)

    def submit(self) -> None:
        while self.waiting and self.room > 0:
            number = 1 + max((job.folder.number for job in self.jobs), default=0)
            job = Job(JobFolder(self._folder, number), self.waiting[0])
            write_note(job.folder.ticket, job.ticket)
            self.jobs.append(job)  # Before it exists, so that an interrupt cannot miss it.
            work = partial(run_job, self._submitted, self._folder.resolve(), number)
            try:
                job.listing = self._queue.submit(job.folder, job.ticket, work)
            except SlurmError as error:
                self._withdraw(job, error)
            else:
                self.waiting.popleft()
            self._changed_at = self._ask_at = time.monotonic()

    def _withdraw(self, job: Job, error: SlurmError) -> None:
        """Take back a refused job, and keep to as many as Slurm took, which is likely a limit."""
        self.jobs.remove(job)
        shutil.rmtree(job.folder.path)
        if not self.active:
            raise error
        self._most = len(self.active)
        message = f"going on with {self._most} at a time, since Slurm took no more jobs: {error}"
        self._warn(Notice("job-refused", None, message))

    def try_again(self, job: Job) -> None:
        """Resubmit what a job had left to do. Reaching the time limit after a round is no fault."""
        ticket, retries = job.ticket, self._submitted.scenario.slurm.retries
        rounds = ticket.rounds - job.rounds if ticket.rounds else None
        if rounds == 0:
            return
        tries = ticket.tries + (job.listing.state != "TIMEOUT" or not job.rounds)
        if tries > 1 + retries:
            advice = "; raise 'slurm.time'" if job.listing.state == "TIMEOUT" else ""
            fate = f"{job.fate}, on try {ticket.tries} of {1 + retries}{advice}"
            self.give_up(f"{fate}\n{job.last_words}")
            return
        self._warn(Notice("job-lost", None, f"{job.fate}; trying again"))
        self.waiting.append(replace(ticket, rounds=rounds, tries=tries, closed=False))

    def give_up(self, reason: str) -> None:
        self.given_up = reason.splitlines()[0]
        self._warn(Notice("job-lost", None, reason))

    def cancel(self, jobs: Iterable[Job]) -> None:
        try:
            self._queue.cancel([job.folder.number for job in jobs if not job.finished])
        except SlurmError as error:
            raise NumabenchError(
                f"{error}\nSome jobs may still be in the queue; to pick them up again, add: "
                f"-o {self._folder} --resume"
            ) from None
