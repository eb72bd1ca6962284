"""`numabench export`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from numabench.cli.output.console import print_bytes
from numabench.errors import NumabenchError, unknown


def export(
    run: Annotated[Path, Argument(help="The folder of a run or a check.")],
    name: Annotated[
        str, Option("--format", metavar="FORMAT", help="csv, markdown, junit, bmf or github.")
    ],
) -> None:
    """Print a run or a check in a format that other tools read."""
    from numabench.report.exports import FORMATS, export_run
    from numabench.store.reading import read_run

    if name not in FORMATS:
        raise NumabenchError(f"--format: {unknown('format', name, FORMATS)}")
    print_bytes(export_run(read_run(run), name).encode())
