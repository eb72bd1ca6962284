"""What a job does on its compute node: plan for that node, and measure into a folder of its own."""

import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from numabench.analysis.evidence import Evidence
from numabench.errors import NumabenchError
from numabench.experiment import next_round
from numabench.experiment.clock import Clock
from numabench.experiment.header import is_same_machine, make_header, pooling_key
from numabench.experiment.loop import Progress
from numabench.experiment.run import Experiment, RunOptions, open_run
from numabench.experiment.trial_length import MOST_ROUNDS
from numabench.machine.sysfs import read_topology
from numabench.machine.tools import LocalTools
from numabench.machine.topology import Topology
from numabench.plan.planner import Plan, make_plan
from numabench.runner.group import RoundPlan
from numabench.scenario.reading import Scenario
from numabench.scenario.starter import is_workload, read_source
from numabench.store.folder import Writer, write_whole
from numabench.store.job_files import (
    ORDERS_FILE,
    JobFolder,
    Orders,
    Ticket,
    merged_folders,
    read_note,
)
from numabench.store.reading import read_header, read_run
from numabench.store.records import Failure, Group, Record

_OWN_SIGNAL_S = 1


@dataclass(frozen=True)
class SubmittedScenario:
    """What the user asked for. The scenario is as it was read, whatever becomes of its file."""

    source: str
    overrides: Sequence[str]
    only: Sequence[str]
    scenario: Scenario


def run_job(submitted: SubmittedScenario, folder: Path, number: int) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # submitit ignores it.
    job = JobFolder(folder, number)
    write_whole(job.host, _host().encode())
    try:
        _measure(submitted, folder, job)
    except NumabenchError as error:
        write_whole(job.refusal, str(error).encode())


def _host() -> str:
    return os.environ["SLURMD_NODENAME"]


def _measure(submitted: SubmittedScenario, folder: Path, job: JobFolder) -> None:
    topology, scenario = read_topology(), submitted.scenario
    if is_workload(submitted.source):  # The variants of a bare model depend on the machine.
        scenario = read_source(submitted.source, topology, submitted.overrides)
    plan = make_plan(scenario, topology, LocalTools(topology), submitted.only)
    plan = _with_batches_found_earlier(plan, scenario, topology, folder)
    ticket, orders = read_note(job.ticket, Ticket), read_note(folder / ORDERS_FILE, Orders)
    if orders.budget_s:
        scenario = replace(scenario, measure=scenario.measure.with_budget(orders.budget_s))
    experiment = Experiment(plan, reserve_s=orders.spent_s, writer_type=_JobWriter)
    options = RunOptions(job.run, submitted.only)
    # It shows no progress, since the login node reads that from its records.
    with open_run(experiment, scenario, topology, options, Progress()) as loop:
        if ticket.confirming:
            loop.run(_closing_rounds(loop.evidence, loop.clock, folder))
        else:
            loop.run(_main_rounds(loop.evidence, loop.clock, ticket, _orders(folder, orders)))


def _with_batches_found_earlier(
    plan: Plan, scenario: Scenario, topology: Topology, folder: Path
) -> Plan:
    """Another search for `batch: max` might end elsewhere, and its rounds could not be pooled."""
    if all(variant.settings.batch != "max" for variant in plan.variants):
        return plan
    own = make_header(scenario, plan, topology)
    headers = (read_header(merged) for merged in merged_folders(folder))
    first = next((header for header in headers if is_same_machine(header, own)), None)
    found = {one.name: one for one in first.variants if one.largest} if first else {}
    variants = [
        replace(one, settings=earlier.settings, largest=earlier.largest)
        if (earlier := found.get(one.name))
        else one
        for one in plan.variants
    ]
    return replace(plan, variants=tuple(variants))


def _orders(folder: Path, latest: Orders) -> Iterator[Orders]:
    while True:
        with suppress(OSError):  # NFS calls a file stale if it is replaced while being opened.
            latest = read_note(folder / ORDERS_FILE, Orders)
        yield latest


def _main_rounds(
    evidence: Evidence, clock: Clock, ticket: Ticket, orders: Iterator[Orders]
) -> Iterator[RoundPlan]:
    """A job stops no variant by itself: only the rounds of all jobs together decide that."""
    run, kind = evidence.run, pooling_key(evidence.run.header)
    while run.rounds < (ticket.rounds or 2 * MOST_ROUNDS):
        latest = next(orders)
        wanted = latest.still_open.get(kind, run.variants)
        variants = [
            variant for variant in next_round.still_open(evidence) if variant.name in wanted
        ]
        round_plan = next_round.main_round(evidence, variants, clock, latest.kept_s)
        if round_plan is None:
            return
        yield round_plan


def _closing_rounds(evidence: Evidence, clock: Clock, folder: Path) -> Iterator[RoundPlan]:
    """The long round, or those that confirm the winner, on this kind of machine."""
    run = evidence.run
    for merged in map(read_run, merged_folders(folder)):
        if pooling_key(merged.header) == pooling_key(run.header):
            for round_plan in next_round.closing_rounds(Evidence(merged), clock):
                if run.failures:
                    return
                variants = [run.variants[variant.name] for variant in round_plan.variants]
                yield replace(round_plan, number=run.next_round, variants=variants)


class _JobWriter(Writer):
    def append(self, record: Record) -> None:
        if isinstance(record, Group):
            record = replace(record, host=_host())
        if isinstance(record, Failure):
            # Slurm ends a job process by process. If that is what befell the trial, this process
            # is next, and must not live to blame the variant.
            time.sleep(_OWN_SIGNAL_S)
        super().append(record)
