"""Where output goes, and the exit statuses. Users' text is never read as markup."""

import json
import os
import sys
from collections.abc import Container, Iterable, Sequence
from typing import IO, Any

from rich.console import Console, JustifyMethod
from rich.table import Table
from rich.text import Text

FAILED = 1
BAD_INPUT = 2
UNDECIDED = 3
INTERRUPTED = 130


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """End the command as Ctrl-C does when the reader has gone. Rich would exit with 1."""
        discard(self.file)
        raise KeyboardInterrupt


def discard(stream: IO[str]) -> None:
    """Send whatever is still written to the stream nowhere."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


out = _Console(markup=False, highlight=False, emoji=False)
err = _Console(markup=False, highlight=False, emoji=False, stderr=True)


def print_line(text: str = "", style: str | None = None) -> None:
    """Print a line and leave wrapping to the terminal, so that it can be copied whole."""
    out.print(text, style=style, soft_wrap=True)


def print_prose(text: str, style: str = "", indent: str = "", console: Console = out) -> None:
    """Print text that is wrapped to fit a terminal, but stays whole in a file or a pipe."""
    for paragraph in text.split("\n"):
        lines = [Text(paragraph)]
        if console.is_terminal:
            lines = list(lines[0].wrap(console, console.width - len(indent), overflow="fold"))
        for line in lines:
            console.print(f"{indent}{line.plain}".rstrip(), style=style, soft_wrap=True)


def print_table(
    titles: Sequence[str],
    rows: Iterable[Sequence[object]],
    *,
    numeric: Container[int] = (),
    compact: bool = False,
) -> None:
    """Print a table whose cells are folded to fit a terminal, but not in a file or a pipe.

    `numeric` holds indices of columns. In a `compact` table, only the first column is folded.
    """
    table = Table(box=None, pad_edge=False, collapse_padding=compact)
    for index, title in enumerate(titles):
        justify: JustifyMethod = "right" if index in numeric else "left"
        table.add_column(title, justify=justify, no_wrap=compact and index > 0, overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(str(cell)) for cell in row))
    width = out.width if out.is_terminal else sys.maxsize
    for line in out.render_lines(table, out.options.update_width(width), pad=False):
        text = Text.assemble(*((part.text, part.style or "") for part in line))
        text.rstrip()
        out.print(text, soft_wrap=True)
    out.print()


def print_json(value: Any) -> None:
    print_bytes(json.dumps(value, indent=1).encode() + b"\n")


def print_bytes(content: bytes) -> None:
    try:
        sys.stdout.buffer.write(content)
        sys.stdout.buffer.flush()
    except BrokenPipeError:
        out.on_broken_pipe()


def print_error(text: str) -> None:
    err.print(text, style="red", soft_wrap=True)


def warn(text: str) -> None:
    print_prose(f"warning: {text}", "yellow", console=err)
