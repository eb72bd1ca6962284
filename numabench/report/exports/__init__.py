"""A run or a check for other tools, with one file for each format."""

from collections.abc import Callable

from numabench.analysis.evidence import Evidence
from numabench.analysis.regression.gate import judge_check
from numabench.analysis.summary.summarise import summarise
from numabench.report.exports import bmf, csv, github, junit, markdown
from numabench.report.exports.exported_run import ExportedRun
from numabench.store.run import Run

FORMATS: dict[str, Callable[[ExportedRun], str]] = {
    "csv": csv.export,
    "markdown": markdown.export,
    "junit": junit.export,
    "bmf": bmf.export,
    "github": github.export,
}


def export_run(run: Run, name: str) -> str:
    evidence = Evidence(run)
    judgement = judge_check(evidence) if run.header.check else None
    return FORMATS[name](ExportedRun(run.header, summarise(evidence), judgement))
