"""The values of `rate`, `batching` and `server`."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from numabench.scenario.values.kinds import (
    DURATION,
    ValueKind,
    as_number,
    as_text,
    as_word,
    count,
    switch_or_options,
)

_LEAST_RATE, _MOST_RATE = 0.01, 1e7
_DEFAULT_SIZE = 8


@dataclass(frozen=True)
class Batching:
    """How waiting requests are merged into steps. By default, each has a step to itself."""

    size: int = 1
    wait_s: float = 0

    @classmethod
    def of(cls, setting: bool | dict[str, Any]) -> "Batching":
        if not isinstance(setting, dict):
            return cls(_DEFAULT_SIZE if setting else 1)
        wait_ms = float(setting.get("wait", "0ms").removesuffix("ms"))
        return cls(setting.get("size", _DEFAULT_SIZE), wait_ms / 1e3)

    @property
    def prepared_sizes(self) -> list[int]:
        """The numbers of requests for which a step is built. Others are padded to the next."""
        return [*(2**power for power in range((self.size - 1).bit_length())), self.size]


def _read_rate(value: Any) -> int | float | str:
    if as_word(value) == "max":
        return "max"
    try:
        rate = as_number(as_word(value).removesuffix("/s"))
    except ValueError:
        raise ValueError(f"'{value}' is not a rate; write requests a second, or max") from None
    if not _LEAST_RATE <= rate <= _MOST_RATE:
        raise ValueError(
            f"'{value}' is out of range; write from {_LEAST_RATE} to {_MOST_RATE:.0f} requests a "
            "second, or max"
        )
    return int(rate) if rate.is_integer() else rate


def read_ms(value: Any) -> float:
    """Read a time in ms. It needs a unit, since seconds and milliseconds are both likely."""
    if as_word(value) in ("0", "0s", "0ms"):
        return 0
    if not as_word(value).endswith("s"):
        raise ValueError(f"'{value}' needs a unit; write a time such as 2ms or 0.5s")
    try:
        return round(1e3 * float(DURATION.read(value)), 6)
    except ValueError:
        raise ValueError(f"'{value}' is not a time; write one such as 20ms or 0.5ms") from None


def _read_path(value: Any) -> str:
    path = as_text(value).strip()
    if "://" in path or path.startswith("//"):
        raise ValueError(
            "numabench loads only a server that it starts; give a path, as in /predict"
        )
    return quote(f"/{path.removeprefix('/')}", safe="/%?&=:@+,;")


_PATH = ValueKind(_read_path, {"type": "string"})
_OPTIONS = {
    "size": count(most=4096),
    "wait": ValueKind(
        lambda value: f"{read_ms(value):g}ms", {"type": ["string", "number"], "examples": ["2ms"]}
    ),
}


RATE = ValueKind(
    _read_rate, {"anyOf": [{"type": "number", "exclusiveMinimum": 0}, {"enum": ["max"]}]}
)
BATCHING = switch_or_options(_OPTIONS)
SERVER = switch_or_options({"path": _PATH, "ready": _PATH})
