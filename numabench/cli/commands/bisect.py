"""`numabench bisect`"""

import time
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from numabench.cli.measuring import COMMAND_BEGAN, cut_short, read_more, showing_progress
from numabench.cli.options import (
    Json,
    More,
    OutputFolder,
    Overrides,
    Resume,
    ScenarioArgument,
    ScriptArguments,
)
from numabench.cli.output.console import UNDECIDED, err, print_json, print_line, warn
from numabench.errors import NumabenchError
from numabench.machine.discovery.sysfs import read_topology
from numabench.scenario.starter import with_arguments
from numabench.sources.git import subject_of

if TYPE_CHECKING:
    from numabench.experiment.bisect import Bisection
    from numabench.report.culprit import Culprit
    from numabench.store.run import Run

_LISTED = 12


def bisect(
    scenario: ScenarioArgument,
    good: Annotated[str, Option(metavar="REVISION", help="A revision that is fast enough.")],
    arguments: ScriptArguments = None,
    bad: Annotated[str, Option(metavar="REVISION", help="A later one that may not be.")] = "HEAD",
    variant: Annotated[str, Option(metavar="NAME", help="The variant to measure.")] = "baseline",
    output: OutputFolder = None,
    overrides: Overrides = None,
    resume: Resume = False,
    more: More = None,
    as_json: Json = False,
) -> None:
    """Find the first commit that is slower than a good one by the gate's threshold."""
    from numabench.analysis.evidence import Evidence
    from numabench.experiment.bisect import Bisection, Span
    from numabench.experiment.run import RunOptions, run_experiment
    from numabench.store.folder import REPORT_FILE

    more_s, topology = read_more(more, resume), read_topology()
    overrides, preparing_since = with_arguments(scenario, arguments, overrides), time.monotonic()
    bisection = Bisection(scenario, overrides, Span(good, bad), variant, topology)
    began = COMMAND_BEGAN + time.monotonic() - preparing_since  # A build takes none of the budget.
    options = RunOptions(output, resume=resume, more_s=more_s, began=began)
    with showing_progress(None) as progress:
        result = run_experiment(
            bisection.experiment, bisection.scenario, topology, options, progress
        )
    run, culprit = result.run, bisection.culprit(Evidence(result.run))
    if run.halted:
        raise NumabenchError(f"--good {good} cannot run: {run.failures['baseline'].reason}")
    for name in (name for name in run.variants if not run.is_ok(name)):
        warn(f"{name} cannot run, and is passed over: {run.reason_of(name).splitlines()[0]}")
    err.print(f"report: {run.folder / REPORT_FILE}", soft_wrap=True)
    if as_json:
        print_json(asdict(culprit))
    else:
        _show(bisection, culprit, run)
    if result.interrupted:
        raise typer.Exit(cut_short(run, run.folder, interrupted=True))
    raise typer.Exit(UNDECIDED if culprit.candidates and not culprit.commit else 0)


def _show(bisection: "Bisection", culprit: "Culprit", run: "Run") -> None:
    from numabench.report.text.bisection import sentence
    from numabench.report.text.names import plain
    from numabench.sources.git import SHORT_HASH

    def titled(commit: str) -> str:
        return plain(f"{commit[:SHORT_HASH]} ({subject_of(bisection.scenario.directory, commit)})")

    if culprit.candidates and not culprit.commit:
        print_line("\n".join(map(titled, culprit.candidates[:_LISTED])) + "\n")
    print_line(sentence(culprit, run, titled), "bold")
    if culprit.commit:
        _show_slower_ops(bisection, culprit.commit, run)


def _show_slower_ops(bisection: "Bisection", commit: str, run: "Run") -> None:
    """Profile the commit beside its parent, unless their steps run no TensorFlow op."""
    from numabench.cli.graph.compare import show_slower_ops
    from numabench.experiment.graph_source import GraphSource, profile

    names = [bisection.name_of(side) for side in (bisection.parent_of(commit), commit)]
    if any(trial.graph for group in run.groups for trial in group.trials if trial.variant in names):
        try:
            show_slower_ops(profile([GraphSource(str(run.folder), name) for name in names]))
        except NumabenchError as error:
            warn(f"the ops could not be profiled: {error}")
