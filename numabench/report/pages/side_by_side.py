"""Several runs or machines side by side."""

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from numabench.analysis.evidence import Evidence
from numabench.analysis.ranking.rebase import rebased
from numabench.analysis.summary.fields import Summary, VariantSummary
from numabench.analysis.summary.summarise import summarise
from numabench.report.html import Cell, render
from numabench.report.pages import machine_diagram
from numabench.report.pages.run_page import caveats
from numabench.report.plots.plot import draw
from numabench.report.plots.runs import side_by_side
from numabench.report.text import decision, facts, table, words
from numabench.report.text.names import listed
from numabench.report.text.tones import TONES
from numabench.scenario.changes import spell
from numabench.store.folder import write_whole
from numabench.store.run import Run

NO_TURNS = (
    "These runs did not take turns with one another. A difference between two of them includes "
    "whatever changed on the machine in between, and no interval covers that. Speed-ups within "
    "a run hold."
)


@dataclass(frozen=True)
class Side:
    label: str
    run: Run
    summary: Summary

    @property
    def winner(self) -> VariantSummary | None:
        return next((v for v in self.summary.measured if v.name == self.summary.winner), None)


def sides_of(runs: Sequence[Run], baseline: str | None) -> list[Side]:
    """A side for each run, labelled with as much of its path as tells it from the others."""
    paths = [run.folder.resolve() for run in runs]
    shared = os.path.commonpath([path.parent for path in paths])
    evidence = [Evidence(run) if baseline is None else rebased(run, baseline) for run in runs]
    return [
        Side(os.path.relpath(path, shared), one.run, summarise(one))
        for path, one in zip(paths, evidence, strict=True)
    ]


def conclusion(sides: Sequence[Side]) -> str:
    by_winner: dict[str | None, list[str]] = {}
    for side in sides:
        by_winner.setdefault(side.summary.winner, []).append(side.label)
    if len(by_winner) > 1:
        parts = [f"{name or 'none'} in {listed(runs)}" for name, runs in by_winner.items()]
        return f"The winners differ: {'; '.join(parts)}."
    every = "both runs" if len(sides) == 2 else f"all {len(sides)} runs"
    winner = sides[0].winner
    if winner is None:
        return "None of the runs has a winner."
    if all(side.winner and side.winner.name == side.winner.baseline for side in sides):
        return f"In {every}, no variant clearly beats {winner.name}."
    return f"{winner.name} wins in {every}."


def write_side_by_side(sides: Sequence[Side], page: Path) -> None:
    names = list(dict.fromkeys(v.name for side in sides for v in table.rows(side.summary)))
    by_name = [{variant.name: variant for variant in side.summary.variants} for side in sides]
    html = render(
        "runs.html",
        sides=sides,
        answer=conclusion(sides),
        no_turns=NO_TURNS,
        differences=list(_differences(sides)),
        cells=[
            [name, *(cell for one in by_name for cell in _cells(one.get(name)))] for name in names
        ],
        plot=draw("runs", side_by_side, {side.label: side.summary for side in sides}, names),
        caveats=caveats,
        machine_diagram=machine_diagram,
        facts=facts,
        decision=decision,
        words=words,
    )
    write_whole(page, html.encode())


def _cells(variant: VariantSummary | None) -> list[Cell]:
    if variant is None or not variant.rounds or not variant.speedup:
        status = Cell(variant.status, TONES.get(variant.status, "faint")) if variant else None
        return [Cell(words.UNKNOWN), status or Cell(words.UNKNOWN)]
    verdict = words.verdict(variant)
    speedup = f"{words.ratio(variant.speedup)} {verdict}" if variant.verdict else f"1 {verdict}"
    rate = words.figure(variant.intervals["items_per_s"])
    return [Cell(rate), Cell(speedup, TONES.get(verdict, ""))]


def _differences(sides: Sequence[Side]) -> Iterator[list[str]]:
    """The differences between the hosts, and between the baselines' settings."""
    aspects: list[Mapping[str, str]] = []
    for side in sides:
        base = side.run.header.variants[0].settings.model_dump(mode="json")
        host = dict(facts.host_facts(side.run.header.host))
        aspects.append(host | {f"base.{key}": spell(value) for key, value in base.items()})
    for key in dict.fromkeys(key for one in aspects for key in one):
        values = [one.get(key, words.UNKNOWN) for one in aspects]
        if len(set(values)) > 1:
            yield [key, *values]
