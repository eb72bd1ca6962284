"""A bisection's result in words, the same in the terminal and on the page."""

from collections.abc import Callable

from numabench.analysis.evidence import Evidence
from numabench.analysis.regression.gate import UNLISTED
from numabench.analysis.scheduling.more_time import seconds_to_narrow
from numabench.errors import counted
from numabench.report.culprit import Culprit
from numabench.report.text import decision, words
from numabench.sources.git import SHORT_HASH
from numabench.store.run import Run


def sentence(culprit: Culprit, run: Run, titled: Callable[[str], str]) -> str:
    """The result of a bisection. `titled` gives the name by which a commit is shown."""
    result = _result(culprit, run, titled)
    if all(trial.files_listed for group in run.groups for trial in group.trials):
        return result
    return f"{result} It is not verified that each commit used its own files, since {UNLISTED}."


def _result(culprit: Culprit, run: Run, titled: Callable[[str], str]) -> str:
    limit = f"{100 * run.header.gate.throughput:g}%"
    if culprit.commit and culprit.fault:
        return (
            f"{titled(culprit.commit)} is the first commit that cannot be timed: {culprit.fault}."
        )
    if culprit.commit and culprit.ratio:
        return (
            f"{titled(culprit.commit)} is the first commit that is more than {limit} slower. Its "
            f"throughput is {words.ratio(culprit.ratio)} times its parent's."
        )
    if not culprit.candidates:
        return f"No regression: the newest commit is not more than {limit} slower than --good."
    options = decision.more_options(seconds_to_narrow(Evidence(run), len(culprit.candidates)), run)
    names = [commit[:SHORT_HASH] for commit in culprit.candidates]
    advice = f"To narrow that down, repeat the command with {options}."
    if any(name in run.variants and not run.is_ok(name) for name in names):
        advice = "Those that cannot run cannot be told apart."
    count = counted(len(culprit.candidates), "commit")
    return f"Undecided: {count} may be the first slow one. {advice}"
