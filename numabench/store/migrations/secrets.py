"""Keeping the secrets that an earlier release stored out of whatever is made from its files."""

import json
import re
from typing import Any

from numabench.scenario.secrets import protect, protect_override
from numabench.secrets import SECRETS, references_in

_PROSE = frozenset({"reason", "message", "note"})
_WORTH_READING = re.compile(
    rb'"(?:reason|message|note|overrides)": ?["\[]|"(?:env|args)": ?\{\s*"|"command": ?\[\s*"'
)


def without_secrets(arguments: tuple[str, ...]) -> tuple[str, ...]:
    """The scenario and the `--set` options of a Slurm run's manifest, with references put in."""
    return (*arguments[:1], *map(protect_override, arguments[1:]))


class SecretFilter:
    """Rewrites stored JSON without its secrets. One filter serves all the files of one run."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        """The new names of the variants that were named after a secret."""

    def __call__(self, content: bytes) -> bytes:
        if not self._names and not _WORTH_READING.search(content):
            return content
        tree = json.loads(content)
        self._protect_variants(tree)
        return json.dumps(self._cleaned(tree)).encode()

    def _protect_variants(self, tree: Any, name: str = "") -> None:
        """Put references into each variant, which is any object that has `settings`."""
        if isinstance(tree, list):
            for item in tree:
                self._protect_variants(item)
        elif isinstance(tree, dict) and "settings" not in tree:
            for key, item in tree.items():
                self._protect_variants(item, key)
        elif isinstance(tree, dict):
            stored, name = tree["settings"], str(tree.get("name", name))
            tree["settings"] = protect(stored)
            if tree["settings"] != stored:
                if "env" in tree:
                    tree["env"] = protect(tree["env"], ("env",))
                self._rename(name, tree["settings"])

    def _rename(self, name: str, settings: Any) -> None:
        known = SECRETS.values
        names = {known[one]: one for one in references_in(settings) if one in known}
        key, equals, values = name.partition("=")
        if (new := key + equals + SECRETS.with_references_to(names, values)) != name:
            self._names[name] = new

    def _cleaned(self, tree: Any, key: str = "") -> Any:
        if key in ("settings", "env"):  # A resumed run is launched with these.
            return tree
        if isinstance(tree, dict):
            return {self._names.get(k, k): self._cleaned(item, k) for k, item in tree.items()}
        if isinstance(tree, list):
            return [self._cleaned(item, key) for item in tree]
        if not isinstance(tree, str):
            return tree
        if key == "overrides":
            return protect_override(tree)
        return SECRETS.hide(tree) if key in _PROSE else self._names.get(tree, tree)
