"""`numabench report`"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from numabench.cli.output.console import err, print_prose
from numabench.errors import NumabenchError

if TYPE_CHECKING:
    from numabench.store.run import Run

_SEVERAL = Path("runs.html")


def report(
    folders: Annotated[
        list[Path],
        Argument(metavar="RUN...", help="The folder of a run; several are set side by side."),
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE.html", help="Write only the page, to this file."),
    ] = None,
    baseline: Annotated[
        str | None,
        Option(metavar="NAME", help="Write only a page, with this variant for the baseline."),
    ] = None,
) -> None:
    """Rebuild a run's summary, plots and page, or set several runs side by side."""
    if output and (output.suffix.lower() not in (".html", ".htm") or output.is_dir()):
        raise NumabenchError(f"{output}: give -o the name of a page, such as report.html")
    if output and not output.parent.is_dir():
        raise NumabenchError(f"{output}: there is no folder {output.parent}; create it first")

    from numabench.store.reading import read_run

    runs = [
        read_run(folder) for folder in {folder.resolve(): folder for folder in folders}.values()
    ]
    if len(runs) > 1:
        _several(runs, output or _SEVERAL, baseline)
    else:
        _one(runs[0], output, baseline)


def _one(run: "Run", output: Path | None, baseline: str | None) -> None:
    from numabench.cli.output.results import show_results
    from numabench.report.folder import write_rebased, write_results
    from numabench.store.folder import file_name

    if baseline is None:
        show_results(write_results(run, output), run, output)
    else:
        page = output or run.folder / f"report.{file_name(baseline)}.html"
        show_results(write_rebased(run, baseline, page), run, page)


def _several(runs: list["Run"], page: Path, baseline: str | None) -> None:
    from numabench.report.pages.side_by_side import (
        NO_TURNS,
        conclusion,
        sides_of,
        write_side_by_side,
    )
    from numabench.report.text import decision, words
    from numabench.report.text.names import plain

    sides = sides_of(runs, baseline)
    write_side_by_side(sides, page)
    err.print(f"report: {page}", soft_wrap=True)
    for side in sides:
        print_prose(plain(f"{side.label}, on {side.run.header.host.cpu}:"))
        lines = [sentence for sentence, _ in decision.conclusions(side.summary)]
        if winner := side.winner:
            lines.append(f"{words.figure(winner.intervals['items_per_s'])} {winner.unit}/s")
        print_prose(plain("\n".join(lines)) + "\n", indent="  ")
    print_prose(f"{NO_TURNS}\n")
    print_prose(plain(conclusion(sides)), "bold")
