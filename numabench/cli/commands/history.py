"""`numabench history`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

from numabench.cli.options import AllowUnclear, Json
from numabench.cli.output.console import err, print_json, print_line, print_table, warn
from numabench.errors import NumabenchError

if TYPE_CHECKING:
    from numabench.analysis.regression.history import History

_NEWEST = 10


def history(
    folder: Annotated[Path, Argument(metavar="DIR", help="A folder with runs at any depth.")],
    pin: Annotated[
        list[str] | None,
        Option(metavar="RUN", help="Make this run, or the runs of this commit, the baseline."),
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE.html", help="Write only the page, to this file."),
    ] = None,
    allow_unclear: AllowUnclear = False,
    as_json: Json = False,
) -> None:
    """Show each variant over time, and fail if it has slipped from the pinned baseline."""
    from numabench.cli.output.gate import status_of
    from numabench.experiment.history import history_of, pin_runs
    from numabench.report.pages.history_page import write_history
    from numabench.report.text.history import as_json as json_of
    from numabench.store.run_index import read_run_index

    index = read_run_index(folder)
    if not index.runs:
        reasons = "".join(f"{run.reason}\n" for run in index.left_out)
        raise NumabenchError(
            f"{reasons}{folder}: there is no run to show; add one with 'numabench run SCENARIO "
            f"-o {folder / 'NAME'}'"
        )
    for path in pin_runs(index, pin or ()):
        err.print(f"pinned: {path}", soft_wrap=True)
    found = history_of(index)
    for run in found.left_out:
        warn(f"left out {run.reason}")
    err.print(f"report: {write_history(found, folder, output)}", soft_wrap=True)
    if as_json:
        print_json(json_of(found))
    else:
        _show(found)
    raise typer.Exit(status_of(found.worst, allow_unclear=allow_unclear) if found.worst else 0)


def _show(found: "History") -> None:
    from numabench.cli.output.gate import show_judgement
    from numabench.report.text import history as words

    all_pinned = all(track.pinned for track in found.tracks)
    for track in found.tracks:
        print_line(words.title(track), "bold")
        print_line(f"{words.subtitle(track)}\n")
        headings = words.headings(track)
        print_table(headings, words.rows(track, _NEWEST), numeric=range(3, len(headings) - 1))
        if lines := words.change_lines(track):
            print_line("\n".join(lines) + "\n")
        if track.pinned:
            print_line(f"{words.pin_line(track)}\n")
        if track.judgement:
            show_judgement(track.judgement, as_json=False)
            if track is found.tracks[-1] and track.judgement is found.worst and all_pinned:
                return
            print_line()
    print_line(words.sentence(found), "bold")
