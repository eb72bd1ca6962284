"""The one error that users are meant to read, and the phrases that messages share."""

from __future__ import annotations

import difflib
import re
from collections.abc import Iterable, Sequence

_VALUE = r"(?:[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?|-?inf|nan|True|False|\.\.\.)"
_GAP = r"[\s,\[\]]+"
# Ten or more values in brackets, which is more than any shape has. The first three are kept.
_TENSOR = re.compile(rf"(\[\s*{_VALUE}(?:{_GAP}{_VALUE}){{2}})(?:{_GAP}{_VALUE}){{7,}}(?![\w.])")


class NumabenchError(Exception):
    """Bad input, or a machine that cannot go on. The message says what, where and how to fix it."""


def unknown(kind: str, word: str, known: Iterable[str]) -> str:
    """The message for a misspelt name, with the nearest spelling or else the choices."""
    by_lower = {name.lower(): name for name in known}
    nearest = difflib.get_close_matches(word.lower(), by_lower, n=1)
    if nearest:
        return f"unknown {kind} '{word}'; did you mean '{by_lower[nearest[0]]}'?"
    if not by_lower:
        return f"unknown {kind} '{word}'; there are none, so remove it"
    return f"unknown {kind} '{word}'; choose from {abridged([*by_lower.values()], 24)}"


def counted(count: int, noun: str) -> str:
    """A number with its noun, as in "1 round" and "3 rounds"."""
    return f"{count} {noun}" if count == 1 else f"{count} {noun}s"


def abridged(items: Sequence[str], most: int, separator: str = ", ") -> str:
    """The first `most` items, followed by an ellipsis if there are more."""
    return separator.join([*items[:most], "..."] if len(items) > most else items)


def without_values(text: str) -> str:
    """Another program's message, with each tensor that it prints cut down to a few values."""
    return _TENSOR.sub(r"\1 ...", text)


def quoted(text: object, most: int) -> str:
    """Another program's message on one line of about `most` characters.

    Frameworks give the cause first or last, so a long one loses its middle, between two words.
    """
    line = " ".join(without_values(str(text)).split())
    if len(line) <= most:
        return line
    start, end = line[: most // 2 + 1], line[-(most // 2) - 1 :]
    return f"{start.rpartition(' ')[0] or start} ... {end.partition(' ')[2]}".rstrip()
