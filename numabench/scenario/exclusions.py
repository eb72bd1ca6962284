"""The rules under `exclude`, indexed so that thousands of them cost a variant little."""

from collections import defaultdict
from functools import cache

from numabench.scenario.changes import Change, spell
from numabench.scenario.reading import Axis
from numabench.scenario.settings import Settings

Rule = tuple[Axis, ...]
"""One exclusion. It matches if, on each of its axes, all the changes of one alternative do."""


class Exclusions:
    def __init__(self, rules: tuple[Rule, ...]) -> None:
        self._by_value: dict[str, dict[str, set[int]]] = defaultdict(lambda: defaultdict(set))
        """For a key and a value, the rules that can match only if the setting has that value."""
        self._unindexed: set[int] = set()
        self._rules = rules
        for number, rule in enumerate(rules):
            axes = (axis for axis in rule if all(one and not one[0].is_wildcard for one in axis))
            if axis := min(axes, key=self._crowding, default=None):
                for first, *_ in axis:
                    self._by_value[first.key][spell(first.value)].add(number)
            else:
                self._unindexed.add(number)

    def _crowding(self, axis: Axis) -> int:
        return sum(len(self._by_value[one[0].key][spell(one[0].value)]) for one in axis)

    def match(self, settings: Settings) -> bool:
        @cache
        def actual(key: str) -> str:
            return spell(settings.at(key))

        def holds(change: Change) -> bool:
            if change.is_wildcard:
                return actual(change.key).startswith(change.value.removesuffix("*"))
            return actual(change.key) == spell(change.value)

        indexed = (values.get(actual(key), ()) for key, values in self._by_value.items())
        return any(
            all(any(all(map(holds, one)) for one in axis) for axis in self._rules[number])
            for number in self._unindexed.union(*indexed)
        )
