"""The top of the page for a check, a search or a bisection. The rest is any run's page."""

import shlex

from numabench.analysis.evidence import Evidence
from numabench.analysis.ranking.search_scores import SearchSummary, summarise_search
from numabench.analysis.regression.gate import Outcome, judge_check
from numabench.analysis.summary.fields import Summary
from numabench.report.culprit import Culprit, read_culprit
from numabench.report.html import Cell, render
from numabench.report.pages import search_page
from numabench.report.pages.run_page import Headline
from numabench.report.text import bisection, gate
from numabench.report.text.recipe import RecipeStep
from numabench.report.text.tones import Tone
from numabench.sources.git import SHORT_HASH
from numabench.store.folder import SEARCH_FOLDER
from numabench.store.reading import read_run
from numabench.store.records import Check
from numabench.store.run import Run

_TONES: dict[Outcome, Tone] = {"pass": "good", "regression": "bad"}


def search_of(run: Run) -> SearchSummary | None:
    folder = run.folder / SEARCH_FOLDER
    return summarise_search(Evidence(read_run(folder))) if folder.is_dir() else None


def headline_of(evidence: Evidence, summary: Summary) -> Headline | None:
    if found := search_of(evidence.run):
        return search_page.headline_of(found, summary, evidence.run.folder)
    if culprit := read_culprit(evidence.run.folder):
        return _of_bisection(culprit, evidence.run)
    check = evidence.run.header.check
    return _of_check(check, evidence, summary) if check else None


def _of_bisection(culprit: Culprit, run: Run) -> Headline:
    commits = [commit[:SHORT_HASH] for commit in culprit.candidates]
    show = RecipeStep("To see what changed, run:", shlex.join(["git", "show", *commits]))
    good = run.header.variants[0].settings.revision or ""
    return Headline(
        bisection.sentence(culprit, run, lambda commit: commit[:SHORT_HASH]),
        tone="bad" if culprit.commit else "doubtful" if commits else "good",
        next_step=show if commits else RecipeStep("There is nothing to mend."),
        command=f"numabench bisect SCENARIO --good {good[:SHORT_HASH]}",
    )


def _of_check(check: Check, evidence: Evidence, summary: Summary) -> Headline:
    judgement = judge_check(evidence)
    rows = [
        [*gate.cells(finding)[:-1], Cell(finding.outcome, _TONES.get(finding.outcome, "doubtful"))]
        for finding in judgement.findings
    ]
    remarks = list(gate.remarks(judgement))
    options = ["--against", check.revision] if check.revision else []
    options += [word for override in check.overrides for word in ("--against-set", override)]
    next_steps = {"unclear": RecipeStep(gate.undecided_advice(summary, evidence.run))}
    if check.revision:
        find = shlex.join(["numabench", "bisect", check.source, "--good", check.revision])
        next_steps["regression"] = RecipeStep("If a commit brought it in, this finds which:", find)
    return Headline(
        gate.sentence(judgement),
        next_step=next_steps.get(judgement.outcome),
        tone=_TONES.get(judgement.outcome, "doubtful"),
        sections=[
            render(
                "check.html", against=check.against, titles=gate.TITLES, rows=rows, remarks=remarks
            )
        ],
        command=shlex.join(["numabench", "check", check.source, *options]),
    )
