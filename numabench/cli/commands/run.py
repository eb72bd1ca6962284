"""`numabench run`"""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from numabench.cli.measuring import COMMAND_BEGAN, cut_short, read_more, showing_progress
from numabench.cli.options import (
    P99,
    More,
    Only,
    OutputFolder,
    Overrides,
    Resume,
    ScenarioArgument,
    ScriptArguments,
)
from numabench.cli.output.console import BAD_INPUT, FAILED, print_error
from numabench.machine.discovery.sysfs import read_topology
from numabench.machine.discovery.tools import Tools
from numabench.plan.planner import make_plan
from numabench.scenario.starter import is_workload, read_source, with_arguments, with_p99

if TYPE_CHECKING:
    from numabench.experiment.run import RunResult


def run(
    scenario: ScenarioArgument,
    arguments: ScriptArguments = None,
    output: OutputFolder = None,
    overrides: Overrides = None,
    only: Only = None,
    strict: Annotated[
        bool, Option("--strict", help="Fail on a skipped, untrusted or unconfirmed variant.")
    ] = False,
    resume: Resume = False,
    more: More = None,
    slurm: Annotated[
        bool, Option("--slurm", help="Measure the rounds in jobs on a Slurm cluster.")
    ] = False,
    p99: P99 = None,
) -> None:
    """Measure a scenario's variants, and name the winner."""
    more_s, topology = read_more(more, resume), read_topology()
    overrides = with_p99(p99, with_arguments(scenario, arguments, overrides))
    parsed = read_source(scenario, topology, overrides)
    # Bad input should not wait for the imports. Some names exist only on the compute node.
    named_there = slurm and (is_workload(scenario) or parsed.has_wildcards)
    make_plan(parsed, topology, Tools(), () if named_there else only or ())
    if slurm:
        from numabench.experiment.cluster.slurm import require_slurm

        require_slurm()

    from numabench.cli.output.results import show_results
    from numabench.experiment.run import RunOptions, run_scenario

    options = RunOptions(output, only or (), resume, more_s, began=COMMAND_BEGAN)
    if slurm:
        from numabench.cli.output.cluster import show_cluster
        from numabench.experiment.cluster.compute_node import SubmittedScenario
        from numabench.experiment.cluster.run import run_on_cluster

        submitted = SubmittedScenario(scenario, overrides, options.only, parsed)
        with showing_progress(parsed.measure.rounds) as progress:
            cluster = run_on_cluster(submitted, topology, options, progress)
        raise typer.Exit(show_cluster(cluster) or max(_status(o, strict) for o in cluster.results))
    with showing_progress(parsed.measure.rounds) as progress:
        result = run_scenario(parsed, topology, options, progress)
    show_results(result.summary, result.run, already_shown=progress.warned)
    raise typer.Exit(_status(result, strict))


def _status(result: "RunResult", strict: bool) -> int:
    variants = result.summary.variants
    if status := cut_short(result.run, result.run.folder, result.interrupted):
        return status
    if failed := [variant.name for variant in variants if variant.status == "failed"]:
        print_error(f"failed: {'; '.join(failed)}")
        return FAILED
    if not result.summary.measured:
        print_error("the budget ended before anything was measured; raise 'measure.budget'")
        return BAD_INPUT
    faulty = [
        variant.name
        for variant in variants
        if (variant.status == "skipped" and not variant.same_as) or variant.faults
    ]
    if strict and faulty:
        print_error(f"--strict: skipped or not to be trusted: {'; '.join(faulty)}")
        return FAILED
    if strict and (unconfirmed := [one.name for one in variants if one.confirmed is False]):
        print_error(f"--strict: unconfirmed: {'; '.join(unconfirmed)}")
        return FAILED
    return 0
