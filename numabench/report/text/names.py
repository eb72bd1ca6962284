"""Users' names, made to fit a drawing or a sentence."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from rich.cells import cell_len, chop_cells

_MOST_LISTED = 8
_CONTROL = re.compile(r"\x1b\[[0-9;]*[A-Za-z]|[\x00-\x08\x0b-\x1f\x7f-\x9f\ufffe\uffff]")


def plain(text: str) -> str:
    """Remove what would steer a terminal, such as the bold type in Keras's errors."""
    return _CONTROL.sub("", text)


def listed(names: Sequence[str]) -> str:
    """Names joined for a sentence, with semicolons if any of them holds a comma."""
    if len(names) > _MOST_LISTED:
        names = [*names[: _MOST_LISTED - 2], f"{len(names) - _MOST_LISTED + 2} more"]
    separator = "; " if any("," in name for name in names) else ", "
    return " and ".join(filter(None, [separator.join(names[:-1]), *names[-1:]]))


def labels(names: Iterable[str], width: int = 40, lines: int = 2) -> list[str]:
    """Fold each name into so many lines and columns. Those that then look alike are numbered."""
    short = [_fold(" ".join(plain(name).split()) or "?", width, lines) for name in names]
    total, seen = Counter(short), Counter[str]()
    for index, text in enumerate(short):
        if total[text] > 1:
            seen[text] += 1
            short[index] = f"{text} ({seen[text]})"
    return short


def _fold(name: str, width: int, lines: int) -> str:
    """Fold between settings if that fits, or else between words, or else anywhere."""
    for folded in (_wrap(name, ", ", width), _wrap(name, ", .=_", width), chop_cells(name, width)):
        if len(folded) <= lines and max(map(cell_len, folded)) <= width:
            return "\n".join(line.strip() for line in folded)
    # Generated names differ at their ends as often as at their starts.
    if lines == 1:
        return f"{chop_cells(name, width // 2)[0]}…{_end(name, (width - 1) // 2)}"
    return "\n".join([*folded[: lines - 1], f"…{_end(name, width - 1)}"])


def _wrap(name: str, breaks: str, width: int) -> list[str]:
    folded = [""]
    for part in re.split(f"(?<=[{breaks}])", name):
        if folded[-1] and cell_len(folded[-1] + part) > width:
            folded.append("")
        folded[-1] += part
    return folded


def _end(name: str, width: int) -> str:
    return chop_cells(name[::-1], width)[0][::-1]
