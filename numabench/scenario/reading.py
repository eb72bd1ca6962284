"""From a file or a mapping, with overrides, to a checked `Scenario`."""

import json
import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any, TypeVar

from numabench.errors import NumabenchError, unknown
from numabench.scenario import document
from numabench.scenario.changes import Change, Changes, as_typed, merge, read_change
from numabench.scenario.document import Key, YamlNode
from numabench.scenario.quality import Quality
from numabench.scenario.secrets import protect_leaves, protect_override
from numabench.scenario.settings import Gate, Goal, Measure, Section, Settings
from numabench.scenario.slurm import Slurm
from numabench.scenario.values.bindings import refuse_ambiguous_cpus
from numabench.scenario.values.workload import INPUT_FILE, with_whole_input_name
from numabench.secrets import masked
from numabench.workloads.catalog import builtin_arguments
from numabench.workloads.files.other_formats import way_in_for

TEXT_KEYS = ("name", "directory")
SECTIONS = (
    "base",
    "sweep",
    "vary",
    "variants",
    "exclude",
    "measure",
    "goal",
    "quality",
    "gate",
    "slurm",
)

Axis = tuple[Changes, ...]
"""The alternatives for one key."""
Leaves = dict[Key, YamlNode]
S = TypeVar("S", bound=Section)


@dataclass(frozen=True)
class Scenario:
    name: str
    directory: Path
    """What paths are relative to, and where trials run."""
    base: Changes
    sweep: tuple[Axis, ...]
    vary: tuple[Axis, ...]
    variants: dict[str, Changes]
    exclude: tuple[tuple[Axis, ...], ...]
    measure: Measure
    goal: Goal
    quality: Quality | None
    gate: Gate
    slurm: Slurm
    leaves: Leaves
    """The scenario's values by their full keys, with references in place of secrets."""

    @property
    def changes(self) -> Changes:
        """Every value that the scenario gives a setting, starting with those of `base`."""
        return (*self.base, *chain(*chain(*self.sweep, *self.vary, self.variants.values())))

    @property
    def own_baselines(self) -> set[str]:
        """The settings whose values each get a baseline of their own."""
        if "by" in self.measure.model_fields_set and not self.measure.by:
            return set()
        return {"mode", "rate", *self.measure.by, *([] if self.quality else ["model"])}

    @property
    def has_wildcards(self) -> bool:
        """Whether the names of its variants depend on the machine."""
        return any(change.is_wildcard for change in self.changes)

    def as_yaml(self, folder: Path) -> str:
        """The scenario with its overrides, to be saved in `folder` and run from there."""
        directory = os.path.relpath(self.directory, folder.resolve())
        head: Leaves = {("name",): YamlNode(self.name, ""), ("directory",): YamlNode(directory, "")}
        return document.dump(head | {k: v for k, v in self.leaves.items() if k not in head})


def read_file(path: Path, overrides: Sequence[str] = ()) -> Scenario:
    if INPUT_FILE.search(path.name.lower()):
        raise NumabenchError(
            f"{path}: this holds inputs; give the model, and add --set base.inputs={path}"
        )
    if way_in := way_in_for(path):
        raise NumabenchError(f"{path}: {way_in}")
    try:
        with path.open("rb") as file:
            source = file.read(document.MAX_BYTES + 1)
    except OSError as error:
        raise NumabenchError(
            f"{path}: {error.strerror}; give a scenario file or a model, or write a scenario "
            "with 'numabench init'"
        ) from None
    return read_tree(document.parse(source, str(path)), path.stem, path.parent, overrides)


def read_mapping(mapping: Mapping[str, Any], overrides: Sequence[str] = ()) -> Scenario:
    def plain(value: Any) -> Any:
        if isinstance(value, Mapping | range):
            return dict(value) if isinstance(value, Mapping) else list(value)
        return value.tolist() if hasattr(value, "tolist") else os.fspath(value)

    try:
        source = json.dumps(mapping, default=plain, ensure_ascii=False)
    except (TypeError, ValueError) as error:
        raise NumabenchError(
            f"scenario: {error}. Trials are other processes, so give plain values, and the model "
            "as a saved file or as 'file.py:function'"
        ) from None
    return read_tree(document.parse(source, "scenario", lines=False), "scenario", Path(), overrides)


def read_tree(root: YamlNode, name: str, folder: Path, overrides: Sequence[str] = ()) -> Scenario:
    if not isinstance(root.value, dict) or not root.value:
        raise root.error("expected a scenario, which starts like 'base: {model: resnet50}'")
    leaves = document.flatten(root)
    for override in overrides:
        leaves = _override(leaves, protect_override(override))
    leaves = protect_leaves(leaves)
    for key, leaf in leaves.items():
        if key[0] not in (*TEXT_KEYS, *SECTIONS):
            if key[0] in Settings.model_fields:
                raise leaf.error(f"'{key[0]}' is a setting; indent it under 'base:'")
            if key[0] in Measure.model_fields:
                raise leaf.error(f"'{key[0]}' belongs under 'measure', as 'measure.{key[0]}'")
            raise leaf.error(unknown("section", key[0], (*TEXT_KEYS, *SECTIONS)))
    if not any(key[0] == "base" for key in leaves):
        raise root.error("'base' is missing; add one, such as 'base: {model: resnet50}'")

    reader = _Reader(leaves)
    directory = (folder / reader.text("directory", ".")).resolve()
    if not directory.is_dir():
        raise leaves["directory",].error(f"no folder at {directory}; correct 'directory'")
    return Scenario(
        name=reader.text("name", name),
        directory=directory,
        base=reader.base(),
        sweep=reader.axes(reader.section("sweep")),
        vary=reader.axes(reader.section("vary")),
        variants=reader.variants(),
        exclude=reader.exclude(),
        measure=reader.measure(),
        goal=reader.goal(),
        quality=reader.quality(),
        gate=reader.record("gate", Gate),
        slurm=reader.record("slurm", Slurm),
        leaves=leaves,
    )


def as_path(override: str) -> str:
    """Put a bare setting under `base`, for the options that are about one variant."""
    key = override.partition("=")[0].partition(".")[0].strip()
    return override if key in (*TEXT_KEYS, *SECTIONS) else f"base.{override}"


def _override(leaves: Leaves, override: str) -> Leaves:
    origin = f"--set {masked(override)}"
    dotted, equals, text = override.partition("=")
    if not equals or not dotted.strip():
        raise NumabenchError(f"{origin}: expected KEY=VALUE, such as --set base.batch=8")
    dotted = dotted.strip()
    path = tuple(dotted.split("."))
    if path[0] in Settings.model_fields:
        raise NumabenchError(f"{origin}: name the section too, as in --set base.{override}")
    for name in {key[1] for key in leaves if key[0] == "variants" and len(key) > 1}:
        if f"{dotted}.".startswith(f"variants.{name}."):
            path = ("variants", name, *path[2 + name.count(".") :])
    new = document.flatten(document.parse(text, origin, lines=False), path)
    replaced = [key for key, leaf in new.items() if leaf.value != {}]
    kept = {
        key: leaf
        for key, leaf in leaves.items()
        if not any(key[: len(prefix)] == prefix for prefix in replaced)
    }
    # `null` takes away an axis or a named variant; elsewhere it stays, to unset a setting.
    removes = path[0] in ("sweep", "vary") or (path[0] == "variants" and len(path) == 2)
    return kept | {key: leaf for key, leaf in new.items() if not (removes and leaf.value is None)}


class _Reader:
    def __init__(self, leaves: Leaves) -> None:
        self._leaves = leaves
        self._has_command = any("command" in key[1:3] and "args" not in key for key in leaves)
        model = leaves.get(("base", "model"))
        self._numeric_args = bool(model and builtin_arguments(str(model.value).lower()))

    def text(self, name: str, default: str) -> str:
        for key, leaf in self._leaves.items():
            if key[0] == name and leaf.value is not None:
                if len(key) > 1 or not isinstance(leaf.value, str) or "\0" in leaf.value:
                    raise leaf.error(f"'{name}' must be text; put it in quotes")
                return str(leaf.value) or default
        return default

    def section(self, name: str) -> Leaves:
        return _under({key[1:]: leaf for key, leaf in self._leaves.items() if key[0] == name}, name)

    def record(self, name: str, section: type[S]) -> S:
        changes = [read_change(section, key, leaf) for key, leaf in self.section(name).items()]
        return section.read(merge(changes))

    def measure(self) -> Measure:
        measure = self.record("measure", Measure)
        for key in measure.by:
            where = self._leaves["measure", "by"].where
            _read_setting(tuple(key.split(".")), YamlNode(None, where))
        return measure

    def goal(self) -> Goal:
        """The goal. At a fixed rate all variants serve as much, so the default is then `p99`."""
        goal, rate = self.record("goal", Goal), merge(self.base()).get("rate")
        if rate in (None, "max") or "optimize" in goal.model_fields_set:
            return goal
        return goal.model_copy(update={"optimize": "p99"})

    def quality(self) -> Quality | None:
        """The `quality` section, or `None` if it is missing or null."""
        leaves = {key[1:]: leaf for key, leaf in self._leaves.items() if key[0] == "quality"}
        if not any(key or leaf.value is not None for key, leaf in leaves.items()):
            return None
        return self.record("quality", Quality)

    def base(self) -> Changes:
        changes = self.changes(self.section("base"))
        for change in changes:
            if change.is_wildcard:
                raise change.error(
                    f"'{change.value}' stands for several variants, and 'base' is one; "
                    f"move '{change.key}' under 'sweep' or 'vary'"
                )
        return changes

    def changes(self, leaves: Leaves) -> Changes:
        return tuple(
            _read_setting(key, self._argument(leaf) if key[:1] == ("args",) else leaf)
            for key, leaf in leaves.items()
        )

    def _argument(self, leaf: YamlNode) -> YamlNode:
        if self._numeric_args and isinstance(leaf.value, str):
            return replace(leaf, value=document.Bare(leaf.value))
        return as_typed(leaf) if self._has_command else leaf

    def axes(self, leaves: Leaves) -> tuple[Axis, ...]:
        axes = []
        for key, leaf in sorted(leaves.items()):
            _read_setting(key, YamlNode(None, leaf.where))
            if key == ("cpus",):
                refuse_ambiguous_cpus(leaf.items())
            if leaf.value not in (None, [], {}):
                axes.append(tuple(self.changes(document.flatten(i, key)) for i in leaf.items()))
        return tuple(axes)

    def variants(self) -> dict[str, Changes]:
        by_name: dict[str, Leaves] = defaultdict(dict)
        for (name, *rest), leaf in self.section("variants").items():
            if not name.strip() or name == "baseline" or name.startswith("baseline["):
                raise leaf.error(f"a variant cannot be named '{name}'; give it another name")
            if not name.isprintable():
                raise leaf.error(f"the name {name!r} holds a control character; remove it")
            by_name[name][tuple(rest)] = leaf
        return {name: self.changes(_under(leaves, name)) for name, leaves in by_name.items()}

    def exclude(self) -> tuple[tuple[Axis, ...], ...]:
        listed = self._leaves.get(("exclude",))
        if listed and isinstance(listed.value, list):
            rules = [_under(document.flatten(rule), "exclude") for rule in listed.value]
        else:
            rules = [self.section("exclude")]
        return tuple(filter(None, map(self.axes, rules)))


def _read_setting(key: Key, leaf: YamlNode) -> Change:
    return read_change(Settings, with_whole_input_name(key, leaf.value in (None, {})), leaf)


def _under(leaves: Leaves, name: str) -> Leaves:
    """The keys of a mapping, which may be empty but cannot be a value."""
    if () in leaves and leaves[()].value not in (None, {}, []):
        raise leaves[()].error(f"'{name}' holds 'key: value' pairs, with a space after each colon")
    return {key: leaf for key, leaf in leaves.items() if key}
