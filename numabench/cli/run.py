"""`numabench run`"""

from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from numabench.cli.console import BAD_INPUT, FAILED, complain
from numabench.cli.measuring import cut_short, read_more, showing_progress, spent_s
from numabench.cli.options import More, Only, Output, Overrides, Source
from numabench.machine.sysfs import read_topology
from numabench.machine.tools import Tools
from numabench.plan.planner import make_plan
from numabench.scenario.starter import is_workload, read_source

if TYPE_CHECKING:
    from numabench.experiment.run import Outcome


def run(
    scenario: Source,
    output: Output = None,
    overrides: Overrides = None,
    only: Only = None,
    strict: Annotated[
        bool, Option("--strict", help="Fail if a variant is skipped, misplaced or wrong.")
    ] = False,
    resume: Annotated[
        bool, Option("--resume", help="Continue the run in DIR, or this scenario's latest.")
    ] = False,
    more: More = None,
    slurm: Annotated[
        bool, Option("--slurm", help="Measure the rounds in jobs on a Slurm cluster.")
    ] = False,
) -> None:
    """Measure a scenario's variants, and name the winner."""
    more_s, topology = read_more(more, resume), read_topology()
    parsed = read_source(scenario, topology, overrides or ())
    # Bad input should not wait for the imports. Some names exist only on the compute node.
    named_there = slurm and (is_workload(scenario) or parsed.has_wildcards)
    make_plan(parsed, topology, Tools(), () if named_there else only or ())
    if slurm:
        from numabench.experiment.cluster.queue import require_slurm

        require_slurm()

    from numabench.cli.results import show_results
    from numabench.experiment.run import Options, run_scenario

    options = Options(output, only or (), resume, more_s)
    if slurm:
        from numabench.cli.cluster import show_cluster
        from numabench.experiment.cluster.job import Subject
        from numabench.experiment.cluster.run import run_on_cluster

        subject = Subject(scenario, overrides or (), options.only, parsed)
        with showing_progress(parsed.measure.rounds) as progress:
            cluster = run_on_cluster(subject, topology, options, progress)
        raise typer.Exit(show_cluster(cluster) or max(_status(o, strict) for o in cluster.outcomes))
    with showing_progress(parsed.measure.rounds) as progress:
        outcome = run_scenario(parsed, topology, options, progress, spent_s())
    show_results(outcome.summary, outcome.run, already_shown=progress.warned)
    raise typer.Exit(_status(outcome, strict))


def _status(outcome: "Outcome", strict: bool) -> int:
    variants = outcome.summary.variants
    if status := cut_short(outcome.run, outcome.run.folder, outcome.interrupted):
        return status
    if failed := [variant.name for variant in variants if variant.status == "failed"]:
        complain(f"failed: {'; '.join(failed)}")
        return FAILED
    if not outcome.summary.measured:
        complain("the budget ended before anything was measured; raise 'measure.budget'")
        return BAD_INPUT
    faulty = [
        variant.name
        for variant in variants
        if (variant.status == "skipped" and not variant.same_as) or not variant.trusted
    ]
    if strict and faulty:
        complain(f"--strict: skipped, misplaced or wrong: {'; '.join(faulty)}")
        return FAILED
    return 0
