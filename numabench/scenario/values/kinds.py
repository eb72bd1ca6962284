"""Kinds of value. Each reads what people type, and gives one spelling or says what it expected."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from numabench.errors import unknown

_SWITCHES = {"true": True, "on": True, "yes": True, "false": False, "off": False, "no": False}
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_UNITS_S = {"ms": 1e-3, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "d": 86400}
_SPAN = rf"({_NUMBER})\s*({'|'.join(sorted(_UNITS_S, key=len, reverse=True))})\s*"
_LONGEST_S = 14 * 86400


@dataclass(frozen=True, eq=False)
class ValueKind:
    """A kind of value: how to read it, and its JSON Schema. A setting is annotated with one."""

    read: Callable[[Any], Any]
    schema: dict[str, Any]


def duration(seconds: float) -> str:
    """Round up, and write the time in a form that a scenario accepts."""
    if seconds < 300 and seconds % 60:
        return f"{math.ceil(seconds)}s"
    return f"{math.ceil(seconds / 60)}m" if seconds <= 6000 else f"{math.ceil(seconds / 3600)}h"


def as_text(value: Any) -> str:
    if isinstance(value, list | tuple | dict):
        found = "a mapping" if isinstance(value, dict) else "a list"
        raise ValueError(
            f"expected one value, not {found}; alternatives go under 'sweep' or 'vary'"
        )
    if value is None:
        raise ValueError("a value is missing; fill it in, or quote it if it is meant as text")
    if "\0" in str(value):
        raise ValueError("the text holds a NUL character; remove it")
    return str(value)


def as_word(value: Any) -> str:
    return as_text(value).strip().lower()


def as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def as_switch(value: Any) -> bool:
    if as_word(value) not in _SWITCHES:
        raise ValueError(f"'{value}' is neither true nor false; write one of those")
    return _SWITCHES[as_word(value)]


def as_number(value: Any) -> float:
    if not re.fullmatch(rf"[-+]?{_NUMBER}", as_word(value)) or abs(float(value)) > 1e300:
        raise ValueError(f"'{value}' is not a number; write one such as 50 or 0.5")
    return float(value)


def guess_type(text: str) -> bool | int | float | str:
    """What a bare scalar means where no setting says: a switch, a number, or else text."""
    word = text.lower()
    if re.fullmatch(r"[-+]?(0|[1-9](_?\d){0,99})", word):
        return int(word)
    if re.fullmatch(rf"[-+]?{_NUMBER}", word) and not word.lstrip("-+").isdigit():
        return as_number(word)
    return _SWITCHES.get(word, str(text))


def choice(*words: str) -> ValueKind:
    def read(value: Any) -> str:
        if "off" in words and _SWITCHES.get(as_word(value)) is False:
            return "off"
        if as_word(value) not in words:
            raise ValueError(unknown("value", as_text(value), words))
        return as_word(value)

    # Most YAML readers, an editor's among them, take a bare `off` for false.
    return ValueKind(read, {"enum": [*words, False] if "off" in words else [*words]})


def count(*words: str, least: int = 1, most: int) -> ValueKind:
    """A whole number, or one of some words."""

    def read(value: Any) -> int | str:
        word = as_word(value)
        if word in words:
            return word
        if re.fullmatch(r"[-+]?\d(_?\d){0,17}(\.0*)?", word):
            number = int(word.partition(".")[0])
            if least <= number <= most:
                return number
        if re.fullmatch(r"\w+(, ?\w+)+", word):
            raise ValueError(f"'{value}' is not one value; for alternatives, write [{value}]")
        expected = ", or ".join([f"a whole number from {least} to {most}", *words])
        fault = "out of range" if re.fullmatch(r"[-+]?[\d_]+", word) else "not a whole number"
        raise ValueError(f"'{value}' is {fault}; write {expected}")

    whole = {"type": "integer", "minimum": least, "maximum": most}
    return ValueKind(read, {"anyOf": [whole, {"enum": list(words)}]} if words else whole)


def _read_duration(value: Any) -> float:
    word = as_word(value)
    if re.fullmatch(_NUMBER, word):
        seconds = float(word)
    elif re.fullmatch(f"(?:{_SPAN})+", word):
        seconds = sum(float(number) * _UNITS_S[unit] for number, unit in re.findall(_SPAN, word))
    else:
        raise ValueError(f"'{value}' is not a duration; write one such as 90s, 5m or 1h30m")
    if not 0 < seconds <= _LONGEST_S:
        raise ValueError(f"'{value}' is out of range; write a duration above 0 and up to 14d")
    return seconds


def _read_share(value: Any) -> float:
    word = as_word(value)
    if not re.fullmatch(rf"{_NUMBER}\s*%?", word):
        raise ValueError(f"'{value}' is not a percentage; write one such as 3% or 0.5%")
    share = float(word[:-1]) / 100 if word.endswith("%") else float(word)
    if not 0 < share < 1:
        raise ValueError(f"'{value}' is out of range; write a percentage above 0% and below 100%")
    return share


def _read_positive(value: Any) -> float:
    if as_number(value) <= 0:
        raise ValueError(f"'{value}' is out of range; write a number above 0")
    return as_number(value)


def list_of(kind: ValueKind) -> ValueKind:
    return ValueKind(
        lambda value: tuple(map(kind.read, as_list(value))),
        {"anyOf": [kind.schema, {"type": "array", "items": kind.schema}]},
    )


def options_by_name(options: dict[str, ValueKind]) -> ValueKind:
    def read(value: Any) -> dict[str, Any]:
        if not isinstance(value, dict):
            raise ValueError(f"expected options by name, from {', '.join(options)}")
        for name in value.keys() - options.keys():
            raise ValueError(unknown("option", name, options))
        items = sorted(value.items())
        return {name: None if item is None else options[name].read(item) for name, item in items}

    properties = {name: kind.schema for name, kind in options.items()}
    return ValueKind(
        read, {"type": ["object"], "properties": properties, "additionalProperties": False}
    )


def switch_or_options(options: dict[str, ValueKind]) -> ValueKind:
    """`true`, `false`, or a mapping of options, which also means that it is on."""
    by_name = options_by_name(options)

    def read(value: Any) -> bool | dict[str, Any]:
        return by_name.read(value) or True if isinstance(value, dict) else as_switch(value)

    return ValueKind(read, by_name.schema | {"type": ["boolean", "object"]})


TEXT = ValueKind(as_text, {"type": "string"})
SWITCH = ValueKind(as_switch, {"type": "boolean"})
POSITIVE = ValueKind(_read_positive, {"type": "number", "exclusiveMinimum": 0})
DURATION = ValueKind(
    _read_duration,
    {"type": ["string", "number"], "pattern": rf"^(\d+|({_SPAN})+)$", "examples": ["90s", "5m"]},
)
SHARE = ValueKind(
    _read_share, {"type": ["string", "number"], "pattern": rf"^{_NUMBER} ?%$", "examples": ["3%"]}
)
