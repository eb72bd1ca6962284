"""`numabench export`"""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from numabench.cli.output.console import print_bytes, print_line
from numabench.errors import NumabenchError, unknown

_FORMATS_HELP = (
    "The results as csv, markdown, junit, bmf or github; the winner as a server that runs "
    "by itself; or its launch for systemd, compose, kubernetes or tf-serving."
)


def export(
    run: Annotated[Path, Argument(help="The folder of a run or a check.")],
    name: Annotated[str, Option("--format", metavar="FORMAT", help=_FORMATS_HELP)],
    variant: Annotated[
        str | None, Option(metavar="NAME", help="Deploy this variant instead of the winner.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="DIR", help="Write a deployment's files here instead."),
    ] = None,
) -> None:
    """Print a run for other tools to read, or its winner's launch for deploying it."""
    from numabench.experiment.deploy import deploy
    from numabench.report.deployments import FORMS
    from numabench.report.exports import FORMATS, export_run
    from numabench.store.reading import read_run

    if name not in FORMATS | FORMS:
        raise NumabenchError(f"--format: {unknown('format', name, FORMATS | FORMS)}")
    if name in FORMATS and (variant or output):
        raise NumabenchError(
            f"--variant and --output are for deployments, and {name} prints the whole run; "
            "leave them out"
        )
    stored = read_run(run)
    if name in FORMATS:
        print_bytes(export_run(stored, name).encode())
        return
    files = deploy(stored, name, variant, output)
    if output:
        print_line("\n".join(str(output / file) for file in files))
    else:
        titled = [f"# File: {file}\n{text}" for file, text in files.items()]
        print_bytes("\n".join(titled if len(files) > 1 else files.values()).encode())
