"""The end of `numabench run --slurm`: the results of each kind of machine, and where they ran."""

from collections import Counter

from numabench.cli.output.console import (
    BAD_INPUT,
    FAILED,
    INTERRUPTED,
    err,
    print_error,
    print_line,
)
from numabench.cli.output.results import show_results
from numabench.errors import counted
from numabench.experiment.cluster.run import ClusterResult
from numabench.store.run import Run


def show_cluster(cluster: ClusterResult) -> int:
    """Print the results, and return the exit status that the jobs call for, or else 0."""
    for index, result in enumerate(cluster.results):
        if hosts := _hosts(result.run):
            print_line(("\n" if index else "") + f"{result.run.header.host.cpu}: {hosts}\n", "bold")
        show_results(result.summary, result.run)
    go_on = f"to go on, add: -o {cluster.folder} --resume"
    if cluster.interrupted:
        err.print(f"interrupted, and the jobs are cancelled; {go_on}", soft_wrap=True)
        return INTERRUPTED
    if cluster.given_up:
        print_error(f"too many jobs were lost; the last: {cluster.given_up}\n{go_on}")
        return FAILED
    if not cluster.results:
        print_error("the budget ended before anything was measured; raise 'measure.budget'")
        return BAD_INPUT
    return 0


def _hosts(run: Run) -> str:
    rounds = {group.round: group.host or "" for group in run.groups if not group.confirming}
    counts = sorted(Counter(rounds.values()).items())
    return ", ".join(f"{counted(count, 'round')} on {host}" for host, count in counts)
