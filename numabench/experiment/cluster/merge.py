"""Copying the finished rounds of jobs into one ordinary run for each kind of machine."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from numabench.analysis.evidence import Evidence
from numabench.analysis.scheduling.race import race_agenda
from numabench.analysis.scheduling.scheduler import most_rounds, worth_their_cost
from numabench.experiment.header import pooling_aspects, pooling_key
from numabench.experiment.run import raised_budget
from numabench.machine.identity.fingerprint import differing_keys
from numabench.plan.records import MODELS_FOLDER, Notice, Planned
from numabench.scenario.reading import read_file
from numabench.scenario.settings import Measure
from numabench.store.folder import SCENARIO_FILE, Writer, file_name, graph_files
from numabench.store.job_files import OTHER_MACHINES, merged_folders
from numabench.store.reading import RECORDS_FILE, read_run
from numabench.store.records import Group, Header, RoundEnd, Stopped, Trial
from numabench.store.run import Run


@dataclass(frozen=True)
class JobRecords:
    """What a job has written so far."""

    host: str
    run: Run


class MergedRun:
    """The rounds of all jobs on one kind of machine."""

    def __init__(self, writer: Writer) -> None:
        self.writer = writer
        self.run = writer.run
        self.evidence = Evidence(writer.run)
        self.agenda = race_agenda(self.evidence)
        self._taken = {(group.host, group.began_at) for group in writer.run.groups}

    @property
    def still_open(self) -> list[str]:
        if self.run.rounds >= most_rounds(self.run):
            return []
        return list(worth_their_cost(self.evidence, self.agenda))

    def take_round(self, source: Run, groups: list[Group], spent_s: float) -> None:
        """Append one of a job's rounds, unless it is there already, so a kill doubles none."""
        keys = {(group.host, group.began_at) for group in groups}
        if keys & self._taken:
            return
        self._taken |= keys
        number = self.run.next_round
        wanted = [group for group in map(self._without_stopped, groups) if group.trials]
        for group in wanted:
            trials = [self._copy(source, trial) for trial in group.trials]
            self.writer.append(replace(group, round=number, trials=trials))
        if wanted:
            self.writer.append(RoundEnd(spent_s))
            self.evidence.update()
            self.look()

    def look(self) -> None:
        self.agenda = race_agenda(self.evidence)
        if settled := tuple(name for name in self.agenda.settled if name not in self.run.stopped):
            self.writer.append(Stopped(settled))
            self.agenda = race_agenda(self.evidence)

    def _without_stopped(self, group: Group) -> Group:
        """The group without variants that were stopped while it ran, whose verdicts are final."""
        stopped, variants = set(self.agenda.settled), self.run.variants
        going = [t for t in group.trials if not {t.variant, variants[t.variant].baseline} & stopped]
        if group.confirming or len(going) == len(group.trials):
            return group
        return replace(group, trials=going if len(going) > 1 else [])

    def _copy(self, source: Run, trial: Trial) -> Trial:
        if trial.graph and not self.evidence.graph(trial.variant):
            theirs, ours = (graph_files(run.folder, trial.variant) for run in (source, self.run))
            for origin, copy in zip(theirs, ours, strict=True):
                if origin.exists():
                    copy.parent.mkdir(exist_ok=True)
                    shutil.copyfile(origin, copy)
        instances = [
            replace(series, offset=self.writer.append_steps(source.stored_values(series)))
            for series in trial.instances
        ]
        return replace(trial, instances=instances)

    def take_faults(self, job: JobRecords) -> None:
        # The paths of logs in a reason start from the job's folder.
        where = f"on {job.host} ({Path(*job.run.folder.parts[-3:])})"
        for failure in job.run.failures.values():
            if failure.variant not in self.run.failures:
                self.writer.append(replace(failure, reason=f"{where}: {failure.reason}"))
                self.look()
        for notice in job.run.notices:
            if notice.code != "short-budget":  # One job's rounds say nothing about that.
                self.writer.warn(notice)


class Merger:
    def __init__(self, folder: Path, more_s: float | None = None) -> None:
        self._folder = folder
        self.pools: dict[str, MergedRun] = {}
        budget_s = raised_budget(read_run(folder), more_s) if more_s else None
        for merged in merged_folders(folder):
            writer = Writer.reopen(merged)
            writer.resume(budget_s)
            self.pools[pooling_key(writer.run.header)] = MergedRun(writer)

    @property
    def raised_measure(self) -> Measure | None:
        """The run's `measure`, if `--more` has changed it."""
        return next((pool.run.measure for pool in self.pools.values() if pool.run.extensions), None)

    @property
    def rounds(self) -> int:
        return sum(pool.run.rounds for pool in self.pools.values())

    def take(self, jobs: Iterable[JobRecords], spent_s: float) -> None:
        """Merge the jobs' new rounds in the order in which they ended, and their failures."""
        telling = [job for job in jobs if job.run.groups or job.run.failures]
        rounds = [
            (job, list(groups))
            for job in telling
            for _, groups in groupby(job.run.groups, lambda group: group.round)
        ]
        rounds.sort(key=lambda one: one[1][-1].began_at + one[1][-1].wall_s)
        for job, groups in rounds:
            self._pool_for(job).take_round(job.run, groups, spent_s)
        for job in telling:
            self._pool_for(job).take_faults(job)

    def _pool_for(self, job: JobRecords) -> MergedRun:
        header = job.run.header
        if (kind := pooling_key(header)) not in self.pools:
            first = next(iter(self.pools.values()), None)
            folder = self._folder
            if first:
                place = Path(OTHER_MACHINES, f"{file_name(job.host)}-{kind[:6]}")
                folder /= place
                differing = differing_keys(*map(pooling_aspects, (first.run.header, header)))
                first.writer.warn(_unlike(job.host, differing, place))
            (folder / RECORDS_FILE).unlink(missing_ok=True)  # Left by a kill at this very point.
            scenario = read_file(job.run.folder / SCENARIO_FILE)
            self.pools[kind] = MergedRun(
                Writer.begin(folder, _for_any_node(header), scenario.as_yaml(folder))
            )
            if (models := job.run.folder / MODELS_FOLDER).exists():
                shutil.copytree(models, folder / MODELS_FOLDER, dirs_exist_ok=True)
        return self.pools[kind]

    def close(self) -> None:
        for pool in self.pools.values():
            pool.writer.close()


def _for_any_node(header: Header) -> Header:
    """The header with cards named by number, since a card's UUID belongs to one node."""

    def numbered(variant: Planned) -> Planned:
        if not variant.gpus:
            return variant
        numbers = ",".join(str(gpu.index) for gpu in variant.gpus)
        gpus = tuple(replace(gpu, uuid=None) for gpu in variant.gpus)
        return replace(variant, gpus=gpus, env=variant.env | {"CUDA_VISIBLE_DEVICES": numbers})

    return replace(header, variants=tuple(map(numbered, header.variants)))


def _unlike(host: str, differing: list[str], place: Path) -> Notice:
    return Notice(
        "unlike-machines",
        None,
        f"a job on {host} differed from the first ({', '.join(differing[:5])}), so the rounds of "
        f"all like it are kept apart, in {place}; 'slurm.constraint' keeps to one kind of machine",
    )
