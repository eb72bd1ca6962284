"""Changes to settings: reading them, naming a variant by them, and laying them over one another."""

import copy
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from numabench.errors import NumabenchError, unknown
from numabench.scenario.document import Bare, Key, YamlNode
from numabench.scenario.settings import Section, Settings
from numabench.scenario.values.grappler import ALL_OFF
from numabench.scenario.values.kinds import ValueKind, guess_type
from numabench.workloads.catalog import DEFAULT_MODEL
from numabench.workloads.runtimes.int8 import AUTO, INT8

_CASELESS_KEYS = ("grappler",)


@dataclass(frozen=True)
class Change:
    path: Key
    value: Any
    """The new value, or `None` to unset the setting."""
    where: str

    @property
    def key(self) -> str:
        return ".".join(self.path)

    @property
    def is_wildcard(self) -> bool:
        return self.key in ("cpus", "memory", "device") and str(self.value).endswith(":*")

    def error(self, message: str) -> NumabenchError:
        """An error at this change's place, which is not repeated if the message starts with it."""
        return NumabenchError(f"{self.where}: {message.removeprefix(f'{self.where}: ')}")


Changes = tuple[Change, ...]


def read_change(section: type[Section], path: Key, leaf: YamlNode) -> Change:
    kind: ValueKind | type[Section] = section
    depth = 0
    while not isinstance(kind, ValueKind) and depth < len(path):
        known = kind.kinds()
        if path[depth] not in known:
            raise leaf.error(unknown("setting" if kind is Settings else "key", path[depth], known))
        kind = known[path[depth]]
        depth += 1
    if leaf.value == {} or (leaf.value is None and depth == len(path)):
        return Change(path, leaf.value, leaf.where)
    if not isinstance(kind, ValueKind):
        raise leaf.error(
            f"'{'.'.join(path)}' holds keys, such as '{next(iter(kind.kinds()))}: ...'"
        )

    inner = tuple(part.lower() if path[0] in _CASELESS_KEYS else part for part in path[depth:])
    value = leaf.plain()
    for part in reversed(inner):
        value = {part: value}
    try:
        value = kind.read(value)
    except ValueError as error:
        named = str(error).startswith("unknown Grappler pass")
        raise leaf.error(str(error) if named else f"{'.'.join(path)}: {error}") from None
    for part in inner:
        value = value[part]
    return Change((*path[:depth], *inner), value, leaf.where)


def as_typed(leaf: YamlNode) -> YamlNode:
    """The leaf as text, if reading it would alter it: commands get `1.10` and `no` as typed."""
    if isinstance(leaf.value, Bare) and json.dumps(guess_type(leaf.value)) != leaf.value:
        return YamlNode(str(leaf.value), leaf.where)
    return leaf


def merge(*layers: Iterable[Change]) -> dict[str, Any]:
    """Lay changes over one another, merging mappings by key, and setting them before their keys."""
    tree: dict[str, Any] = {}
    for layer in layers:
        for change in sorted(layer, key=lambda change: len(change.path)):
            if change.value != {}:
                _apply(tree, change)
    return tree


def _apply(tree: dict[str, Any], change: Change) -> None:
    *parents, name = change.path
    if parents == ["grappler"] and tree.get("grappler") is False and change.value is not None:
        tree["grappler"] = dict(ALL_OFF)
    for parent in parents:
        if not isinstance(tree.get(parent), dict):
            if change.value is None:
                return
            tree[parent] = {}
        tree = tree[parent]
    if change.value is None:
        tree.pop(name, None)
    else:
        tree[name] = copy.deepcopy(change.value)


def settings_from(*layers: Iterable[Change]) -> Settings:
    stated = [tuple(layer) for layer in layers]
    tree = merge(*stated)
    if tree.get("grappler") == ALL_OFF:
        tree["grappler"] = False
    if tree.get("int8_recipe", AUTO) != AUTO and not _keeps_out_of_int8(stated):
        tree["precision"] = INT8
    if tree.get("precision") != INT8:
        tree.pop("int8_recipe", None)
    if "command" not in tree:
        tree.setdefault("model", DEFAULT_MODEL)
    return Settings.read(tree)


def _keeps_out_of_int8(layers: list[Changes]) -> bool:
    """Whether another precision is stated along with the int8 recipe, or in a later layer."""
    for layer in reversed(layers):
        values = {change.key: change.value for change in layer}
        if "precision" in values or "int8_recipe" in values:
            return bool(values.get("precision", INT8) != INT8)
    return False


def spell(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list | tuple) and all(isinstance(item, str) for item in value):
        return " ".join(value)
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)


def name_of(changes: Iterable[Change]) -> str:
    ordered = sorted(changes, key=lambda change: change.path)
    return ",".join(f"{change.key}={spell(change.value)}" for change in ordered)
