"""A gate's judgement in the terminal, and the exit status that it stands for."""

from rich.text import Text

from numabench.analysis.regression.gate import Judgement
from numabench.cli.output.console import FAILED, UNDECIDED, print_json, print_line, print_table
from numabench.report.text import gate

_STYLES = {"pass": "green", "regression": "bold red"}


def show_judgement(judgement: Judgement, *, as_json: bool) -> None:
    if as_json:
        print_json(judgement.as_json())
        return
    if judgement.findings:
        rows = [
            [
                *gate.cells(finding)[:-1],
                Text(finding.outcome, _STYLES.get(finding.outcome, "yellow")),
            ]
            for finding in judgement.findings
        ]
        print_table(gate.TITLES, rows, compact=True)
    if remarks := list(gate.remarks(judgement)):
        print_line("\n".join(remarks) + "\n")
    print_line(gate.sentence(judgement), "bold")


def status_of(judgement: Judgement, *, allow_unclear: bool = False) -> int:
    if judgement.outcome == "pass" or (judgement.outcome == "unclear" and allow_unclear):
        return 0
    return FAILED if judgement.outcome == "regression" else UNDECIDED
