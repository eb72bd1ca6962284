"""A check: each variant as it was and as it is, side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from numabench.analysis.scheduling.gating import gate_agenda
from numabench.errors import NumabenchError
from numabench.experiment.run import Experiment
from numabench.experiment.side_plans import SidePlanner
from numabench.machine.discovery.tools import LocalTools
from numabench.machine.topology import Topology
from numabench.plan.planner import Plan, make_plan
from numabench.plan.records import Notice, Planned
from numabench.scenario.reading import Scenario, as_path
from numabench.scenario.secrets import protect_override
from numabench.scenario.starter import read_bare
from numabench.sides.side import side_at
from numabench.sources.git import commit_of
from numabench.store.records import Check


@dataclass(frozen=True)
class OldSide:
    revision: str | None
    overrides: Sequence[str]


def plan_check(
    source: str, overrides: Sequence[str], only: Sequence[str], old: OldSide, topology: Topology
) -> tuple[Scenario, Experiment]:
    scenario, of_old = read_bare(source, overrides), [*overrides, *map(as_path, old.overrides)]
    if old.revision:
        planner = SidePlanner(source, scenario, topology)
        side_at.cache_clear()  # The working tree may have changed since an earlier check.
        old_plan = _plan_at(planner, old.revision, of_old)
        new_plan = planner.plan(side_at(scenario.directory, None), overrides, only, None)
    else:
        tools = LocalTools(topology)
        new_plan = make_plan(scenario, topology, tools, only)
        old_plan = make_plan(read_bare(source, of_old), topology, tools)
    news = {variant.name: variant for variant in new_plan.variants if not variant.same_as}
    olds = {
        variant.name: variant
        for variant in old_plan.variants
        if variant.name in news or not (only or variant.same_as)
    }
    variants = tuple(side for name in news for side in _sides(olds.get(name), news[name]))
    added = tuple(name for name in news if name not in olds)
    removed = tuple(name for name in olds if name not in news)
    check = Check(source, old.revision, tuple(map(protect_override, old.overrides)), added, removed)
    warnings = list(new_plan.warnings)
    if not old.overrides:
        warnings += _other_settings(olds, news)
    plan = Plan(variants, tuple(warnings))
    experiment = Experiment(plan, lambda loop: gate_agenda(loop.evidence), check)
    goal = scenario.goal.for_comparing(variant.settings for variant in variants)
    return replace(scenario, goal=goal), experiment


def _plan_at(planner: SidePlanner, revision: str, overrides: Sequence[str]) -> Plan:
    commit = commit_of(planner.today.directory, revision)
    side = side_at(planner.today.directory, commit)
    file = planner.file_in(side)
    if file and not file.exists():
        raise NumabenchError(
            f"{planner.source} is not in {revision} ({commit[:8]}), so there is no old side to "
            "measure; commit the scenario first, or give a later revision with --against"
        )
    try:
        return planner.plan(side, overrides, (), file)
    except NumabenchError as error:
        raise NumabenchError(f"in {revision}: {error}") from None


def _other_settings(olds: dict[str, Planned], news: dict[str, Planned]) -> Iterator[Notice]:
    for name in filter(olds.__contains__, news):
        was = dict(olds[name].settings) | {"revision": news[name].settings.revision}
        if keys := [key for key, value in news[name].settings if value != was[key]]:
            yield Notice("other-settings", name, f"the old side has another {', '.join(keys)}")


def _sides(old: Planned | None, new: Planned) -> tuple[Planned, ...]:
    new = replace(new, generated=False)  # Each side is measured, however like the other it is.
    if old is None:
        return (replace(new, baseline=new.name),)  # It only has to run.
    name = f"{old.name} (old)"
    return (
        replace(old, name=name, baseline=name, changed=new.changed),
        replace(new, baseline=name),
    )
