"""A history in words, rows and JSON."""

from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from numabench.analysis.regression.history import History, LevelChange, MetricHistory, Track
from numabench.errors import counted
from numabench.report.text import gate, words
from numabench.store.snapshot import Stamp


def commit(stamp: Stamp) -> str:
    """The short hash, with `+` for uncommitted changes."""
    return f"{stamp.commit[:8]}{'+' * stamp.uncommitted}" if stamp.commit else words.UNKNOWN


def when(stamp: Stamp) -> str:
    return f"{datetime.fromisoformat(stamp.started).astimezone(UTC):%Y-%m-%d %H:%M}"


def _code(stamp: Stamp) -> str:
    return f"{commit(stamp)} ({stamp.folder})" if stamp.commit else stamp.folder


def title(track: Track) -> str:
    machine = track.machine
    gpus = "" if machine.gpus == "none" else f" with {machine.gpus}"
    return f"{track.scenario} on {machine.cpu}{gpus}"


def subtitle(track: Track) -> str:
    count = counted(len(track.runs), "run")
    return f"{count}; {track.machine.topology}; allowed: {track.machine.limits}"


def headings(track: Track) -> list[str]:
    """The headings of a track's table. The columns between `commit` and `note` hold numbers."""
    units: dict[str, set[str]] = {}
    for trace in track.traces:
        units.setdefault(trace.metric, set()).add(trace.unit)
    figures = [min(found) if len(found) == 1 else "items/s" for found in units.values()]
    return ["variant", "started (UTC)", "commit", *figures, "note"]


def rows(track: Track, newest: int) -> Iterator[list[str]]:
    """The rows of each variant's `newest` runs, and of those that are pinned or begin a level."""
    for name in track.variants:
        traces = [trace for trace in track.traces if trace.variant == name]
        notes = {n: ["pinned"] for n, run in enumerate(track.runs) if run.stamp in track.pinned}
        for trace in traces:
            for change in trace.changes:
                notes.setdefault(change.run, []).append(f"{trace.metric} {percent(change)}")
        for index in sorted({*notes, *range(len(track.runs))[-newest:]}):
            run = track.runs[index]
            if row := run.rows.get(name):
                figures = [words.number(trace.values[index]) for trace in traces]
                note = [*notes.get(index, ()), *([] if row.status == "ok" else [row.status])]
                yield [name, when(run.stamp), commit(run.stamp), *figures, ", ".join(note)]


def percent(change: LevelChange) -> str:
    return f"{change.after / change.before - 1:+.1%}"


def change_lines(track: Track) -> list[str]:
    changes = [(change, trace) for trace in track.traces for change in trace.changes]
    return [_change(track, trace, c) for c, trace in sorted(changes, key=lambda pair: pair[0].run)]


def _change(track: Track, trace: MetricHistory, change: LevelChange) -> str:
    share = change.after / change.before - 1
    return (
        f"The {trace.metric} of {trace.variant} {'rose' if share > 0 else 'fell'} by "
        f"{abs(share):.1%} at {_code(track.runs[change.run].stamp)}, from "
        f"{words.number(change.before)} to {words.number(change.after)} {trace.unit}."
    )


def pin_line(track: Track) -> str:
    if not track.pinned:
        return "No baseline is pinned."
    pinned = _code(track.pinned[-1])
    if others := len(track.pinned) - 1:
        pinned += f" and {counted(others, 'earlier run')}"
    if track.judgement is None:
        return f"Pinned: {pinned}. There is no run since."
    if track.judgement.differences:
        return f"Pinned: {pinned}, on another machine; pin a run of this one."
    return f"The newest run against the pinned {pinned}:"


def sentence(history: History) -> str:
    if history.worst:
        loose = "; ".join(title(track) for track in history.tracks if not track.pinned)
        unjudged = f" Not judged, since nothing is pinned: {loose}." if loose else ""
        return gate.sentence(history.worst) + unjudged
    count = sum(len(trace.changes) for track in history.tracks for trace in track.traces)
    found = f"The runs show {counted(count, 'lasting change') if count else 'no lasting change'}"
    if any(track.pinned for track in history.tracks):
        return f"{found}, and there is no run since the pinned baseline."
    return f"{found}. To gate on slips that add up, pin a baseline with --pin RUN."


def as_json(history: History) -> dict[str, Any]:
    return {
        "outcome": history.worst.outcome if history.worst else None,
        "tracks": [
            {
                "scenario": track.scenario,
                "machine": asdict(track.machine),
                "runs": [vars(run.stamp) for run in track.runs],
                "traces": [vars(t) | {"changes": list(map(vars, t.changes))} for t in track.traces],
                "pinned": list(map(vars, track.pinned)),
                "judgement": track.judgement.as_json() if track.judgement else None,
            }
            for track in history.tracks
        ],
        "left_out": [
            {"folder": run.folder, "reason": run.reason, "unfinished": run.unfinished}
            for run in history.left_out
        ],
    }
