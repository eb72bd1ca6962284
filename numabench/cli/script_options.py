"""Telling a user who gave a script's own option to numabench where it belongs."""

from typing import Any

from typer.core import TyperCommand


class CommandWithScript(TyperCommand):
    """A command that takes a script, and that script's arguments after `--`."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        script = next((word for word in args if word.endswith(".py")), None)
        try:
            return super().parse_args(ctx, args)
        except Exception as error:  # Its class is Click's or Typer's own, depending on the version.
            unknown: Any = error
            if script and type(error).__name__ == "NoSuchOption":
                unknown.message += (
                    f". If it is the script's own, put -- before the script's arguments, as in: "
                    f"{ctx.command_path} {script} -- {unknown.option_name} ..."
                )
            raise
