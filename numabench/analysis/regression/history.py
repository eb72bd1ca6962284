"""Runs over time, in one track for each scenario and kind of machine."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

from numabench.analysis.metrics import METRICS
from numabench.analysis.regression.change_points import find_levels
from numabench.analysis.regression.gate import WORST_FIRST, Judgement, thresholds_of
from numabench.machine.identity.fingerprint import MachineKind
from numabench.store.pins import track_name
from numabench.store.run_index import IndexedRun, LeftOut, VariantFigures
from numabench.store.snapshot import Stamp


@dataclass(frozen=True)
class LevelChange:
    run: int
    """The index in its track of the first run at the new level."""
    before: float
    after: float


@dataclass(frozen=True)
class MetricHistory:
    """One metric of one variant."""

    variant: str
    metric: str
    unit: str
    values: tuple[float | None, ...]
    """The figure in each run of the track, or `None` where a run has none."""
    changes: tuple[LevelChange, ...]


@dataclass(frozen=True)
class Track:
    runs: tuple[IndexedRun, ...]
    traces: tuple[MetricHistory, ...]
    pinned: tuple[Stamp, ...] = ()
    judgement: Judgement | None = None
    """How its newest run compares with the pinned baseline."""

    @property
    def scenario(self) -> str:
        return self.runs[0].scenario

    @property
    def machine(self) -> MachineKind:
        return self.runs[0].machine

    @property
    def name(self) -> str:
        return track_name(self.scenario, self.machine)

    @property
    def variants(self) -> list[str]:
        return list(dict.fromkeys(trace.variant for trace in self.traces))


@dataclass(frozen=True)
class History:
    tracks: tuple[Track, ...]
    left_out: tuple[LeftOut, ...]

    @property
    def worst(self) -> Judgement | None:
        judgements = [track.judgement for track in self.tracks if track.judgement]
        return min(judgements, key=lambda one: WORST_FIRST.index(one.outcome), default=None)


def by_track(runs: Sequence[IndexedRun]) -> list[list[IndexedRun]]:
    tracks: dict[tuple[str, MachineKind], list[IndexedRun]] = {}
    for run in runs:
        tracks.setdefault((run.scenario, run.machine), []).append(run)
    return sorted(tracks.values(), key=lambda track: (track[0].scenario, track[-1].time))


def track_of(runs: Sequence[IndexedRun]) -> Track:
    return Track(tuple(runs), tuple(_traces(runs)))


def _traces(runs: Sequence[IndexedRun]) -> Iterator[MetricHistory]:
    units = {row.name: row.unit for run in runs for row in run.rows.values() if row.intervals}
    for name, item in units.items():
        for metric in thresholds_of(runs[-1].gate):
            values = tuple(_value(run.rows.get(name), metric) for run in runs)
            unit = METRICS[metric].unit.format(items=item)
            yield MetricHistory(name, metric, unit, values, _changes(values))


def _value(row: VariantFigures | None, metric: str) -> float | None:
    figure = row.intervals.get(METRICS[metric].key) if row and not row.faults else None
    return figure.value if figure else None


def _changes(values: Sequence[float | None]) -> tuple[LevelChange, ...]:
    known = {index: value for index, value in enumerate(values) if value}
    indices, levels = list(known), find_levels(list(known.values())) if known else []
    return tuple(
        LevelChange(indices[new.start], old.value, new.value) for old, new in pairwise(levels)
    )
