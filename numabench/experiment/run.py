"""The main job, from a scenario to a folder with a report."""

import errno
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass, field, replace
from importlib import import_module
from pathlib import Path

from numabench.analysis.evidence import Evidence
from numabench.analysis.scheduling.race import race_agenda
from numabench.analysis.scheduling.scheduler import shortest_round_s
from numabench.analysis.summary.fields import Summary
from numabench.errors import NumabenchError
from numabench.experiment.clock import Clock
from numabench.experiment.header import (
    EditedError,
    make_header,
    refuse_changed_scenario,
    refuse_changes,
)
from numabench.experiment.loop import Progress, RoundLoop, Strategy
from numabench.experiment.prepare import Preparer
from numabench.machine.discovery.tools import LocalTools
from numabench.machine.topology import Topology
from numabench.plan.planner import Plan, make_plan
from numabench.scenario.reading import Scenario
from numabench.scenario.values.kinds import duration
from numabench.store import folder as folders
from numabench.store.folder import Writer
from numabench.store.job_files import MANIFEST_FILE
from numabench.store.models import keep_models
from numabench.store.reading import read_header, read_run
from numabench.store.records import Check, Header
from numabench.store.run import Run

# Time kept back for the report, and more for each variant in its plots.
_REPORT_S, _REPORT_VARIANT_S = 1.5, 0.05
_STARTING_S = 3


@dataclass(frozen=True)
class RunOptions:
    output: Path | None = None
    only: Sequence[str] = ()
    resume: bool = False
    more_s: float | None = None
    """What `--more` adds to the run that is resumed."""
    searched: bool = False
    """Whether the folder holds the search that this run proves."""
    began: float = field(default_factory=time.monotonic)
    """When the budget started, on the monotonic clock."""


@dataclass(frozen=True)
class RunResult:
    run: Run
    summary: Summary
    interrupted: bool


@dataclass(frozen=True)
class Experiment:
    """What sets a run, a check, a search and a Slurm job apart."""

    plan: Plan
    strategy: Strategy = field(default=lambda loop: race_agenda(loop.evidence))
    check: Check | None = None
    reserve_s: float = 0
    """The part of the budget that is not for rounds. By default, it is the report's time."""
    writer_type: type[Writer] = Writer
    seed_offset: int = 0
    """Added to the seed, so that jobs whose rounds are pooled do not repeat the same arrivals."""


def run_scenario(
    scenario: Scenario, topology: Topology, options: RunOptions, progress: Progress
) -> RunResult:
    plan = make_plan(scenario, topology, LocalTools(topology), options.only)
    return run_experiment(Experiment(plan), scenario, topology, options, progress)


def run_experiment(
    experiment: Experiment,
    scenario: Scenario,
    topology: Topology,
    options: RunOptions,
    progress: Progress,
) -> RunResult:
    with open_run(experiment, scenario, topology, options, progress) as loop:
        from numabench.report.folder import write_results

        try:
            interrupted = loop.run(loop.with_load_tests(experiment.strategy))
        except EditedError:
            write_results(read_run(loop.writer.run.folder))
            raise
        run = read_run(loop.writer.run.folder)
        return RunResult(run, write_results(run), interrupted)


@contextmanager
def open_run(
    experiment: Experiment,
    scenario: Scenario,
    topology: Topology,
    options: RunOptions,
    progress: Progress,
) -> Iterator[RoundLoop]:
    """Prepare the variants and open the folder. Runs, searches and Slurm jobs all begin here."""
    plan = experiment.plan
    refuse_without_baseline(plan)
    if options.resume:  # Preparing can take minutes, so a wrong folder is refused before that.
        options = replace(options, output=_folder_to_resume(scenario, plan, options))
    elif options.output:
        folders.refuse_used(options.output, searched=options.searched)
    preparing_since = time.monotonic()  # That takes nothing from the budget.
    preparer = Preparer(scenario.directory, topology, progress.prepare, scenario.quality)
    variants = preparer.prepare(plan.variants)
    began = options.began + time.monotonic() - preparing_since
    plan = replace(plan, variants=variants)
    refuse_without_baseline(plan)
    with ThreadPoolExecutor() as pool:  # py-cpuinfo takes a second, and so does matplotlib.
        described = pool.submit(make_header, scenario, plan, topology)
        import_module("numabench.report.folder")
    header = replace(described.result(), check=experiment.check, only=tuple(options.only))
    header = replace(header, seed=header.seed + experiment.seed_offset)
    with closing(_open_folder(scenario, header, options, experiment.writer_type)) as writer:
        run = writer.run
        clock = Clock(run.measure, began - run.elapsed_s, experiment.reserve_s or _report_s(run))
        try:
            keep_models(run.folder, plan.variants)
            for notice in plan.warnings:
                writer.warn(notice)
            yield RoundLoop(scenario.directory, writer, clock, preparer, progress)
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                raise
            raise NumabenchError(
                f"{run.folder}: cannot write: the disk is full ({error.strerror}). No finished "
                f"round is lost; free some space, and repeat the command with -o {run.folder} "
                "--resume"
            ) from None


def refuse_without_baseline(plan: Plan) -> None:
    baselines = [variant for variant in plan.variants if variant.is_baseline]
    if not any(baseline.status == "ok" for baseline in baselines):
        raise NumabenchError(f"the baseline cannot run here: {baselines[0].reason}")


def _folder_to_resume(scenario: Scenario, plan: Plan, options: RunOptions) -> Path:
    folder = options.output or folders.latest_folder(scenario.name)
    if (folder / MANIFEST_FILE).exists():
        raise NumabenchError(f"{folder}: this run is measured by Slurm jobs; add --slurm")
    refuse_changed_scenario(folder, read_header(folder), scenario, plan)
    return folder


def _open_folder(
    scenario: Scenario, header: Header, options: RunOptions, writer_type: type[Writer]
) -> Writer:
    folder = options.output or folders.new_folder(scenario.name)
    if not options.resume:
        writer = writer_type.create(
            folder, header, scenario.as_yaml(folder), searched=options.searched
        )
        if options.more_s:  # The proof of a search that was resumed before it had begun.
            writer.resume(writer.run.budget_with(options.more_s))
        return writer
    writer = Writer.reopen(folder)
    try:
        refuse_changes(writer.run, header, scenario.directory)
        writer.resume(raised_budget(writer.run, options.more_s))
    except BaseException:
        writer.close()
        raise
    return writer


def raised_budget(run: Run, more_s: float | None) -> float | None:
    """The budget under `--more`. It is refused unless it has room for one useful round."""
    if more_s is None:
        return None
    budget_s = run.budget_with(more_s)
    needed_s = shortest_round_s(Evidence(run)) + _report_s(run) + _STARTING_S
    if budget_s - run.elapsed_s < needed_s:
        raise NumabenchError(
            f"--more {duration(more_s)}: that is too short for one more round of this run; give "
            f"at least --more {duration(needed_s)}"
        )
    return budget_s


def _report_s(run: Run) -> float:
    return _REPORT_S + _REPORT_VARIANT_S * sum(map(run.is_ok, run.variants))
