"""YAML in which text stays text for every reader."""

import re
from collections.abc import Iterable
from typing import Any

import yaml

_PLAIN_WORD = re.compile(r"[A-Za-z/][\w./-]+")
"""The texts that need no quotes. PyYAML would leave `1e-3`, `08` and `y` bare, unlike Go."""


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = None if _PLAIN_WORD.fullmatch(data) else '"'
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)

    def ignore_aliases(self, data: Any) -> bool:
        return True


_Dumper.add_representer(str, _Dumper.represent_str)


def as_yaml(documents: Iterable[Any]) -> str:
    return yaml.dump_all(documents, Dumper=_Dumper, sort_keys=False, width=1000)
