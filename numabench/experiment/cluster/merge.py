"""Copying the finished rounds of jobs into one ordinary run for each kind of machine."""

import shutil
from collections.abc import Iterable
from dataclasses import dataclass, replace
from itertools import groupby
from pathlib import Path

from numabench.analysis.evidence import Evidence
from numabench.analysis.ranking.stopping import variants_to_stop
from numabench.experiment import next_round
from numabench.experiment.cluster.kinds import (
    OTHER_MACHINES,
    differences,
    kind_of,
    merged_folders,
)
from numabench.experiment.run import raised_budget
from numabench.plan.records import Notice
from numabench.scenario.reading import read_file
from numabench.scenario.settings import Measure
from numabench.store.folder import SCENARIO_FILE, Writer, file_name, graph_files
from numabench.store.records import Group, RoundEnd, Stopped, Trial, Warned
from numabench.store.run import RECORDS_FILE, Run, read_run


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
        self._taken = {(group.host, group.began_at) for group in writer.run.groups}

    @property
    def still_open(self) -> list[str]:
        if self.run.rounds >= next_round.most_rounds(self.run):
            return []
        return [variant.name for variant in next_round.still_open(self.evidence)]

    def take_round(self, source: Run, groups: list[Group], spent_s: float) -> None:
        """Taking a round again changes nothing, so a kill at any point loses and doubles none."""
        keys = {(group.host, group.began_at) for group in groups}
        if keys & self._taken:
            return
        self._taken |= keys
        number = 1 + max((group.round for group in self.run.groups), default=0)
        wanted = [group for group in map(self._without_stopped, groups) if group.trials]
        for group in wanted:
            trials = [self._copy(source, trial) for trial in group.trials]
            self.writer.append(replace(group, round=number, trials=trials))
        if wanted:
            self.writer.append(RoundEnd(spent_s))
            self.evidence.update()
            self.look()

    def look(self) -> None:
        if settled := variants_to_stop(self.evidence):
            self.writer.append(Stopped(tuple(settled)))

    def _without_stopped(self, group: Group) -> Group:
        """A verdict rests on the rounds that stopped it, not on those that were under way."""
        stopped, variants = self.run.stopped, self.run.variants
        going = [t for t in group.trials if not {t.variant, variants[t.variant].baseline} & stopped]
        if group.confirming or len(going) == len(group.trials):
            return group
        return replace(group, trials=going if going[1:] else [])

    def _copy(self, source: Run, trial: Trial) -> Trial:
        if trial.graph and not self.evidence.graph(trial.variant):
            theirs, ours = (graph_files(run.folder, trial.variant) for run in (source, self.run))
            for origin, copy in zip(theirs, ours, strict=True):
                if origin.exists():
                    copy.parent.mkdir(exist_ok=True)
                    shutil.copyfile(origin, copy)
        instances = [
            replace(series, offset=self.writer.append_steps(source.steps(series)))
            for series in trial.instances
        ]
        return replace(trial, instances=instances)

    def take_faults(self, report: JobRecords) -> None:
        # The paths of logs in a reason start from the job's folder.
        where = f"on {report.host} ({Path(*report.run.folder.parts[-3:])})"
        for failure in report.run.failures.values():
            if failure.variant not in self.run.failures:
                self.writer.append(replace(failure, reason=f"{where}: {failure.reason}"))
        for notice in report.run.notices:
            if notice.code != "short-budget":  # One job's rounds say nothing about that.
                self.warn(notice)

    def warn(self, notice: Notice) -> None:
        if notice not in self.run.notices:
            self.writer.append(Warned(notice))


class Merger:
    def __init__(self, folder: Path, more_s: float | None = None) -> None:
        self._folder = folder
        self.pools: dict[str, MergedRun] = {}
        budget_s = raised_budget(read_run(folder), more_s) if more_s else None
        for merged in merged_folders(folder):
            writer = Writer.reopen(merged)
            writer.resume(budget_s)
            self.pools[kind_of(writer.run.header)] = MergedRun(writer)

    @property
    def raised_measure(self) -> Measure | None:
        """The run's `measure`, if `--more` has changed it."""
        return next(
            (pool.run.current_measure for pool in self.pools.values() if pool.run.extensions), None
        )

    @property
    def rounds(self) -> int:
        return sum(pool.run.rounds for pool in self.pools.values())

    def take(self, reports: Iterable[JobRecords], spent_s: float) -> None:
        """Rounds go in the order in which they ended, and each is followed by a look."""
        telling = [report for report in reports if report.run.groups or report.run.failures]
        rounds = [
            (report, list(groups))
            for report in telling
            for _, groups in groupby(report.run.groups, lambda group: group.round)
        ]
        rounds.sort(key=lambda one: one[1][-1].began_at + one[1][-1].wall_s)
        for report, groups in rounds:
            self._pool_for(report).take_round(report.run, groups, spent_s)
        for report in telling:
            self._pool_for(report).take_faults(report)

    def _pool_for(self, report: JobRecords) -> MergedRun:
        header = report.run.header
        if (kind := kind_of(header)) not in self.pools:
            first = next(iter(self.pools.values()), None)
            folder = self._folder
            if first:
                place = Path(OTHER_MACHINES, f"{file_name(report.host)}-{kind[:6]}")
                folder /= place
                first.warn(_unlike(report.host, differences(first.run.header, header), place))
            (folder / RECORDS_FILE).unlink(missing_ok=True)  # Left by a kill at this very point.
            scenario = read_file(report.run.folder / SCENARIO_FILE)
            self.pools[kind] = MergedRun(Writer.begin(folder, header, scenario.as_yaml(folder)))
        return self.pools[kind]

    def close(self) -> None:
        for pool in self.pools.values():
            pool.writer.close()


def _unlike(host: str, differing: list[str], place: Path) -> Notice:
    return Notice(
        "unlike-machines",
        None,
        f"a job on {host} differed from the first ({', '.join(differing[:5])}), so the rounds of "
        f"all like it are kept apart, in {place}; 'slurm.constraint' keeps to one kind of machine",
    )
