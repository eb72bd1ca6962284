"""`numabench tune`"""

from typing import Annotated

import typer
from typer import Option

from numabench.cli.console import say, say_table
from numabench.cli.measuring import cut_short, read_more, showing_progress, spent_s
from numabench.cli.options import More, Output, Overrides, Source
from numabench.errors import NumabenchError
from numabench.machine.sysfs import read_topology


def tune(
    scenario: Source,
    output: Output = None,
    budget: Annotated[
        str | None, Option(metavar="TIME", help="For the search and the proof. [default: 10m]")
    ] = None,
    lower_precision: Annotated[
        bool, Option("--lower-precision", help="Try a lower precision too.")
    ] = False,
    overrides: Overrides = None,
    resume: Annotated[
        bool, Option("--resume", help="Continue the search in DIR, or this scenario's latest.")
    ] = False,
    more: More = None,
) -> None:
    """Search for the best launch, and prove it in fresh rounds."""
    from rich.table import Table

    from numabench.cli.results import show_results
    from numabench.experiment.run import Options, Outcome
    from numabench.experiment.search.tune import BEST_FILE, Tuner
    from numabench.report import search
    from numabench.report.headlines import search_of

    overrides = [*(overrides or ()), *([f"measure.budget={budget}"] if budget is not None else [])]
    options = Options(output, resume=resume, more_s=read_more(more, resume))
    tuner = Tuner(scenario, overrides, read_topology(), lower_precision=lower_precision)
    with showing_progress(None) as progress:
        outcome = tuner.tune(options, progress, spent_s())
    if not isinstance(outcome, Outcome):
        raise typer.Exit(cut_short(outcome, outcome.folder.parent, not outcome.halted))

    run, summary = outcome.run, outcome.summary
    if not summary.measured and run.ended:
        raise NumabenchError("the budget ended before anything was proved; raise --budget")
    found = search_of(run)
    assert found
    say("\n".join(search.remarks(found, summary)) + "\n")
    if found.contributions and summary.winner in found.finalists[:1]:
        grid = Table(*search.TITLES, box=None, pad_edge=False)
        for contribution in found.contributions:
            grid.add_row(*search.cells(contribution))
        say_table(grid)
    if (run.folder / BEST_FILE).exists():
        say(f"The winner as a scenario: {run.folder / BEST_FILE}\n")
    show_results(summary, run, already_shown=progress.warned)
    raise typer.Exit(cut_short(run, run.folder, outcome.interrupted))
