"""The placeholders in a command: `{batch}` for a value, and `{args.cache?--cache}` for a switch."""

import re
from collections.abc import Callable, Iterable

from numabench.scenario.values.kinds import SWITCH

_PLACEHOLDER = re.compile(
    r"(?<!\$)\{(?P<name>batch|instances?|port|trial_dir|args\.[^{}?]+)"
    r"(?:\?(?P<on>[^{}:]*)(?::(?P<off>[^{}]*))?)?}"
)


def placeholders_in(word: str) -> list[str]:
    return [found["name"] for found in _PLACEHOLDER.finditer(word)]


def switches_in(word: str) -> list[str]:
    return [found["name"] for found in _PLACEHOLDER.finditer(word) if found["on"] is not None]


def fill_in(words: Iterable[str], text_of: Callable[[str], str]) -> list[str]:
    """The words with their placeholders filled in. A switch that comes to nothing is dropped."""

    def fill(found: re.Match[str]) -> str:
        text = text_of(found["name"])
        if found["on"] is None:
            return text
        return found["on"] if SWITCH.read(text) else found["off"] or ""

    filled = [(word, _PLACEHOLDER.sub(fill, word)) for word in words]
    return [text for word, text in filled if text or not switches_in(word)]
