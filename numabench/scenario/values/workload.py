"""The values that say what a trial runs: `model`, `command`, `args`, `inputs` and `env`."""

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, cast

from pydantic import model_serializer

from numabench.errors import unknown
from numabench.scenario.document import Bare, Key
from numabench.scenario.values.kinds import (
    ValueKind,
    as_list,
    as_number,
    as_switch,
    as_text,
    count,
    guess_type,
)
from numabench.workloads.catalog import builtin_names
from numabench.workloads.inputs.batch_axis import BATCH

_SHELL_OPERATORS = {"|", "||", "&&", ";", "&", ">", ">>", "<", "2>", "2>&1"}
INPUT_FILE = re.compile(
    r"(\.npz|\.jsonl|\.tfrecords?(-\d+-of-\d+)?(\.gz)?|tf_serving_warmup_requests)$"
)
_DIMENSION = count(BATCH, least=0, most=2**31 - 1)


@dataclass(frozen=True)
class Input:
    shape: tuple[int | str, ...] | None = None
    """The sizes: each a number, a range of lengths such as `16-128`, or the word `batch`."""
    range: tuple[float, float] | None = None
    batch: bool | None = None
    value: Any = None

    @model_serializer(mode="wrap")
    def _without_unset_additions(self, serialise: Callable[[Any], Any]) -> Any:
        """Leave out an unset `batch` or `value`, so settings equal those that runs have stored."""
        fields = serialise(self).items()
        return {key: one for key, one in fields if one is not None or key in ("shape", "range")}


def _read_model(value: Any) -> str:
    text = as_text(value).strip()
    return text.lower() if text.lower() in builtin_names() else text


def _read_command(value: Any) -> tuple[str, ...]:
    if isinstance(value, list | tuple):
        if any(isinstance(word, dict) for word in value):
            raise ValueError('YAML reads { } as a mapping; quote placeholders, as in "{batch}"')
        words = [as_text(word) for word in value]
    else:
        try:
            words = shlex.split(as_text(value))
        except ValueError as error:
            raise ValueError(f"cannot be split into arguments ({error}); close the quote") from None
        if operator := next(
            (w for w in as_text(value).split() if w in _SHELL_OPERATORS and w in words), None
        ):
            raise ValueError(
                f"no shell runs the command, so '{operator}' would be passed as an argument; put "
                "it in a script, or give the command as a list"
            )
    if not words or not words[0]:
        raise ValueError("names no program; write one, as in 'python train.py'")
    if re.match(r"\w+=", words[0]):
        raise ValueError(f"no shell runs the command; set {words[0]} under 'env' instead")
    return tuple(words)


def _mapping(value: Any, example: str, read: Callable[[str, Any], Any]) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise ValueError(f"expected a mapping, such as {example}")
    return {
        name: None if item is None else read(name, item) for name, item in sorted(value.items())
    }


def _typed(value: Any) -> Any:
    if isinstance(value, list):
        return [_typed(item) for item in value]
    if isinstance(value, dict):
        return {name: _typed(item) for name, item in value.items()}
    return guess_type(value) if isinstance(value, Bare) else value


def _read_variable(name: str, value: Any) -> str:
    if not re.fullmatch(r"[^=\s\0]+", name):
        raise ValueError(f"'{name}' is not a variable's name; write NAME: value")
    return as_text(value)


def _read_shape(value: Any) -> tuple[int | str, ...]:
    if value in ([], ()):
        return ()
    sizes = as_list(value) if not isinstance(value, str) else re.split(r"\s*[x,×]\s*", value)
    shape = tuple(map(_read_size, sizes))
    if shape.count(BATCH) > 1:
        raise ValueError("only one axis can be the batch; give a number for the other")
    return shape


def _read_size(value: Any) -> int | str:
    if not (bounds := re.fullmatch(r"(\d+)\s*(?:-|–|\.\.)\s*(\d+)", str(value))):
        return cast(int | str, _DIMENSION.read(value))
    least, most = map(_DIMENSION.read, bounds.groups())
    if least > most:
        raise ValueError(f"expected the shortest length first, as in {most}-{least}")
    return f"{least}-{most}" if least < most else int(least)


def _read_range(value: Any) -> tuple[float, ...]:
    bounds = tuple(map(as_number, as_list(value)))
    if len(bounds) != 2 or bounds[0] > bounds[1]:
        raise ValueError("expected the least and the greatest value, such as [0, 255]")
    return bounds


def _read_value(value: Any) -> Any:
    if isinstance(value, dict) or value is None:
        raise ValueError("expected a constant or a list of them, such as 16000 or [0.5, 1]")
    if not isinstance(value, list | tuple):
        return _typed(value)
    items = [_read_value(item) for item in value]
    if len(set(map(_nesting, items))) > 1:
        raise ValueError("its lists differ in length; give them all the same")
    return items


def _nesting(value: Any) -> tuple[int, ...]:
    if not isinstance(value, list):
        return ()
    return (len(value), *(_nesting(value[0]) if value else ()))


_INPUT_KEYS: dict[str, Callable[[Any], Any]] = {
    "shape": _read_shape,
    "range": _read_range,
    "batch": as_switch,
    "value": _read_value,
}


def with_whole_input_name(key: Key, may_end_in_name: bool = False) -> Key:
    """The key of a setting, with the dots in an input's name made part of that name again.

    Before a value, the last part is one of the input's own keys, even if it is misspelt.
    """
    if key[:1] != ("inputs",) or len(key) < 3:
        return key
    if may_end_in_name and key[-1] not in _INPUT_KEYS:
        return ("inputs", ".".join(key[1:]))
    return ("inputs", ".".join(key[1:-1]), key[-1])


def _read_input(name: str, value: Any) -> dict[str, Any]:
    def read(key: str, item: Any) -> Any:
        if key not in _INPUT_KEYS:
            raise ValueError(unknown("key", key, _INPUT_KEYS))
        return _INPUT_KEYS[key](item)

    return _mapping(value, f"{name}: {{shape: [128], range: [0, 999]}}", read)


def _read_inputs(value: Any) -> str | dict[str, Any]:
    if isinstance(value, str) and INPUT_FILE.search(value.lower()):
        return str(value)
    return _mapping(
        value, "{tokens: {shape: [128]}}, or a .jsonl, .npz or .tfrecord file", _read_input
    )


_NUMBERS = {"type": "array", "items": {"type": "number"}}
_SIZE = {"type": ["integer", "string"]}
MODEL = ValueKind(
    _read_model, {"type": "string", "examples": ["resnet50", "model.keras", "net.py:build"]}
)
COMMAND = ValueKind(_read_command, {"type": ["string", "array"]})
ARGS = ValueKind(
    lambda value: _mapping(value, "{width: 64}", lambda _, item: _typed(item)), {"type": "object"}
)
ENV = ValueKind(
    lambda value: _mapping(value, "{OMP_NUM_THREADS: 4}", _read_variable),
    {"type": "object", "additionalProperties": {"type": ["string", "number", "boolean", "null"]}},
)
INPUTS = ValueKind(
    _read_inputs,
    {
        "type": ["string", "object"],
        "additionalProperties": {
            "type": "object",
            "properties": {
                "shape": {"type": ["array", "integer", "string"], "items": _SIZE},
                "range": _NUMBERS,
                "batch": {"type": "boolean"},
                "value": {"type": ["number", "boolean", "string", "array"]},
            },
            "additionalProperties": False,
        },
    },
)
