"""The arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

ScenarioArgument = Annotated[
    str,
    Argument(
        metavar="SCENARIO",
        help="A scenario file; or a model or script, for which a sweep is made up.",
    ),
]
ScriptArguments = Annotated[
    list[str] | None,
    Argument(metavar="[-- ARGUMENTS]", help="For a script: its own arguments.", show_default=False),
]
OutputFolder = Annotated[
    Path | None,
    Option("--output", "-o", metavar="DIR", help="The run's folder. [default: results/NAME/TIME]"),
]
Overrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change the scenario, as in base.batch=8."),
]
Only = Annotated[
    list[str] | None, Option(metavar="NAME", help="Keep only this variant and its baseline.")
]
Sysroot = Annotated[
    Path | None,
    Option(metavar="DIR", help="Describe the machine that 'topology --save' saved here."),
]
Resume = Annotated[
    bool, Option("--resume", help="Continue what is in DIR, or this scenario's latest results.")
]
More = Annotated[
    str | None,
    Option(metavar="TIME", help="With --resume: measure for this much longer, as in 5m."),
]
P99 = Annotated[
    str | None,
    Option(
        "--p99", metavar="TIME", help="Find the most requests a second at this p99, as in 20ms."
    ),
]
Json = Annotated[bool, Option("--json", help="Print JSON.")]
AllowUnclear = Annotated[bool, Option("--allow-unclear", help="Pass if the gate cannot decide.")]
