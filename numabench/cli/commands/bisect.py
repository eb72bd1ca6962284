"""`numabench bisect`"""

import json
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from numabench.cli.measuring import COMMAND_BEGAN, showing_progress
from numabench.cli.options import Json, OutputFolder, Overrides, ScenarioArgument, ScriptArguments
from numabench.cli.output.console import INTERRUPTED, UNDECIDED, err, print_json, print_line, warn
from numabench.errors import NumabenchError, counted
from numabench.machine.git import subject_of
from numabench.machine.sysfs import read_topology
from numabench.scenario.starter import read_bare, with_arguments

if TYPE_CHECKING:
    from numabench.experiment.bisect import Bisection
    from numabench.store.run import Run

RESULT_FILE = "bisect.json"
_LISTED = 12


def bisect(
    scenario: ScenarioArgument,
    good: Annotated[str, Option(metavar="REVISION", help="A revision that is fast enough.")],
    arguments: ScriptArguments = None,
    bad: Annotated[str, Option(metavar="REVISION", help="A later one that may not be.")] = "HEAD",
    variant: Annotated[str, Option(metavar="NAME", help="The variant to measure.")] = "baseline",
    output: OutputFolder = None,
    overrides: Overrides = None,
    as_json: Json = False,
) -> None:
    """Find the first commit that is slower than a good one by the gate's threshold."""
    from numabench.experiment.bisect import Bisection
    from numabench.experiment.run import RunOptions, run_experiment
    from numabench.store.folder import write_whole

    topology = read_topology()
    bisection = Bisection(
        read_bare(scenario, with_arguments(scenario, arguments, overrides)),
        variant,
        good,
        bad,
        topology,
    )
    options = RunOptions(output, began=COMMAND_BEGAN)
    with showing_progress(None) as progress:
        result = run_experiment(
            bisection.experiment, bisection.scenario, topology, options, progress
        )
    run, finding = result.run, bisection.finding
    if run.halted:
        raise NumabenchError(f"--good {good} cannot run: {run.failures['baseline'].reason}")
    for name, failure in run.failures.items():
        warn(f"{name} cannot run, and is passed over: {failure.reason.splitlines()[0]}")
    write_whole(run.folder / RESULT_FILE, json.dumps(asdict(finding), indent=1).encode())
    err.print(f"records: {run.folder}", soft_wrap=True)
    if as_json:
        print_json(asdict(finding))
    else:
        _show(bisection, run)
    if result.interrupted:
        raise typer.Exit(INTERRUPTED)
    raise typer.Exit(UNDECIDED if finding.candidates and not finding.commit else 0)


def _show(bisection: "Bisection", run: "Run") -> None:
    from numabench.report.text import words
    from numabench.report.text.names import plain

    def titled(commit: str) -> str:
        return plain(f"{commit[:12]} ({subject_of(bisection.scenario.directory, commit)})")

    finding, limit = bisection.finding, f"{100 * run.header.gate.throughput:g}%"
    if finding.commit and finding.ratio:
        print_line(
            f"{titled(finding.commit)} is the first commit that is more than {limit} slower. Its "
            f"throughput is {words.ratio(finding.ratio)} times its parent's.",
            "bold",
        )
        _show_slower_ops(bisection, finding.commit, run)
    elif finding.candidates:
        print_line("\n".join(map(titled, finding.candidates[:_LISTED])) + "\n")
        failing = any(bisection.name_of(commit) in run.failures for commit in finding.candidates)
        advice = (
            "Those that cannot run cannot be told apart."
            if failing
            else "To narrow that down, raise 'measure.budget'."
        )
        count = counted(len(finding.candidates), "commit")
        print_line(f"Undecided: {count} may be the first slow one. {advice}", "bold")
    else:
        newest = titled(bisection.commits[-1])
        print_line(f"No regression: {newest} is not more than {limit} slower than --good.", "bold")


def _show_slower_ops(bisection: "Bisection", commit: str, run: "Run") -> None:
    """A step that runs no TensorFlow op has none to show."""
    from numabench.cli.graph.compare import show_slower_ops
    from numabench.experiment.graph_source import GraphSource, profile

    names = [bisection.name_of(side) for side in (bisection.parent_of(commit), commit)]
    if any(trial.graph for group in run.groups for trial in group.trials if trial.variant in names):
        try:
            show_slower_ops(profile([GraphSource(str(run.folder), name) for name in names]))
        except NumabenchError as error:
            warn(f"the ops could not be profiled: {error}")
