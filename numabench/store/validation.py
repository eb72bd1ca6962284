"""Whether a record can follow those before it. An edited or damaged file must give no verdict."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from numabench.store import records
from numabench.store.records import Group, Record, Series, Trial
from numabench.store.run import Run
from numabench.store.steps import read_requests

_ROUNDING = 1e-3


class RecordChecker:
    def __init__(self, run: Run) -> None:
        self._run = run
        self._next_offset = 0
        """Where the steps of the next trial should begin in the steps file."""
        self._may_skip = False
        """Whether steps may have been written for a group that was then given up."""
        self._on_gpus = any(variant.gpus for variant in run.header.variants)

    def fault(self, record: Record) -> str | None:
        """Why a record is damaged, if it is. Call this for each, before `Run.add` gets it."""
        return next(self._faults(record), None)

    def _faults(self, record: Record) -> Iterator[str]:
        for name in _names_in(record):
            if name not in self._run.variants:
                yield f"it names the variant '{name}', which this run does not have"
        match record:
            case Group():
                yield from self._group_faults(record)
            case records.Failure() | records.Resumed():
                self._may_skip = True
            case records.RoundEnd() | records.End() if not 0 <= record.elapsed_s < math.inf:
                yield f"its elapsed time is {record.elapsed_s}"

    def _group_faults(self, group: Group) -> Iterator[str]:
        run, names = self._run, [trial.variant for trial in group.trials]
        for trial in group.trials:
            variant = run.variants[trial.variant]
            if names.count(trial.variant) > 1:
                yield f"it has several trials of {trial.variant}"
            if group.confirming and variant.baseline not in names:
                yield f"it has a trial of {trial.variant}, but none of {variant.baseline}"
            if len(trial.instances) != len(variant.instances):
                yield f"{trial.variant} should have {len(variant.instances)} instances"
            for series in trial.instances:
                if (series.requests is None) != (variant.settings.rate is None):
                    yield f"{trial.variant} should have requests if, and only if, it has a rate"
                yield from (f"{trial.variant} {fault}" for fault in _series_faults(series, trial))
                yield from self._step_faults(series)
        if not group.confirming and group.round not in (run.next_round, run.rounds + 1):
            yield f"it is of round {group.round}, where round {run.next_round} should come"
        if not 0 < group.trial_s < math.inf or not 0 < group.wall_s < math.inf:
            yield "its lengths of time are not positive"
        if not all(0 < x < math.inf for p in group.peaks for x in (p.gflop_per_s, p.gb_per_s)):
            yield "it has a peak that is not positive"
        self._may_skip = False

    def _step_faults(self, series: Series) -> Iterator[str]:
        if series.offset < self._next_offset:
            yield "it repeats steps that an earlier line has counted"
        if series.offset > self._next_offset and not (self._may_skip or self._on_gpus):
            yield "a line before it is missing"
        self._next_offset = series.offset + series.total_steps + series.request_values
        totals = np.cumsum(np.append(0, self._run.steps(series)), dtype=float)
        ends = series.warmup_steps + np.cumsum(np.add(series.aside, series.steps))
        if not np.allclose(totals[ends] - totals[ends - series.steps], series.seconds, _ROUNDING):
            yield "its times are not those in the file of steps"
        if series.requests:
            sizes = read_requests(self._run.folder, series).sizes
            if sizes.sum() != sum(series.requests.served) or sizes.min() < 1:
                yield "its requests are not those in the file of steps"


def _names_in(record: Record) -> list[str]:
    match record:
        case Group():
            return [trial.variant for trial in record.trials]
        case records.Failure():
            return [record.variant]
        case records.Stopped() | records.Proposal():
            return list(record.variants)
        case records.Added() if not record.variant.is_baseline:
            return [record.variant.baseline]
    return []


def _series_faults(series: Series, trial: Trial) -> Iterator[str]:
    turns = len(series.steps)
    if not turns == len(series.aside) == len(series.seconds) == len(series.waited_s):
        yield "has lists of turns that differ in length"
    if not 0 <= trial.steady_from < turns:
        yield "has no steady turn"
    if min(series.warmup_steps, *series.aside) < 0 or min(series.steps) < 1:
        yield "has an impossible number of steps"
    figures = [*series.seconds, 1 if trial.items is None else trial.items]
    figures += [series.replay.step_s] if series.replay else []
    if not all(0 < figure < math.inf for figure in figures):
        yield "has a time or a number of items that is not positive"
    if requests := series.requests:
        lists: list[Sequence[float]] = [requests.offered_per_s, requests.served, requests.clock_s]
        figures = [figure for one in (*lists, requests.prepared_s) for figure in one]
        if {len(one) for one in lists} != {turns} or not all(0 < x < math.inf for x in figures):
            yield "has impossible figures for its requests"
    if not 0 <= series.peak_rss_mib < math.inf:
        yield f"has a peak of {series.peak_rss_mib} MiB"
