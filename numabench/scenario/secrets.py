"""Putting references in place of the secrets in a scenario, its overrides and its settings."""

import re
import shlex
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from numabench.errors import NumabenchError
from numabench.scenario import document
from numabench.scenario.document import Key, YamlNode
from numabench.scenario.values.workload import COMMAND
from numabench.secrets import MASK, SECRETS, is_secret, masked, references_in

_PASSED_ON = frozenset({"env", "args", "command", "setup"})
"""The keys whose values numabench only passes on to a program."""
_ALTERNATIVES = frozenset({"sweep", "vary", "exclude"})
_PROGRAM = "program"
_OPTION = re.compile(r"--?[\w.-]+")
_KEY_AND_VALUE = re.compile(r"([\w-]+)[=:](.+)")


def protect_leaves(leaves: dict[Key, YamlNode]) -> dict[Key, YamlNode]:
    """A scenario's leaves with references for secrets. Each reference must have a value."""
    for key, leaf in leaves.items():
        _refuse_secret_in_key(key, leaf)
    values = _protect_all({key: leaf.plain() for key, leaf in leaves.items()})
    for key, value in values.items():
        try:
            SECRETS.require(references_in(value))
        except NumabenchError as error:
            raise leaves[key].error(str(error)) from None
    return {key: leaf.holding(values[key]) for key, leaf in leaves.items()}


def protect(value: Any, key: Key = ()) -> Any:
    """What a scenario holds under `key`, with references for secrets."""
    return _protect_all({key: value})[key]


def protect_override(override: str) -> str:
    """A `KEY=VALUE` that means the same, with references for secrets."""
    dotted, equals, text = override.partition("=")
    if not equals:
        return masked(override)  # It is about to be quoted in an error.
    try:
        value = document.parse(text, "", lines=False).plain()
    except NumabenchError as error:
        shown = override if SECRETS.hide(masked(override)) == override else f"{dotted}={MASK}"
        raise NumabenchError(f"--set {shown}{str(error).removeprefix(':1')}") from None
    protected = protect(value, tuple(dotted.strip().split(".")))
    return override if protected == value else f"{dotted}={document.dump_value(protected)}"


def protect_yaml(text: str) -> str:
    """The text of a stored scenario, with references for secrets."""
    try:
        leaves = document.flatten(document.parse(text, ""))
    except NumabenchError:
        return SECRETS.hide(masked(text))
    values = _protect_all({key: leaf.plain() for key, leaf in leaves.items()})
    protected = {key: leaf.holding(values[key]) for key, leaf in leaves.items()}
    return text if protected == leaves else document.dump(protected)


def _refuse_secret_in_key(key: Key, leaf: YamlNode) -> None:
    """YAML reads `{TOKEN=abc}` and `{TOKEN:abc}` as a key that has no value."""
    for part in key[2:] if key[0] == "variants" else key:
        if (found := _KEY_AND_VALUE.fullmatch(part)) and is_secret(*found.groups()):
            raise leaf.error(f"write '{found[1]}: VALUE', with a colon and a space after the name")


def _protect_all(values: dict[Key, Any]) -> dict[Key, Any]:
    """Find secrets by their names, and then wherever else their values were repeated."""
    SECRETS.take_from_environment(references_in(list(values.values())))
    named = {key: _map_texts(_by_name, value, key) for key, value in values.items()}
    by_value = partial(_by_value, SECRETS.recognisable())
    return {key: _map_texts(by_value, value, key) for key, value in named.items()}


_Protector = Callable[[str, Key], str]


def _by_name(text: str, key: Key) -> str:
    names = key[key.index("args") + 1 :] if "args" in key[:-1] else key[-1:]
    name = next((name for name in reversed(names) if is_secret(name, text)), None)
    if name or "://" in text or "slurm" in key[:1] or not _PASSED_ON.isdisjoint(key):
        return SECRETS.with_references(text, name or "".join(key[-1:]))
    return text


def _by_value(names: dict[str, str], text: str, key: Key) -> str:
    """The text with references for known values, except in names of programs and scripts."""
    is_looked_for = key[-1:] in ((_PROGRAM,), ("PATH",)) or text.endswith((".py", ".sh"))
    if is_looked_for or _PASSED_ON.isdisjoint(key):
        return text
    return SECRETS.with_references_to(names, text)


def _map_texts(protector: _Protector, value: Any, key: Key) -> Any:
    """Apply `protector` to each text in a value. Unchanged ones keep their type, as `Bare`."""
    if isinstance(value, dict):
        return {
            name: _map_texts(protector, item, (*key, *name.split(".")))
            for name, item in value.items()
        }
    if isinstance(value, list):
        if key[:1] and key[0] in _ALTERNATIVES:
            return [_map_texts(protector, item, ("base", *key[1:])) for item in value]
        return _map_words(protector, value, key)
    if not isinstance(value, str):
        return value
    if key[-1:] == ("command",) and {"env", "args"}.isdisjoint(key):
        with suppress(ValueError):  # Reading the setting will say what is wrong with it.
            words = list(COMMAND.read(value))
            protected = _map_words(protector, words, key)
            return value if protected == words else shlex.join(protected)
    text = protector(value, key)
    return value if text == value else text


def _map_words(protector: _Protector, words: Sequence[Any], key: Key) -> list[Any]:
    """Apply `protector` to a command's words, each under the name of the option before it."""

    def key_of(index: int) -> Key:
        if index and _is_value_of(words[index - 1], words[index]):
            return (*key, words[index - 1])
        return (*key, "" if index else _PROGRAM) if key[-1:] == ("command",) else key

    return [_map_texts(protector, word, key_of(index)) for index, word in enumerate(words)]


def _is_value_of(option: Any, word: Any) -> bool:
    is_option = isinstance(option, str) and _OPTION.fullmatch(option)
    return bool(is_option and isinstance(word, str) and not word.startswith("--"))


def export_advice(names: Iterable[str]) -> str:
    """The sentence that tells a user which variables a launch or a scenario needs."""
    return f"Secrets are never stored, so export these first: {', '.join(names)}."
