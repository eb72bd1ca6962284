"""The candidates of a search, which are planned one at a time and never all listed."""

import json
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from itertools import chain

from numabench.errors import NumabenchError
from numabench.machine.discovery.tools import Tools
from numabench.machine.topology import Topology
from numabench.plan.planner import launch_key, make_plan
from numabench.plan.records import Planned
from numabench.scenario.changes import Change, Changes, name_of, settings_from
from numabench.scenario.expand import BASELINE, expand_axis
from numabench.scenario.likely_frameworks import likely_capabilities
from numabench.scenario.reading import Scenario
from numabench.store.records import Choice
from numabench.workloads.capabilities import Can
from numabench.workloads.runtimes.int8 import INT8, INT8_RECIPES
from numabench.workloads.runtimes.registry import runtimes_to_try

_NEEDS = {
    "device": Can.USE_GPU,
    "batching": Can.RESIZE,
    "freeze": Can.FREEZE,
    "instances": Can.SHARE_WORK,
    "xla": Can.TAKE_TENSORFLOW_OPTIONS,
    "onednn": Can.TAKE_TENSORFLOW_OPTIONS,
    "grappler.remapping": Can.TAKE_TENSORFLOW_OPTIONS,
    "intra_op": Can.TAKE_INTRA_OP,
    "inter_op": Can.TAKE_INTER_OP,
}
"""What a workload must be able to do for each axis to be worth searching."""


def default_space(topology: Topology, stated: Scenario, *, lower_precision: bool) -> list[str]:
    """Overrides for what usually matters on a machine of this shape, the likeliest first."""
    base, allowed = settings_from(stated.base), topology.allowed_cpus
    able = likely_capabilities(base, stated.directory)
    able |= Can.SHARE_WORK if base.sync else Can(0)  # Ranks share any program's work.
    cores = topology.count_cores(allowed)
    several_nodes = len(topology.nodes_of(allowed)) > 1
    shares = sorted({cores // each for each in (1, 2, 4, 8) if cores // each > 1})
    half = [cores // 2] if cores > 1 else []
    fast = ["performance"] if topology.efficiency & allowed else []
    axes: dict[str, Sequence[object]] = {
        "device": ["gpu:*"] if topology.visible_gpus else [],
        "runtime": runtimes_to_try(base.source, able),
        "batching": [{"size": 4}, {"size": 16}] if base.rate else [],
        "freeze": [True],
        "instances": ["per-node", *shares] if several_nodes else shares,
        "xla": ["jit", "auto"],
        "onednn": [True, False],
        "inter_op": [1, 2] if cores > 2 else [1],
        "intra_op": ["cores", *half] if cores < len(allowed) else half,
        "cores": [] if Can.TAKE_INTRA_OP in able else half,
        "memory": ["local", "interleave"] if several_nodes else [],
        "cpus": ["node:*", *fast] if several_nodes else fast,
        "smt": [False] if cores < len(allowed) else [],
        "allocator": ["tcmalloc", "jemalloc"],
        "grappler.remapping": [False],
    }
    chosen = [
        f"vary.{key}={json.dumps(values)}"
        for key, values in axes.items()
        if values and _NEEDS.get(key, Can(0)) in able
    ]
    return [*precisions(topology, stated), *chosen] if lower_precision else chosen


def precisions(topology: Topology, stated: Scenario) -> list[str]:
    """Overrides for the axes of `--lower-precision` that the scenario does not state itself."""
    floats = ["bfloat16", *(["float16"] if topology.visible_gpus else [])]
    axes = {"precision": floats}
    if stated.quality:  # Without that, int8 could not win.
        axes = {"precision": [INT8, *floats], "int8_recipe": list(INT8_RECIPES)}
    varied = {change.key for change in stated.changes if change not in stated.base}
    return [f"vary.{key}={json.dumps(values)}" for key, values in axes.items() if key not in varied]


class Space:
    def __init__(self, scenario: Scenario, topology: Topology, tools: Tools) -> None:
        self._scenario = replace(scenario, sweep=(), vary=(), variants={})
        self._topology = topology
        self._tools = tools
        self.baseline = make_plan(self._scenario, topology, tools).variants[0]
        self.axes = self._read_axes(scenario)
        """The alternatives for each key, of which the first changes nothing."""
        self.origin: Choice = (0,) * len(self.axes)
        self.plan = cache(self._plan)
        self.refusal: str | None = None
        """Why the latest impossible candidate was impossible."""

    def _read_axes(self, scenario: Scenario) -> list[list[Changes]]:
        axes: dict[frozenset[str], dict[str, Changes]] = defaultdict(dict)
        for axis in (*scenario.sweep, *scenario.vary):
            keys = frozenset(change.key for change in chain(*axis))
            for changes in expand_axis(axis, self._topology):
                if settings_from(scenario.base, changes) != settings_from(scenario.base):
                    axes[keys][name_of(changes)] = changes
        for change in chain(*(chain(*axis.values()) for axis in axes.values())):
            if change.key in scenario.own_baselines:
                raise change.error(
                    f"each '{change.key}' has a baseline of its own, and a search has one; tune "
                    f"them one at a time, with --set base.{change.key}=..."
                )
        written = [".".join(key[1:]) for key in scenario.leaves]
        ordered = sorted(axes, key=lambda keys: _first_mention(keys, written))
        return [[(), *axes[keys].values()] for keys in ordered]

    def changes(self, choice: Choice) -> Changes:
        """A candidate's changes. In training, `instances` brings `sync`, to make them ranks."""
        changes = tuple(chain(*(axis[n] for axis, n in zip(self.axes, choice, strict=True))))
        keys, base = {change.key: change for change in changes}, self.baseline.settings
        if base.mode == "training" and "instances" in keys and "sync" not in keys:
            is_one_job = not self.baseline.trains_independently
            if is_one_job and not settings_from(self._scenario.base).sync:
                return (*changes, Change(("sync",), True, keys["instances"].where))
        return changes

    def _plan(self, choice: Choice) -> Planned | None:
        """A candidate's plan, or `None` if it is excluded, makes no sense or cannot run here."""
        if choice == self.origin:
            return self.baseline
        scenario = replace(self._scenario, vary=((self.changes(choice),),))
        try:
            planned = make_plan(scenario, self._topology, self._tools).variants[-1]
        except NumabenchError as error:
            self.refusal = str(error)
            return None
        if planned.same_as:
            return self.baseline
        if planned.trains_independently and not self.baseline.trains_independently:
            self.refusal = f"{planned.name}: independent jobs do not train one model any faster"
            return None
        if planned.status != "ok":
            self.refusal = f"{planned.name}: {planned.reason}"
        return planned if planned.status == "ok" and planned.name != BASELINE else None

    def launch(self, choice: Choice) -> Hashable | None:
        planned = self.plan(choice)
        if planned and planned.settings.xla in ("jit", "aot"):  # These bypass Grappler.
            settings = planned.settings.model_copy(update={"grappler": True})
            planned = replace(planned, settings=settings)
        return planned and launch_key(planned, self._topology)

    def shortest(self, choice: Choice) -> Choice:
        """The same launch, without the changes that make no difference to it."""
        for axis in changed_axes(choice):
            if self.launch(fewer := with_value(choice, axis, 0)) == self.launch(choice):
                choice = fewer
        return choice

    def openings(self) -> Iterator[Choice]:
        """The candidates to try first: each change alone, and each precision in each runtime.

        A recipe for int8 takes long to try, and waits until a runtime has shown its default one.
        """
        keys = [axis[-1][0].key for axis in self.axes]
        lowering = "precision" if "precision" in keys else "int8_recipe"
        for key in (key for key in keys if key != "int8_recipe" or key == lowering):
            yield from self.neighbours(self.origin, key)
        for in_runtime in self.neighbours(self.origin, "runtime"):
            yield from self.neighbours(in_runtime, lowering)

    def neighbours(self, choice: Choice, key: str | None = None) -> Iterator[Choice]:
        """The candidates that differ from this one in one axis: any, or that of this `key`."""
        for axis, alternatives in enumerate(self.axes):
            if key in (None, alternatives[-1][0].key):
                others = (number for number in range(len(alternatives)) if number != choice[axis])
                yield from (with_value(choice, axis, number) for number in others)


def _first_mention(keys: frozenset[str], written: list[str]) -> int:
    return min((written.index(key) for key in keys if key in written), default=len(written))


def changed_axes(choice: Choice) -> list[int]:
    return [axis for axis, number in enumerate(choice) if number]


def with_value(choice: Choice, axis: int, number: int) -> Choice:
    return (*choice[:axis], number, *choice[axis + 1 :])
