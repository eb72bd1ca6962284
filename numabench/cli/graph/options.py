"""The arguments that the graph commands share."""

from typing import Annotated, Literal

from typer import Argument, Option

GraphArgument = Annotated[
    str,
    Argument(
        metavar="SOURCE", help="A model, a .pb or .pbtxt, RUN[:VARIANT] or SCENARIO[:VARIANT]."
    ),
]
OtherGraphArgument = Annotated[
    str | None,
    Argument(metavar="[OTHER]", help="What SOURCE is compared with; a variant has its baseline."),
]
GraphStage = Annotated[
    Literal["before", "after"] | None,
    Option(help="Before or after optimisation. [default: after; a .pb or .pbtxt as it stands]"),
]
GraphOverrides = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Change a setting, as in batch=8."),
]
Vary = Annotated[
    list[str] | None,
    Option(metavar="KEY=VALUE", help="Compare SOURCE with itself under this change."),
]
