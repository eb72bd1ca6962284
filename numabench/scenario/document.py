"""YAML as located text. What a value means is for its setting to say, not for YAML."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import yaml

from numabench.errors import NumabenchError

MAX_BYTES = 256 * 1024
MAX_DEPTH = 20
MAX_ALIASES = 200
MAX_VALUES = 50_000
_NULLS = ("", "~", "null")
_FALSE_SPACE = re.compile(r"(^|:)[^\S\x00-\x7f]")
"""A no-break or wide space where YAML needs a real one: as indentation, or after a colon."""

Key = tuple[str, ...]


class Bare(str):
    """A scalar that was typed without quotes."""

    __slots__ = ()


@dataclass(frozen=True)
class YamlNode:
    value: "str | list[YamlNode] | dict[str, YamlNode] | None"
    where: str
    tight: bool = False
    """Whether nothing but a comma stands between this list item and the one before."""

    def error(self, message: str) -> NumabenchError:
        return NumabenchError(f"{self.where}: {message}")

    def plain(self) -> Any:
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        return self.value

    def holding(self, plain: Any) -> "YamlNode":
        """This node with other text in it. `plain` has the shape of its own `plain()`."""
        if isinstance(self.value, list):
            plain = [item.holding(new) for item, new in zip(self.value, plain, strict=True)]
        elif isinstance(self.value, dict):
            plain = {key: item.holding(plain[key]) for key, item in self.value.items()}
        return replace(self, value=plain)

    def items(self) -> "list[YamlNode]":
        """A list's items. A lone value stands for a list of one."""
        return self.value if isinstance(self.value, list) else [self]


def parse(source: bytes | str, origin: str, *, lines: bool = True) -> YamlNode:
    if len(source) > MAX_BYTES:
        raise NumabenchError(
            f"{origin}:1: larger than the limit of {MAX_BYTES // 1024} KiB for a scenario; "
            "use 'sweep' instead of listing variants"
        )
    reader = _Reader(origin, lines)
    try:
        reader.check_events(source)
        root = yaml.compose(source, Loader=yaml.BaseLoader)
    except yaml.MarkedYAMLError as error:
        raise NumabenchError(reader.syntax_message(error)) from None
    except yaml.reader.ReaderError as error:
        line = len(source[: error.position + 1].splitlines())
        raise NumabenchError(
            f"{origin}:{line}: this is not UTF-8 text ({error.reason}); save the file as UTF-8"
        ) from None
    return reader.convert(root, 0) if root else YamlNode(None, f"{origin}:1" if lines else origin)


def flatten(node: YamlNode, prefix: Key = ()) -> dict[Key, YamlNode]:
    """The leaves under their full keys, so that dotted and nested keys come to the same."""
    leaves: dict[Key, YamlNode] = {}
    for key, leaf in _leaves(node, prefix):
        if key in leaves:
            raise leaf.error(
                f"'{'.'.join(key)}' is given twice, first at {leaves[key].where}; remove one"
            )
        leaves[key] = leaf
    return leaves


def _leaves(node: YamlNode, prefix: Key) -> Iterator[tuple[Key, YamlNode]]:
    if not isinstance(node.value, dict) or not node.value:
        yield prefix, node
        return
    for name, child in node.value.items():
        # A variant's name may hold dots, as in `tf-2.16`.
        is_name = prefix == ("variants",) and isinstance(child.value, dict | None)
        key = (*prefix, name) if is_name else (*prefix, *name.split("."))
        if len(key) > MAX_DEPTH:
            raise child.error(f"nested deeper than the limit of {MAX_DEPTH} levels; flatten it")
        yield from _leaves(child, key)


def _has_false_space(event: yaml.Event) -> bool:
    bare = isinstance(event, yaml.ScalarEvent) and not event.style and event.value
    return bool(bare and _FALSE_SPACE.search(bare))


class _Reader:
    def __init__(self, origin: str, lines: bool) -> None:
        self._origin = origin
        self._lines = lines
        self._values = 0

    def where(self, mark: Any) -> str:
        return f"{self._origin}:{mark.line + 1}" if self._lines else self._origin

    def check_events(self, source: bytes | str) -> None:
        """Check the stream of events, since composing a deep document overflows the stack."""
        depth = aliases = 0
        for event in yaml.parse(source, Loader=yaml.BaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            aliases += isinstance(event, yaml.AliasEvent)
            if depth > MAX_DEPTH:
                problem = f"nested deeper than the limit of {MAX_DEPTH} levels; flatten it"
            elif aliases > MAX_ALIASES:
                problem = f"more than the limit of {MAX_ALIASES} aliases; put shared keys in 'base'"
            elif _has_false_space(event):
                problem = "a no-break or wide space, which YAML takes for a letter; type it again"
            else:
                continue
            raise NumabenchError(f"{self.where(event.start_mark)}: {problem}")

    def syntax_message(self, error: yaml.MarkedYAMLError) -> str:
        said = ", ".join(filter(None, [error.context, error.problem]))
        said = re.sub(r"(alias|anchor|handle) '.*?'", r"\1", said)  # It may be a password.
        if r"'\t'" in said:
            fix = "indent with spaces, not tabs"
        else:
            fix = "check the indentation, and quote values that hold any of : * # { } [ ]"
        opened = error.context_mark if "flow" in said or "quoted" in said else None
        return f"{self.where(opened or error.problem_mark)}: not valid YAML ({said}); {fix}"

    def convert(self, node: yaml.Node, depth: int) -> YamlNode:
        where = self.where(node.start_mark)
        self._values += 1
        if depth > MAX_DEPTH or self._values > MAX_VALUES:
            raise NumabenchError(
                f"{where}: with its aliases expanded, the scenario passes the limit of "
                f"{MAX_VALUES:,} values or {MAX_DEPTH} levels; use fewer aliases"
            )
        if isinstance(node, yaml.MappingNode):
            return YamlNode(self._mapping(node, depth), where)
        if isinstance(node, yaml.SequenceNode):
            ends = {item.end_mark.index + 1 for item in node.value}
            items = [
                replace(self.convert(item, depth + 1), tight=item.start_mark.index in ends)
                for item in node.value
            ]
            return YamlNode(items, where)
        if getattr(node, "style", None):
            return YamlNode(node.value, where)
        return YamlNode(None if node.value.lower() in _NULLS else Bare(node.value), where)

    def _mapping(self, node: yaml.MappingNode, depth: int) -> dict[str, YamlNode]:
        own: dict[str, YamlNode] = {}
        merged: dict[str, YamlNode] = {}
        for key, value in node.value:
            child = replace(self.convert(value, depth + 1), where=self.where(key.start_mark))
            if not isinstance(key, yaml.ScalarNode):
                raise child.error("a key must be a plain name; quote values that hold { } or [ ]")
            if key.value in own:
                first = own[key.value].where
                raise child.error(f"'{key.value}' is given twice, first at {first}; remove one")
            if key.value != "<<":
                own[key.value] = child
                continue
            for source in child.items():
                if not isinstance(source.value, dict):
                    raise child.error("'<<' merges mappings; give it an alias of one")
                merged = source.value | merged
        return merged | own


class _Dumper(yaml.SafeDumper):
    """Writes scalars as they were typed: bare ones bare, and all others in quotes."""

    yaml_implicit_resolvers = {}  # noqa: RUF012


_TEXT = "tag:yaml.org,2002:str"
_Dumper.add_representer(Bare, lambda dumper, text: dumper.represent_scalar(_TEXT, str(text)))
_Dumper.add_representer(str, lambda dumper, text: dumper.represent_scalar(_TEXT, text, '"'))
_Dumper.add_representer(type(None), lambda dumper, _: dumper.represent_scalar(_TEXT, "null"))
_Dumper.add_representer(
    list,
    lambda dumper, items: dumper.represent_sequence(
        "tag:yaml.org,2002:seq", items, flow_style=True
    ),
)


def dump_value(value: Any) -> str:
    """One line of YAML that `parse` turns back into this value."""
    listed = yaml.dump(
        [value], Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=MAX_BYTES
    )
    return listed.strip()[1:-1]


def dump(leaves: dict[Key, YamlNode]) -> str:
    """YAML that `parse` and `flatten` turn back into these leaves."""
    tree: dict[str, Any] = {}
    for key, leaf in leaves.items():
        nested = min(2 if key[0] == "variants" else 1, len(key) - 1)
        branch = tree
        for name in key[:nested]:
            branch[Bare(name)] = branch.get(name) or {}
            branch = branch[name]
        branch.setdefault(Bare(".".join(key[nested:])), leaf.plain())
    return yaml.dump(tree, Dumper=_Dumper, sort_keys=False, allow_unicode=True, width=100)
