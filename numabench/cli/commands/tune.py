"""`numabench tune`"""

from typing import Annotated

import typer
from typer import Option

from numabench.cli.measuring import COMMAND_BEGAN, cut_short, read_more, showing_progress
from numabench.cli.options import (
    P99,
    More,
    OutputFolder,
    Overrides,
    Resume,
    ScenarioArgument,
    ScriptArguments,
)
from numabench.cli.output.console import print_line, print_table
from numabench.errors import NumabenchError
from numabench.machine.discovery.sysfs import read_topology
from numabench.scenario.starter import with_arguments, with_p99


def tune(
    scenario: ScenarioArgument,
    arguments: ScriptArguments = None,
    output: OutputFolder = None,
    budget: Annotated[
        str | None, Option(metavar="TIME", help="For the search and the proof. [default: 10m]")
    ] = None,
    lower_precision: Annotated[
        bool, Option("--lower-precision", help="Try a lower precision too.")
    ] = False,
    overrides: Overrides = None,
    resume: Resume = False,
    more: More = None,
    p99: P99 = None,
) -> None:
    """Search for the best launch, and prove it in fresh rounds."""
    from numabench.cli.output.results import show_results
    from numabench.experiment.run import RunOptions, RunResult
    from numabench.experiment.search.tune import BEST_FILE, Tuner
    from numabench.report.pages import search_page
    from numabench.report.pages.headlines import search_of

    overrides = with_p99(p99, with_arguments(scenario, arguments, overrides))
    if budget is not None:
        overrides.append(f"measure.budget={budget}")
    options = RunOptions(output, resume=resume, more_s=read_more(more, resume), began=COMMAND_BEGAN)
    tuner = Tuner(scenario, overrides, read_topology(), lower_precision=lower_precision)
    with showing_progress(None) as progress:
        result = tuner.tune(options, progress)
    if not isinstance(result, RunResult):
        raise typer.Exit(cut_short(result, result.folder.parent, not result.halted))

    run, summary = result.run, result.summary
    if not summary.measured and run.ended:
        raise NumabenchError("the budget ended before anything was proved; raise --budget")
    found = search_of(run)
    assert found
    print_line("\n".join(search_page.remarks(found, summary)) + "\n")
    if found.contributions and summary.winner in found.finalists[:1]:
        print_table(search_page.TITLES, map(search_page.cells, found.contributions))
    if (run.folder / BEST_FILE).exists():
        print_line(f"The winner as a scenario: {run.folder / BEST_FILE}\n")
    show_results(summary, run, already_shown=progress.warned)
    raise typer.Exit(cut_short(run, run.folder, result.interrupted))
