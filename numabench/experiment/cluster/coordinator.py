"""The round loop of a cluster: keep jobs going, merge what they measure, and say when to stop."""

import time
from pathlib import Path

from numabench.analysis.checks.odd_hosts import host_warnings
from numabench.analysis.scheduling.scheduler import confirming_round, racing_round, reserve_s
from numabench.analysis.stats.intervals import FEWEST_ROUNDS
from numabench.errors import NumabenchError, counted
from numabench.experiment.clock import Clock
from numabench.experiment.cluster.job_status import Job
from numabench.experiment.cluster.merge import JobRecords, MergedRun, Merger
from numabench.experiment.cluster.submission import JobSet, shares
from numabench.experiment.header import pooling_key
from numabench.experiment.loop import Progress, short_budget_warning
from numabench.scenario.settings import Measure
from numabench.store.job_files import (
    ORDERS_FILE,
    Orders,
    Ticket,
    write_note,
)
from numabench.store.records import End

_POLL_S = 0.5


class Coordinator:
    def __init__(
        self, folder: Path, measure: Measure, jobs: JobSet, merger: Merger, progress: Progress
    ) -> None:
        self._folder = folder
        self._measure = measure
        self._jobs = jobs
        self._merger = merger
        self._progress = progress
        self._began = time.monotonic()
        self._orders: Orders | None = None
        self._kept_s = 0.0
        self._out_of_time = False

    @property
    def _pools(self) -> list[MergedRun]:
        return list(self._merger.pools.values())

    def run(self) -> bool:
        """Follow the jobs to the end of the run. Returns false if too many of them were lost."""
        if self._pools and all(pool.run.ended for pool in self._pools):
            return True
        self._pick_up()
        while True:  # A confirmation that overturns the winner can open the race again.
            if not any(job.ticket.confirming for job in self._jobs.active):
                self._jobs.waiting.extend(self._main_tickets())
                self._follow(confirming=False)
                if not self._has_raced_enough():
                    return False
            self._confirm()
            if self._has_raced_enough():
                break
        for pool in self._pools:
            if not pool.run.halted and not pool.run.ended:
                self._end(pool)
        return True

    def _has_raced_enough(self) -> bool:
        return self._out_of_time or self._enough_rounds()

    def _confirm(self) -> None:
        """Run confirming jobs one after another, since each may change the winner."""
        groups = None
        while groups != (groups := sum(len(pool.run.groups) for pool in self._pools)):
            if not self._jobs.active:
                self._jobs.waiting.extend(self._confirming_tickets())
            self._follow(confirming=True)

    def _pick_up(self) -> None:
        """Merge and close the jobs that ended while no command watched, at no cost in retries."""
        for pool in self._pools:
            pool.look()
        self._merge()
        for job in self._jobs.active:
            if job.finished or job.refusal or job.gone or job.listing.state == "COMPLETING":
                self._out_of_time |= self._ended_for_time(job)
                job.close()

    def _main_tickets(self) -> list[Ticket]:
        jobs, rounds = self._jobs, self._measure.rounds
        if self._enough_rounds():
            return []
        self._out_of_time |= bool(self._pools) and not any(map(self._affords_round, self._pools))
        if not rounds:
            return [Ticket()] * jobs.room
        promised = sum((job.ticket.rounds or 0) - job.rounds for job in jobs.active)
        left = rounds - self._merger.rounds - promised
        return [Ticket(share) for share in shares(left, max(1, jobs.room))]

    def _confirming_tickets(self) -> list[Ticket]:
        """A ticket for each kind of machine that awaits a confirmation, naming a node of it."""
        return [
            Ticket(confirming=True, node=pool.run.groups[-1].host if len(self._pools) > 1 else None)
            for pool in self._pools
            if not pool.run.ended and confirming_round(pool.evidence, pool.agenda, self._left_s)
        ]

    def _follow(self, *, confirming: bool) -> None:
        jobs = self._jobs
        while True:
            if not confirming and self._enough_rounds():
                self._dismiss(jobs.active)
            elif not confirming and self._out_of_time:  # Those that measure know their deadline.
                self._dismiss([job for job in jobs.active if not job.run])
            self._give_orders()
            jobs.submit()
            if not jobs.active:
                return
            self._show(confirming)
            time.sleep(_POLL_S)
            self._merge()
            for job in jobs.active:
                self._judge(job)

    def _merge(self) -> None:
        if news := self._jobs.refresh():
            reports = [JobRecords(job.host, job.run) for job in news if job.run]
            self._merger.take(reports, self._jobs.spent_s)
            reserves_s = (reserve_s(p.evidence, p.agenda, self._left_s) for p in self._pools)
            self._kept_s = max(reserves_s, default=0)

    def _judge(self, job: Job) -> None:
        if job.finished:
            self._out_of_time |= self._ended_for_time(job)
        elif refusal := job.refusal:
            if not self._pools:
                raise NumabenchError(f"on {job.host}: {refusal}")
            self._jobs.give_up(f"on {job.host}: {refusal}")
        elif not job.gone:
            return
        elif job.ticket.confirming or not self._out_of_time:
            self._jobs.try_again(job)
        job.close()

    def _ended_for_time(self, job: Job) -> bool:
        """Whether a job finished although it had more to measure."""
        if not job.run or not job.run.ended or job.rounds == job.ticket.rounds:
            return False
        pool = self._merger.pools.get(pooling_key(job.run.header))
        return not job.ticket.confirming and (pool is None or bool(pool.still_open))

    def _enough_rounds(self) -> bool:
        if self._measure.rounds and self._merger.rounds >= self._measure.rounds:
            return True
        return bool(self._pools) and not any(pool.still_open for pool in self._pools)

    def _affords_round(self, pool: MergedRun) -> bool:
        return racing_round(pool.evidence, pool.agenda, self._left_s) is not None

    @property
    def _left_s(self) -> float:
        return Clock(self._measure, time.monotonic() - self._jobs.spent_s, 0).left_s

    def _dismiss(self, jobs: list[Job]) -> None:
        self._jobs.waiting.clear()
        self._jobs.cancel(jobs)
        for job in jobs:
            job.close()

    def _give_orders(self) -> None:
        still_open = {kind: pool.still_open for kind, pool in self._merger.pools.items()}
        raised_s = self._measure.budget_s if self._merger.raised_measure else None
        orders = Orders(int(self._jobs.spent_s), self._kept_s, still_open, raised_s)
        if orders != self._orders:
            write_note(self._folder / ORDERS_FILE, orders)
            self._orders = orders

    def _show(self, confirming: bool) -> None:
        done, rounds = self._merger.rounds, self._measure.rounds
        doing = f"{done} of {counted(rounds, 'round')}" if rounds else counted(done, "round")
        doing += " done"
        if confirming:
            doing = "confirming the winner"
        line = f"{doing}; jobs: {self._jobs.state}"
        self._progress.prepare(line, time.monotonic() - self._began)

    def _end(self, pool: MergedRun) -> None:
        measure, done, spent_s = self._measure, self._merger.rounds, self._jobs.spent_s
        for notice in host_warnings(pool.evidence):
            pool.writer.warn(notice)
        if self._out_of_time and done < (measure.rounds or FEWEST_ROUNDS):
            pool.writer.warn(short_budget_warning(measure, spent_s / max(done, 0.5)))
        pool.writer.append(End(spent_s))
