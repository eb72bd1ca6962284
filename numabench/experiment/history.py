"""From a folder of runs to their history, and pinning its baselines."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from numabench.analysis.regression.gate import Judgement
from numabench.analysis.regression.history import History, Track, by_track, track_of
from numabench.analysis.regression.pinned import MOST_RUNS, judge_pinned, runs_to_judge
from numabench.analysis.regression.snapshot import snapshot_of
from numabench.errors import NumabenchError
from numabench.store.pins import Pin, read_pins, write_pin
from numabench.store.reading import read_run
from numabench.store.run_index import IndexedRun, LeftOut, RunIndex
from numabench.store.snapshot import Snapshot

_SHORTEST_COMMIT = 4


def history_of(index: RunIndex) -> History:
    pins, left_out = read_pins(index.folder), list(index.left_out)
    tracks = []
    for runs in by_track(index.runs):
        track = track_of(runs)
        pin = _pin_for(track, pins, index)
        if pin is None:
            tracks.append(track)
            continue
        recent = []
        for run in runs_to_judge(track, pin.runs):
            try:
                recent.append(_snapshot(index, run))
            except NumabenchError as error:
                left_out.append(
                    LeftOut(run.stamp.folder, str(error), False, run.scenario, run.time)
                )
        judgement = judge_pinned(track, pin.runs, recent) if recent else None
        judgement = _unless_stale(judgement, track, left_out)
        tracks.append(replace(track, pinned=tuple(r.stamp for r in pin.runs), judgement=judgement))
    return History(tuple(tracks), tuple(left_out))


def _unless_stale(
    judgement: Judgement | None, track: Track, left_out: Sequence[LeftOut]
) -> Judgement | None:
    """The judgement, unless it rests on an older run because the newest cannot be read."""
    newer = [r for r in left_out if r.scenario == track.scenario and r.time >= track.runs[-1].time]
    if not newer or (judgement and judgement.outcome == "regression"):
        return judgement
    reasons = tuple(f"The newest run is damaged: {run.reason}" for run in newer)
    return Judgement("not-comparable", (), differences=reasons)


def _pin_for(track: Track, pins: Sequence[Pin], index: RunIndex) -> Pin | None:
    """The track's pin. The newest run gets another machine's if need be, so that it cannot pass."""
    pins = [pin for pin in pins if pin.runs[0].scenario == track.scenario]
    own = next((pin for pin in pins if pin.runs[0].machine == track.machine), None)
    newest = next(run for run in reversed(index.runs) if run.scenario == track.scenario)
    return own or (pins[0] if pins and newest is track.runs[-1] else None)


def pin_runs(index: RunIndex, names: Sequence[str]) -> list[Path]:
    """Pin the runs that these folders or commits name, and return the files of the pins."""
    chosen = {run.stamp for name in names for run in _named(index, name)}
    tracks = by_track([run for run in index.runs if run.stamp in chosen])
    pins = [[_snapshot(index, run) for run in runs[-MOST_RUNS:]] for runs in tracks]
    for run in (run for runs in pins for run in runs):
        if not any(variant.figures for variant in run.variants.values()):
            folder = index.folder / run.stamp.folder
            raise NumabenchError(f"{folder}: this run measured nothing; pin another one")
    return [write_pin(index.folder, runs) for runs in pins]


def _named(index: RunIndex, name: str) -> list[IndexedRun]:
    top = index.folder.resolve()
    places = {Path(name).resolve(), (top / name).resolve()}
    for run in index.left_out:
        if top / run.folder in places:
            raise NumabenchError(run.reason)
    runs = [run for run in index.runs if top / run.stamp.folder in places]
    if not runs and len(name) >= _SHORTEST_COMMIT:
        clean = [run for run in index.runs if not run.stamp.uncommitted]
        runs = [run for run in clean if (run.stamp.commit or "").startswith(name)]
    if len({run.stamp.commit for run in runs}) > 1:
        raise NumabenchError(f"--pin {name}: several commits begin so; give more digits")
    if not runs:
        newest = index.folder / index.runs[-1].stamp.folder
        raise NumabenchError(
            f"--pin {name}: not a run in {index.folder}, nor the hash of a commit that one "
            f"measured unchanged; give a folder such as {newest}"
        )
    return runs


def _snapshot(index: RunIndex, run: IndexedRun) -> Snapshot:
    return snapshot_of(read_run(index.folder / run.stamp.folder), run.stamp.folder)
