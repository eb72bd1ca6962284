"""The end of `numabench run --slurm`: the results of each kind of machine, and where they ran."""

from collections import Counter

from numabench.cli.console import BAD_INPUT, FAILED, INTERRUPTED, complain, err, say
from numabench.cli.results import show_results
from numabench.experiment.cluster.run import ClusterOutcome
from numabench.store.run import Run


def show_cluster(cluster: ClusterOutcome) -> int:
    """Returns an exit status, if the jobs call for one whatever the variants did."""
    for index, outcome in enumerate(cluster.outcomes):
        if hosts := _hosts(outcome.run):
            say("\n" * bool(index) + f"{outcome.run.header.host.cpu}: {hosts}\n", "bold")
        show_results(outcome.summary, outcome.run)
    go_on = f"to go on, add: -o {cluster.folder} --resume"
    if cluster.interrupted:
        err.print(f"interrupted, and the jobs are cancelled; {go_on}", soft_wrap=True)
        return INTERRUPTED
    if cluster.given_up:
        complain(f"too many jobs were lost; the last: {cluster.given_up}\n{go_on}")
        return FAILED
    if not cluster.outcomes:
        complain("the budget ended before anything was measured; raise 'measure.budget'")
        return BAD_INPUT
    return 0


def _hosts(run: Run) -> str:
    rounds = {group.round: group.host or "" for group in run.groups if not group.confirming}
    counts = sorted(Counter(rounds.values()).items())
    return ", ".join(f"{count} round{'s' * (count != 1)} on {host}" for host, count in counts)
