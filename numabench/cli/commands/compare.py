"""`numabench compare`"""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument

from numabench.cli.options import AllowUnclear, Json
from numabench.cli.output.console import warn


def compare(
    old_run: Annotated[Path, Argument(help="The folder of the earlier run.")],
    new_run: Annotated[Path, Argument(help="The folder of the later run, whose gate applies.")],
    allow_unclear: AllowUnclear = False,
    as_json: Json = False,
) -> None:
    """Compare two stored runs, and fail on a regression."""
    from numabench.analysis.regression import compare as comparing
    from numabench.analysis.regression.snapshot import snapshot_of
    from numabench.cli.output.gate import show_judgement, status_of
    from numabench.store.reading import read_run

    runs = read_run(old_run), read_run(new_run)
    old, new = (snapshot_of(run, str(run.folder)) for run in runs)
    judgement = comparing.compare([old], [new], runs[1].header.gate)
    for run in runs:
        if not run.ended:
            warn(f"{run.folder} did not finish; it has {run.rounds} rounds")
    for line in comparing.other_changes(old, new):
        warn(line)
    if judgement.outcome == "unclear":
        warn(
            "the intervals are wide because the machine may have changed between the runs; for "
            "narrow ones, measure both sides together with 'numabench check'"
        )
    show_judgement(judgement, as_json=as_json)
    raise typer.Exit(status_of(judgement, allow_unclear=allow_unclear))
