"""`numabench check`"""

import time
from typing import Annotated

import typer
from typer import Option

from numabench.cli.measuring import COMMAND_BEGAN, cut_short, read_more, showing_progress
from numabench.cli.options import (
    AllowUnclear,
    Json,
    More,
    Only,
    OutputFolder,
    Overrides,
    Resume,
    ScenarioArgument,
    ScriptArguments,
)
from numabench.cli.output.console import BAD_INPUT, err, print_error, print_prose, warn
from numabench.machine.discovery.sysfs import read_topology
from numabench.scenario.starter import with_arguments


def check(
    scenario: ScenarioArgument,
    arguments: ScriptArguments = None,
    against: Annotated[
        str | None,
        Option(metavar="REVISION", help="The old side's git revision. [default: HEAD]"),
    ] = None,
    against_set: Annotated[
        list[str] | None,
        Option(metavar="KEY=VALUE", help="A setting of the old side, as in python=old/bin/python."),
    ] = None,
    output: OutputFolder = None,
    overrides: Overrides = None,
    only: Only = None,
    allow_unclear: AllowUnclear = False,
    resume: Resume = False,
    more: More = None,
    as_json: Json = False,
) -> None:
    """Measure the working tree beside an older revision, and fail on a regression."""
    from numabench.analysis.evidence import Evidence
    from numabench.analysis.regression.gate import judge_check
    from numabench.cli.output.gate import show_judgement, status_of
    from numabench.experiment.check import OldSide, plan_check
    from numabench.experiment.run import RunOptions, run_experiment
    from numabench.report.text.gate import undecided_advice
    from numabench.report.text.words import warning_lines
    from numabench.store.folder import REPORT_FILE

    more_s, topology = read_more(more, resume), read_topology()
    old = OldSide(against if against is not None or against_set else "HEAD", against_set or ())
    if against == "":
        print_error(
            "--against is empty; give a revision, or check the variable that should hold one"
        )
        raise typer.Exit(BAD_INPUT)
    preparing_since = time.monotonic()
    parsed, experiment = plan_check(
        scenario, with_arguments(scenario, arguments, overrides), only or (), old, topology
    )
    began = COMMAND_BEGAN + time.monotonic() - preparing_since  # A build takes none of the budget.
    options = RunOptions(output, resume=resume, more_s=more_s, began=began)
    with showing_progress(parsed.measure.rounds) as progress:
        result = run_experiment(experiment, parsed, topology, options, progress)
    notices = (n for n in result.summary.warnings if n not in progress.warned)
    for line in warning_lines(tuple(notices)):
        warn(line)
    err.print(f"report: {result.run.folder / REPORT_FILE}", soft_wrap=True)
    judgement = judge_check(Evidence(result.run))
    show_judgement(judgement, as_json=as_json)
    if judgement.outcome == "unclear" and not (allow_unclear or result.interrupted):
        print_prose(undecided_advice(result.summary, result.run), console=err)
    if result.interrupted:
        raise typer.Exit(cut_short(result.run, result.run.folder, interrupted=True))
    raise typer.Exit(status_of(judgement, allow_unclear=allow_unclear))
