"""A summary in the terminal: the table, then the recipe, and last the decision."""

from collections.abc import Collection
from pathlib import Path

from rich.text import Text

from numabench.analysis.summary.fields import Summary, VariantSummary
from numabench.cli.output.console import err, out, print_line, print_prose, print_table, warn
from numabench.plan.records import Notice
from numabench.report.text import decision, roofline, table, words
from numabench.report.text.names import plain
from numabench.report.text.recipe import recipe_steps
from numabench.report.text.tones import TONES
from numabench.store.folder import REPORT_FILE
from numabench.store.run import Run

_WIDE = 120
_NAME_WIDTH = 24
_STYLES = {"good": "green", "bad": "red", "doubtful": "yellow", "faint": "dim"}


def show_results(
    summary: Summary, run: Run, page: Path | None = None, already_shown: Collection[Notice] = ()
) -> None:
    warnings = words.warnings_beside_conclusion(summary)
    for line in words.warning_lines(tuple(n for n in warnings if n not in already_shown)):
        warn(plain(line))
    err.print(f"report: {page or run.folder / REPORT_FILE}", soft_wrap=True)
    if summary.measured:
        _show_table(summary)
    if legend := words.legend(summary):
        print_prose(f"{legend}\n", "dim")
    _show_notes(summary, {failure.variant for failure in run.fatal_failures})
    for sentence, winner in decision.conclusions(summary):
        if winner:
            _show_recipe(winner, summary)
        if winner and (cost := decision.cost_of_winning(winner, summary)):
            print_prose(plain(cost))
        if winner and (limit := roofline.limit_of(winner)):
            print_prose(plain(limit))
        print_prose(plain(sentence), "bold")
    if command := decision.more_command(summary, run):
        print_line(f"{decision.MORE_ADVICE}\n  {command}")


def _show_recipe(winner: VariantSummary, summary: Summary) -> None:
    for step in recipe_steps(winner, summary):
        print_prose(plain(step.instruction) + "\n")
        if step.code:
            print_line(f"{step.code}\n")


def _show_notes(summary: Summary, fatal: set[str]) -> None:
    """Print the notes under the table, except for `fatal` variants, which the command reports."""
    if lines := list(words.graph_lines(summary)):
        print_line("What the settings did to the graph:")
        print_prose(plain("\n".join(lines)) + "\n", indent="  ")
    absent = [one for one in words.not_measured(summary) if fatal.isdisjoint(one[1])]
    remarks = list(words.remarks(summary))
    for status, names, reason in absent:
        print_prose(plain(f"{status.capitalize()}: {'; '.join(names)}"))
        print_prose(reason, indent="  ")
    if absent and remarks:
        print_line()
    for remark in remarks:
        print_prose(plain(remark))
    if absent or remarks:
        print_line()


def _show_table(summary: Summary) -> None:
    columns, rows = _fitting(summary), []
    for variant in table.rows(summary):
        weight = "bold" if variant.name in summary.winners.values() else ""
        rows.append([Text(plain(column.cell(variant)), weight) for column in columns])
        rows[-1][-1].stylize(_STYLES.get(TONES.get(rows[-1][-1].plain, ""), ""))
    numeric = [index for index, column in enumerate(columns) if column.numeric]
    print_table([column.title for column in columns], rows, numeric=numeric, compact=True)


def _fitting(summary: Summary) -> list[table.Column]:
    """The columns to print: all if they leave room for the names, or else the essential ones."""
    columns = table.columns(summary)
    widths = [max(len(c.title), *(len(c.cell(v)) for v in summary.measured)) for c in columns]
    needed = min(widths[0], _NAME_WIDTH) + sum(widths[1:]) + len(columns)
    return [column for column in columns if column.essential or out.width >= max(needed, _WIDE)]
