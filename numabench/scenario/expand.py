"""From a scenario to its variants, each with a name and a baseline."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, product

from numabench.errors import NumabenchError, unknown
from numabench.machine.topology import Topology
from numabench.scenario.changes import Change, Changes, name_of, settings_from, spell
from numabench.scenario.checks import Checker
from numabench.scenario.exclusions import Exclusions
from numabench.scenario.quality import quality_faults
from numabench.scenario.reading import Axis, Scenario
from numabench.scenario.settings import Scope, Settings

MAX_VARIANTS = 5000
BASELINE = "baseline"


@dataclass(frozen=True)
class Variant:
    name: str
    settings: Settings
    baseline: str
    changed: tuple[str, ...]
    """The dotted keys in which it differs from the scenario's `base`."""
    base_batch: int
    generated: bool


def expand(scenario: Scenario, topology: Topology) -> list[Variant]:
    """The scenario's variants. Baselines come before those that are compared with them."""
    sweep = [expand_axis(axis, topology) for axis in scenario.sweep]
    vary = [changes for axis in scenario.vary for changes in expand_axis(axis, topology)]
    named = dict(_named(scenario, topology))
    total = 1 + (math.prod(map(len, sweep)) if sweep else 0) + len(vary) + len(named)
    if total > MAX_VARIANTS:
        leaves = scenario.leaves.items()
        first = next(leaf for key, leaf in leaves if key[0] in ("sweep", "vary", "variants"))
        raise first.error(
            f"{total:,} variants, and the limit is {MAX_VARIANTS:,}; move keys from 'sweep' to "
            "'vary', which tries one change at a time"
        )

    if scenario.quality and (
        fault := next(quality_faults(scenario.quality, scenario.directory), None)
    ):
        stated = {key[1:]: leaf for key, leaf in scenario.leaves.items() if key[0] == "quality"}
        raise stated.get(fault[:1], next(iter(stated.values()))).error(fault[1])
    variants = _Variants(scenario)
    combinations = [tuple(chain(*parts)) for parts in product(*sweep)] if sweep else []
    for changes in (*combinations, *vary):
        variants.add_generated(changes)
    variants.check_exclusions()
    for name, changes in named.items():
        variants.add_named(name, changes)
    return variants.all()


def expand_axis(axis: Axis, topology: Topology) -> list[Changes]:
    return [
        combination
        for changes in axis
        for combination in product(*(_alternatives(change, topology) for change in changes))
    ]


def _alternatives(change: Change, topology: Topology) -> list[Change]:
    if not change.is_wildcard:
        return [change]
    kind = change.value.removesuffix(":*")
    if change.key == "memory":
        usable = sorted(topology.allowed_nodes)
    elif change.key == "device":
        usable = list(range(len(topology.visible_gpus)))
    else:
        usable = [n for n, cpus in topology.domains[kind].items() if cpus & topology.allowed_cpus]
    # With none, number 0 stands in, so that the plan shows a skip with its reason.
    return [replace(change, value=f"{kind}:{number}") for number in usable or [0]]


def _named(scenario: Scenario, topology: Topology) -> Iterator[tuple[str, Changes]]:
    for name, changes in scenario.variants.items():
        wild = {change.key for change in changes if change.is_wildcard}
        for concrete in expand_axis((changes,), topology):
            chosen = name_of(change for change in concrete if change.key in wild)
            yield f"{name}[{chosen}]" if chosen else name, concrete


class _Variants:
    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario
        self._checker = Checker(scenario.directory, scenario.goal, scenario.quality)
        self._base = settings_from(scenario.base)
        self._checker.check(self._base, scenario.base)
        self._by = sorted(scenario.own_baselines)
        baseline = Variant(
            BASELINE, self._base, BASELINE, (), self._base.batch_size, generated=False
        )
        self._baselines = {BASELINE: baseline}
        self._others: dict[str, Variant] = {}
        self._exclusions = Exclusions(scenario.exclude)

    def all(self) -> list[Variant]:
        """Every variant. A named one that equals the baseline made for it takes its place."""
        names = {}
        for one in reversed(self._others.values()):
            is_alike = one.settings == self._baselines[one.baseline].settings
            if is_alike and not one.generated and one.baseline != BASELINE:
                names[one.baseline] = one.name
        baselines = [
            self._others[names[name]] if name in names else one
            for name, one in self._baselines.items()
        ]
        others = [one for one in self._others.values() if one.name not in names.values()]
        return [
            replace(one, baseline=names.get(one.baseline, one.baseline))
            for one in (*baselines, *others)
        ]

    def add_generated(self, changes: Changes) -> None:
        name = name_of(changes)
        settings = settings_from(self._scenario.base, changes)
        if name not in self._others and not self._exclusions.match(settings):
            self._others[name] = self._variant(name, changes, settings, generated=True)

    def add_named(self, name: str, changes: Changes) -> None:
        if name in self._others:
            leaves = self._scenario.leaves.items()
            where = next((leaf.where for key, leaf in leaves if key[1:2] == (name,)), "variants")
            raise NumabenchError(f"{where}: a generated variant is named '{name}' too; rename it")
        settings = settings_from(self._scenario.base, changes)
        self._others[name] = self._variant(name, changes, settings, generated=False)

    def _variant(self, name: str, changes: Changes, settings: Settings, generated: bool) -> Variant:
        self._checker.check(settings, (*self._scenario.base, *changes))
        changed = [change for change in changes if self._differs(settings, change.key)]
        keys = tuple(sorted(change.key for change in changed))
        rate = next((change for change in changed if change.key == "rate"), None)
        if rate and "rate" not in self._by:
            raise rate.error(
                "variants at different rates cannot share a baseline; remove 'measure.by: []'"
            )
        baseline = self._baseline_for(settings, changed)
        return Variant(name, settings, baseline, keys, self._base.batch_size, generated)

    def _differs(self, settings: Settings, key: str) -> bool:
        return bool(settings.at(key) != self._base.at(key))

    def _baseline_for(self, settings: Settings, changed: list[Change]) -> str:
        by = [key for key in self._by if self._differs(settings, key)]
        if not by:
            return BASELINE
        name = f"{BASELINE}[{','.join(f'{key}={spell(settings.at(key))}' for key in by)}]"
        if name not in self._baselines:
            # Another model comes with what it needs to load, which the base's model may not share.
            kept = {*by, *(Settings.names_in(Scope.LOADING) if "model" in by else ())}
            own = [c for c in changed if any(f"{c.key}.".startswith(f"{key}.") for key in kept)]
            settings = settings_from(self._scenario.base, own)
            keys = tuple(sorted(change.key for change in own))
            self._baselines[name] = Variant(
                name, settings, name, keys, self._base.batch_size, generated=False
            )
        return name

    def check_exclusions(self) -> None:
        """Refuse a rule on an unknown name under `args` or `env`, which would exclude nothing."""
        scenario = self._scenario
        known = {
            change.key for change in chain(scenario.base, *chain(*scenario.sweep, *scenario.vary))
        }
        for change in chain(*chain(*chain(*scenario.exclude))):
            if change.path[0] in ("args", "env") and change.key not in known:
                raise change.error(f"exclude: {unknown('key', change.key, known)}")
