"""`numabench init`"""

import os
import shlex
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from numabench.cli.options import ScriptArguments, Sysroot
from numabench.cli.output.console import print_line
from numabench.errors import NumabenchError
from numabench.machine.discovery.sysfs import read_topology
from numabench.machine.discovery.tools import Tools
from numabench.machine.kernel.files import ROOT
from numabench.plan.planner import make_plan
from numabench.scenario.secrets import export_advice, protect
from numabench.scenario.starter import is_workload, read_source, starter_text, with_arguments
from numabench.secrets import references_in
from numabench.workloads.catalog import DEFAULT_MODEL, builtin_names
from numabench.workloads.files.other_formats import way_in_for


def init(
    model: Annotated[
        str, Argument(help="A built-in model, a saved one, file.py:function, or a script.")
    ] = DEFAULT_MODEL,
    arguments: ScriptArguments = None,
    output: Annotated[
        Path, Option("--output", "-o", metavar="FILE", help="Where to write it.")
    ] = Path("scenario.yaml"),
    sysroot: Sysroot = None,
) -> None:
    """Write a commented scenario to start from."""
    if model.endswith((".yaml", ".yml")):
        raise NumabenchError(
            f"{model}: not a model or a script; to name the new file, use -o {model}"
        )
    if not is_workload(model):
        fault = "not a model or a script" if Path(model).exists() else "no such file or folder"
        advice = f"{fault}; give a saved model, file.py:function or a script"
        raise NumabenchError(f"{model}: {way_in_for(Path(model)) or advice}")
    if output.exists():
        raise NumabenchError(f"{output}: the file exists; name another with -o")
    topology = read_topology(sysroot or ROOT)
    scenario = read_source(model, topology, with_arguments(model, arguments, None))
    make_plan(scenario, topology, Tools())
    if model.lower() not in builtin_names() and not Path(model).is_absolute():
        model = os.path.relpath(model, output.parent)
    words = protect(arguments or [], ("command",))
    output.write_text(starter_text(model, scenario, topology, words), encoding="utf-8")
    if names := references_in(words):
        print_line(export_advice(names))
    next_command = [
        "numabench",
        "plan",
        str(output),
        *(["--sysroot", str(sysroot)] if sysroot else []),
    ]
    print_line(f"Wrote {output}. Next: {shlex.join(next_command)}")
