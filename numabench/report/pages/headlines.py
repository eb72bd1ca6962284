"""The top of the page for a check or a search, which is otherwise the page of any run."""

import shlex

from numabench.analysis.evidence import Evidence
from numabench.analysis.ranking.search_scores import SearchSummary, summarise_search
from numabench.analysis.regression.gate import Outcome, judge_check
from numabench.analysis.summary.fields import Summary
from numabench.report.html import Cell, render
from numabench.report.pages import search_page
from numabench.report.pages.run_page import Headline
from numabench.report.text import gate
from numabench.report.text.tones import Tone
from numabench.store.folder import SEARCH_FOLDER
from numabench.store.reading import read_run
from numabench.store.run import Run

_TONES: dict[Outcome, Tone] = {"pass": "good", "regression": "bad"}


def search_of(run: Run) -> SearchSummary | None:
    folder = run.folder / SEARCH_FOLDER
    return summarise_search(Evidence(read_run(folder))) if folder.is_dir() else None


def headline_of(evidence: Evidence, summary: Summary) -> Headline | None:
    if found := search_of(evidence.run):
        return search_page.headline_of(found, summary, evidence.run.folder)
    check = evidence.run.header.check
    if not check:
        return None
    judgement = judge_check(evidence)
    rows = [
        [*gate.cells(finding)[:-1], Cell(finding.outcome, _TONES.get(finding.outcome, "doubtful"))]
        for finding in judgement.findings
    ]
    remarks = list(gate.remarks(judgement))
    options = ["--against", check.revision] if check.revision else []
    options += [word for override in check.overrides for word in ("--against-set", override)]
    return Headline(
        gate.sentence(judgement),
        tone=_TONES.get(judgement.outcome, "doubtful"),
        sections=[
            render(
                "check.html", against=check.against, titles=gate.TITLES, rows=rows, remarks=remarks
            )
        ],
        command=shlex.join(["numabench", "check", check.source, *options]),
    )
