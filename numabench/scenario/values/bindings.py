"""The values of `cpus` and `memory`."""

import re
from itertools import pairwise
from typing import Any

from numabench.errors import unknown
from numabench.machine.ids import format_list, parse_list
from numabench.scenario.document import Bare, YamlNode
from numabench.scenario.values.kinds import ValueKind, as_list, as_word

_CPU_LIST = r"\d{1,5}(-\d{1,5})?(,\d{1,5}(-\d{1,5})?)*"
_CPU_WORDS = ("all", "performance", "efficiency", "gpu")
_CPU_DOMAIN = r"(socket|node|l3):(\d{1,5}|\*)"
_CPU_EXAMPLES = (*_CPU_WORDS, "socket:0", "socket:*", "node:0", "node:*", "l3:0", "l3:*", "0-3,8")
_MEMORY = r"default|local|remote|interleave|node:(\d{1,5}|\*)|preferred:\d{1,5}"
_MEMORY_EXAMPLES = ("default", "local", "remote", "interleave", "node:0", "node:*", "preferred:0")


def _tidy(value: Any) -> str:
    return re.sub(r"\s*([,:-])\s*", r"\1", as_word(value))


def _read_cpus(value: Any) -> str:
    word = ",".join(map(_tidy, as_list(value)))
    if word in _CPU_WORDS or re.fullmatch(_CPU_DOMAIN, word):
        return word
    if not re.fullmatch(_CPU_LIST, word):
        raise ValueError(unknown("value", word, _CPU_EXAMPLES))
    for first, last in re.findall(r"(\d+)-(\d+)", word):
        if int(first) > int(last):
            raise ValueError(f"the range {first}-{last} runs backwards; write {last}-{first}")
    return format_list(parse_list(word))


def _read_memory(value: Any) -> str:
    if not re.fullmatch(_MEMORY, _tidy(value)):
        raise ValueError(unknown("value", _tidy(value), _MEMORY_EXAMPLES))
    return _tidy(value)


def refuse_ambiguous_cpus(alternatives: list[YamlNode]) -> None:
    """Refuse a list such as `[0-3,8]`, which may be one set of CPUs or two."""
    for left, right in pairwise(alternatives):
        a, b = left.value, right.value
        if not (
            isinstance(a, Bare) and isinstance(b, Bare) and re.fullmatch(_CPU_LIST, f"{a},{b}")
        ):
            continue
        if right.tight or (left.where == right.where and a.isdigit() != b.isdigit()):
            raise right.error(
                f'cpus: [{a},{b}] is ambiguous; quote it as ["{a},{b}"] for one set of CPUs, '
                f'or as ["{a}", "{b}"] for two variants'
            )


CPUS = ValueKind(
    _read_cpus,
    {
        "anyOf": [
            {"enum": list(_CPU_EXAMPLES)},
            {"type": "string", "pattern": f"^({_CPU_DOMAIN}|{_CPU_LIST})$"},
            {"type": "integer", "minimum": 0},
        ]
    },
)
MEMORY = ValueKind(
    _read_memory,
    {"anyOf": [{"enum": list(_MEMORY_EXAMPLES)}, {"type": "string", "pattern": f"^({_MEMORY})$"}]},
)
