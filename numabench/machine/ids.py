"""Sets of CPU or node ids, in the kernel's two notations."""

from collections.abc import Iterable
from itertools import groupby

Ids = frozenset[int]


def parse_list(text: str) -> Ids:
    """Read a list such as `0-3,8`."""
    ids: set[int] = set()
    for part in filter(None, text.split(",")):
        first, _, last = part.partition("-")
        ids.update(range(int(first), int(last or first) + 1))
    return frozenset(ids)


def parse_mask(text: str) -> Ids:
    """Read a mask such as `00000001,0000000f`."""
    bits = f"{int(text.replace(',', ''), 16):b}"
    return frozenset(index for index, bit in enumerate(reversed(bits)) if bit == "1")


def format_list(ids: Iterable[int]) -> str:
    runs = groupby(enumerate(sorted(ids)), key=lambda pair: pair[1] - pair[0])
    spans = ([number for _, number in run] for _, run in runs)
    return ",".join(f"{span[0]}-{span[-1]}" if len(span) > 1 else str(span[0]) for span in spans)
