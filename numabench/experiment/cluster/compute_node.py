"""What a job does on its compute node: plan for that node, and measure into a folder of its own."""

import os
import signal
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from numabench.analysis.evidence import Evidence
from numabench.analysis.scheduling.agenda import Agenda
from numabench.analysis.scheduling.race import race_agenda
from numabench.analysis.scheduling.scheduler import Round, confirming_round, racing_round
from numabench.errors import NumabenchError
from numabench.experiment.header import is_same_machine, make_header, pooling_key
from numabench.experiment.loop import Progress, RoundLoop
from numabench.experiment.run import Experiment, RunOptions, open_run
from numabench.machine.discovery.sysfs import read_topology
from numabench.machine.discovery.tools import LocalTools
from numabench.machine.topology import Topology
from numabench.plan.planner import Plan, make_plan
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
    experiment = Experiment(
        plan, reserve_s=orders.spent_s, writer_type=_JobWriter, seed_offset=job.number
    )
    options = RunOptions(job.run, submitted.only)
    # It shows no progress, since the login node reads that from its records.
    with open_run(experiment, scenario, topology, options, Progress()) as loop:
        if ticket.confirming:
            loop.run(_confirming_round(loop, folder))
        else:
            loop.run(_racing_rounds(loop, ticket, _orders(folder, orders)))


def _with_batches_found_earlier(
    plan: Plan, scenario: Scenario, topology: Topology, folder: Path
) -> Plan:
    """The plan with the `batch: max` sizes that an earlier job found, so rounds can be pooled."""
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


def _racing_rounds(loop: RoundLoop, ticket: Ticket, orders: Iterator[Orders]) -> Iterator[Round]:
    """A job's rounds. It stops no variant, since only all jobs' rounds together decide that."""
    run, kind = loop.writer.run, pooling_key(loop.writer.run.header)
    while run.rounds != ticket.rounds:
        latest = next(orders)
        wanted = [name for name in latest.still_open.get(kind, run.variants) if run.is_ok(name)]
        agenda = Agenda(tuple(name for name in wanted if run.is_ok(run.variants[name].baseline)))
        if not (found := racing_round(loop.evidence, agenda, loop.clock.left_s - latest.kept_s)):
            return
        yield found


def _confirming_round(loop: RoundLoop, folder: Path) -> Iterator[Round]:
    """The round that the merged run of this kind of machine is waiting for."""
    for merged in map(read_run, merged_folders(folder)):
        if pooling_key(merged.header) == pooling_key(loop.writer.run.header):
            evidence = Evidence(merged)
            if found := confirming_round(evidence, race_agenda(evidence), loop.clock.left_s):
                yield found


class _JobWriter(Writer):
    def append(self, record: Record) -> None:
        if isinstance(record, Group):
            record = replace(record, host=_host())
        if isinstance(record, Failure):
            # Slurm ends a job process by process. If that is what befell the trial, this process
            # is next, and must not live to blame the variant.
            time.sleep(_OWN_SIGNAL_S)
        super().append(record)
