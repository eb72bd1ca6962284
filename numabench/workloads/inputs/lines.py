"""The lines of a `.jsonl` file, each of which holds one JSON value."""

from __future__ import annotations

import codecs
import json
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from numabench.errors import NumabenchError

ONE_A_LINE = 'write one object a line, as in {"input_ids": [101, 2023, 102]}'
_MOST_LINES = 100_000
_MOST_CHARACTERS = 64 * 2**20
"""The most that is read of a file. Every trial parses it, and this much takes a few seconds."""


class Line(NamedTuple):
    number: int
    text: str
    value: Any


class Lines:
    """The lines of a file that are not blank, up to as many as a trial can use."""

    def __init__(self, path: Path, first: int = 0, *, whole: bool = False) -> None:
        """Begin with the line of index `first`. If `whole`, go on to the end of the file."""
        self._path, self._first, self._whole = path, first, whole
        self.is_cut_short = False

    def __iter__(self) -> Iterator[Line]:
        path, count, characters = self._path, 0, 0
        try:
            with path.open(encoding=_encoding_of(path)) as file:
                numbered = enumerate(iter(lambda: file.readline(_MOST_CHARACTERS), ""), 1)
                filled = ((number, text) for number, text in numbered if text.strip())
                for number, text in islice(filled, self._first, None):
                    if not self._whole and (count == _MOST_LINES or characters > _MOST_CHARACTERS):
                        self.is_cut_short = True
                        return
                    count, characters = count + 1, characters + len(text)
                    yield _parsed(path, number, text)
        except UnicodeError as error:
            raise NumabenchError(f"{path}: not UTF-8 text ({error}); save it as UTF-8") from None
        except OSError as error:
            raise NumabenchError(f"{path}: {error.strerror}; correct 'inputs'") from None
        if not count:
            raise NumabenchError(f"{path}: it is empty; {ONE_A_LINE}")


def _encoding_of(path: Path) -> str:
    """The file's encoding: UTF-16, as Windows PowerShell writes, or UTF-8 with any BOM."""
    with path.open("rb") as file:
        is_wide = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return "utf-16" if is_wide else "utf-8-sig"


def _parsed(path: Path, number: int, line: str) -> Line:
    if len(line) == _MOST_CHARACTERS:
        raise NumabenchError(
            f"{path}:{number}: this line is longer than {_MOST_CHARACTERS // 2**20} MiB; "
            f"{ONE_A_LINE}, or save large inputs in an .npz file"
        )
    text = line.lstrip("\ufeff").removesuffix("\n")  # Files that were joined each keep their mark.
    try:
        return Line(number, text, json.loads(text))
    except json.JSONDecodeError as error:
        fault = f"not valid JSON ({error.msg} at column {error.pos + 1})"
    except (ValueError, RecursionError) as error:
        fault = f"not readable as JSON ({error})"
    raise NumabenchError(f"{path}:{number}: {fault}; {ONE_A_LINE}")
