"""The command line: the only code that prints or exits.

Commands import the heavy libraries when they run, so that `--help` and `plan` stay quick.
"""

import sys
import traceback
from inspect import signature
from typing import Annotated

import typer

import numabench
from numabench.cli import graph
from numabench.cli.commands import (
    bisect,
    check,
    compare,
    export,
    history,
    init,
    inspect,
    plan,
    report,
    run,
    schema,
    topology,
    tune,
)
from numabench.cli.output.console import BAD_INPUT, print_error
from numabench.cli.script_options import CommandWithScript
from numabench.errors import NumabenchError
from numabench.secrets import SECRETS

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS = (
    run.run,
    tune.tune,
    check.check,
    bisect.bisect,
    compare.compare,
    history.history,
    plan.plan,
    topology.topology,
    inspect.inspect,
    report.report,
    export.export,
    init.init,
    schema.schema,
)
for command in _COMMANDS:
    takes_script = "arguments" in signature(command).parameters
    app.command(cls=CommandWithScript if takes_script else None)(command)
app.add_typer(graph.app, name="graph")


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"numabench {numabench.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Find the fastest way to launch a TensorFlow model on this machine."""
    SECRETS.forget()


def main() -> None:
    try:
        app(prog_name="numabench")
    except NumabenchError as error:
        print_error(SECRETS.hide(str(error)))
        sys.exit(BAD_INPUT)
    except OSError as error:
        print_error(SECRETS.hide(f"{error.filename or 'numabench'}: {error.strerror}"))
        sys.exit(BAD_INPUT)
    except Exception:  # Python's own status would be 1, which tells CI of a regression.
        sys.stderr.write(SECRETS.hide(traceback.format_exc()))
        print_error("this is a fault in numabench, and no verdict; please report the lines above")
        sys.exit(BAD_INPUT)
