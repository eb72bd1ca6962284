"""A check: each variant as it was and as it is, side by side."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from numabench.analysis.scheduling.gating import gate_agenda
from numabench.errors import NumabenchError, abridged
from numabench.experiment.run import Experiment
from numabench.machine.git import check_out, commit_of, ignored_files, repository_of
from numabench.machine.tools import LocalTools
from numabench.machine.topology import Topology
from numabench.plan.planner import Plan, make_plan
from numabench.plan.records import Notice, Planned
from numabench.scenario.reading import Scenario, as_path
from numabench.scenario.secrets import protect_override
from numabench.scenario.starter import is_workload, read_bare
from numabench.store.folder import RESULTS
from numabench.store.reading import HEADER_FILE
from numabench.store.records import Check

_NAMED = 5


@dataclass(frozen=True)
class OldSide:
    revision: str | None
    overrides: Sequence[str]


def plan_check(
    source: str, overrides: Sequence[str], only: Sequence[str], old: OldSide, topology: Topology
) -> tuple[Scenario, Experiment]:
    scenario, tools = read_bare(source, overrides), LocalTools(topology)
    new_plan = make_plan(scenario, topology, tools, only)
    old_scenario = _old_scenario(source, scenario, overrides, old)
    news = {variant.name: variant for variant in new_plan.variants if not variant.same_as}
    olds = {
        variant.name: variant
        for variant in make_plan(old_scenario, topology, tools).variants
        if variant.name in news or not (only or variant.same_as)
    }
    commit = commit_of(scenario.directory, old.revision) if old.revision else None
    variants = tuple(side for name in news for side in _sides(olds.get(name), news[name], commit))
    added = tuple(name for name in news if name not in olds)
    removed = tuple(name for name in olds if name not in news)
    check = Check(source, old.revision, tuple(map(protect_override, old.overrides)), added, removed)
    warnings = list(new_plan.warnings)
    if old.revision:
        warnings += _shared_files(repository_of(scenario.directory))
    if not old.overrides:
        warnings += _other_settings(olds, news)
    plan = Plan(variants, tuple(warnings))
    experiment = Experiment(plan, lambda loop: gate_agenda(loop.evidence), check)
    goal = scenario.goal.for_comparing(variant.settings for variant in variants)
    return replace(scenario, goal=goal), experiment


def _shared_files(repository: Path) -> Iterator[Notice]:
    def is_tooling(name: Path) -> bool:
        folder = repository / name
        hidden = any(part.startswith(".") or part.endswith(".egg-info") for part in name.parts)
        marks = ("pyvenv.cfg", "conda-meta", HEADER_FILE)
        return hidden or name.parts[0] == RESULTS.name or any((folder / m).exists() for m in marks)

    if names := [str(name) for name in ignored_files(repository) if not is_tooling(name)]:
        listed = abridged(names, _NAMED)
        message = (
            f"both sides share what git ignores ({listed}); if the code builds or caches any of "
            "that, delete it before the check"
        )
        yield Notice("shared-files", None, message)


def _other_settings(olds: dict[str, Planned], news: dict[str, Planned]) -> Iterator[Notice]:
    for name in filter(olds.__contains__, news):
        was = dict(olds[name].settings)
        if keys := [key for key, value in news[name].settings if value != was[key]]:
            yield Notice("other-settings", name, f"the old side has another {', '.join(keys)}")


def _old_scenario(source: str, new: Scenario, overrides: Sequence[str], old: OldSide) -> Scenario:
    overrides = [*overrides, *map(as_path, old.overrides)]
    if not old.revision:
        return read_bare(source, overrides)
    checkout = check_out(new.directory, old.revision)
    path = Path(source).parent.resolve() / Path(source).name
    if is_workload(source) or not path.is_relative_to(checkout.repository):
        scenario = read_bare(source, overrides)
        return replace(scenario, directory=checkout.place_of(scenario.directory))
    if not checkout.place_of(path).exists():
        commit = commit_of(new.directory, old.revision)[:8]
        raise NumabenchError(
            f"{source} is not in {old.revision} ({commit}), so there is no old side to measure; "
            "commit the scenario first, or give a later revision with --against"
        )
    try:
        return read_bare(str(checkout.place_of(path)), overrides)
    except NumabenchError as error:
        message = str(error).replace(f"{checkout.root}/", "")
        raise NumabenchError(f"in {old.revision}: {message}") from None


def _sides(old: Planned | None, new: Planned, commit: str | None) -> tuple[Planned, ...]:
    new = replace(new, generated=False)  # Each side is measured, however like the other it is.
    if old is None:
        return (replace(new, baseline=new.name),)  # It only has to run.
    name = f"{old.name} (old)"
    settings = old.settings.model_copy(update={"revision": old.settings.revision or commit})
    return (
        replace(old, name=name, baseline=name, settings=settings, changed=new.changed),
        replace(new, baseline=name),
    )
