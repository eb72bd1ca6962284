"""The values of `device`."""

import re
from typing import Any

from numabench.errors import unknown
from numabench.scenario.values.kinds import ValueKind, as_word

_UUID = r"(?:gpu|mig)-[0-9a-f-]{1,36}"
_CARD = rf"(?:0|[1-9][0-9]{{0,3}}|{_UUID})"
_DEVICE = rf"cpu(:0(\+[0-9]{{1,2}})+)?|gpu:(\*|{_CARD}(\+{_CARD})*)"
_SHORT = {"gpu": "gpu:0", "cpu:0": "cpu"}
_EXAMPLES = ("cpu", "gpu:0", "gpu:*", "gpu:0+1", "cpu:0+1")


def _read_device(value: Any) -> str:
    word = re.sub(r"\s*([:+])\s*", r"\1", as_word(value))
    word = f"gpu:{word}" if re.match(_UUID, word) else _SHORT.get(word, word)
    if "," in word:
        raise ValueError(f"'{value}' is not one value; replicas are joined by '+', as in gpu:0+1")
    if not re.fullmatch(_DEVICE, word):
        raise ValueError(unknown("value", word, _EXAMPLES))
    parts = word.partition(":")[2].split("+")
    if len(set(parts)) < len(parts):
        raise ValueError(f"'{value}' names a device twice; to share one, use 'instances'")
    if word.startswith("cpu:") and parts != [str(number) for number in range(len(parts))]:
        raise ValueError(f"'{value}' skips a number; write cpu:0+1, or cpu:0+1+2")
    return re.sub("(gpu|mig)-", lambda prefix: prefix[0].upper(), word)


DEVICE = ValueKind(
    _read_device,
    {"anyOf": [{"enum": list(_EXAMPLES)}, {"type": "string", "pattern": "^(cpu|gpu|GPU|MIG)"}]},
)
