"""What the sequence diagram shows: one group of each kind in full, and the others in a line."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from statistics import fmean

from numabench.errors import counted
from numabench.report.text.words import seconds
from numabench.store.records import Group, Span, Trial
from numabench.store.run import Run

MOST_TRIALS = 5
_STAGES = {"warm-up": 1, "turn": 2}
_RENAMED = {
    "answer": "output check",
    "probe": "read back",
    "graph": "keep graph",
    "count": "count work",
    "ops": "time ops",
    "replay": "replay input",
    "watch": "watch for unfinished work",
}


@dataclass(frozen=True)
class Order:
    """An arrow from the runner to a trial."""

    lane: int
    text: str


@dataclass(frozen=True)
class Loop:
    text: str
    orders: tuple[Order, ...]


@dataclass(frozen=True)
class Note:
    text: str


Row = Order | Loop | Note


@dataclass(frozen=True)
class Diagram:
    lanes: tuple[str, ...]
    """The names of the variants. Nothing else in a diagram is users' text."""
    rows: tuple[Row, ...]


def sequence_of(run: Run) -> Diagram:
    main = [group for group in run.groups if not group.confirming]
    confirming = [group for group in run.groups if group.confirming]
    if not main:
        return Diagram((), (Note("No round was finished"),))
    wanted = {trial.variant for group in confirming[:1] for trial in group.trials}
    first = {trial.variant for trial in main[0].trials}
    names = [name for name in run.variants if name in wanted | first]
    lanes = sorted(names, key=lambda name: name not in wanted)[:MOST_TRIALS]

    # The first round starts every trial from nothing; later ones fork them.
    opening = [group for group in main if group.round == main[0].round]
    later = [group for group in main if group.round != main[0].round]
    parts = filter(None, (opening, later, confirming))
    return Diagram(tuple(lanes), tuple(row for part in parts for row in _part(part, lanes)))


def _part(groups: list[Group], lanes: list[str]) -> Iterator[Row]:
    earliest = [group for group in groups if group.round == groups[0].round]
    shown = max(earliest, key=lambda group: sum(t.variant in lanes for t in group.trials))
    trials = [trial for trial in shown.trials if trial.variant in lanes]
    title = "Confirming the winner" if shown.confirming else f"Round {shown.round}"
    drawn = f", {len(trials)} of them drawn" if len(trials) < len(shown.trials) else ""
    yield Note(f"{title}: {counted(len(shown.trials), 'trial')} in {seconds(shown.wall_s)}{drawn}")
    yield from _rows(trials, lanes)
    if rest := [group for group in groups if group is not shown]:
        first, last = rest[0].round, rest[-1].round
        rounds = f"round {first}" if first == last else f"rounds {first} to {last}"
        count = counted(sum(len(group.trials) for group in rest), "more trial")
        yield Note(f"Likewise in {rounds}: {count} in {seconds(sum(g.wall_s for g in rest))}")


def _rows(trials: list[Trial], lanes: list[str]) -> Iterator[Row]:
    stages = [
        (lanes.index(trial.variant), list(spans))
        for trial in trials
        for _, spans in groupby(trial.spans, key=lambda span: _STAGES.get(span.doing))
    ]
    # Trials that start from one parent share its import, so the end of that sets their order.
    stages.sort(key=lambda stage: (stage[1][0].end_s, stage[1][-1].end_s))
    for turns, alike in groupby(stages, key=lambda stage: stage[1][0].doing == "turn"):
        if turns:
            yield _loop(list(alike))
        else:
            yield from (Order(lane, ", ".join(map(_words, spans))) for lane, spans in alike)


def _loop(stages: list[tuple[int, list[Span]]]) -> Loop:
    orders = tuple(
        Order(lane, f"turn of about {seconds(fmean(s.end_s - s.start_s for s in spans))}")
        for lane, spans in stages
    )
    turns = max(len(spans) for _, spans in stages)
    times = counted(turns, "time") if turns > 1 else "once"
    return Loop(f"{times}, in shuffled order" if len(stages) > 1 else times, orders)


def _words(span: Span) -> str:
    return f"{activity(span)} {seconds(span.end_s - span.start_s)}"


def activity(span: Span) -> str:
    return _RENAMED.get(span.doing, span.doing)
