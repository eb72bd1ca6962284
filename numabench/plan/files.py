"""The files that a workload names. Resuming digests them, and the sides of a gate share them."""

import os
from collections.abc import Iterator
from pathlib import Path

from numabench.plan.records import Tree
from numabench.scenario.reading import Scenario
from numabench.scenario.settings import Settings
from numabench.workloads.files.parts import parts_of


def named_files(settings: Settings, directory: Path) -> Iterator[str]:
    """Its model with any external weights, its inputs and its code, relative to `directory`."""
    for name in _model_and_inputs(settings):
        path = directory / Path(name).expanduser()
        beside = (os.path.relpath(part, path.parent) for part in parts_of(path)[1:])
        yield from (name, *(str(Path(name).parent / part) for part in beside))
    yield from (word for word in settings.command or () if word.endswith((".py", ".sh")))
    yield from (name for name in settings.imports if name.endswith(".py"))


def tree_of(scenario: Scenario) -> Tree:
    """What a copy of the repository needs before this scenario can be planned in it."""
    stated = [
        Settings.model_construct(**{change.key: change.value})
        for change in scenario.changes
        if change.key in ("model", "inputs", "python")
    ]
    files = [name for settings in stated for name in _model_and_inputs(settings)]
    if scenario.quality and scenario.quality.calibration:
        files.append(scenario.quality.calibration)
    return Tree(
        scenario.gate.build,
        scenario.gate.shared,
        tuple(dict.fromkeys(settings.python for settings in stated if settings.python)),
        tuple(dict.fromkeys(files)),
    )


def _model_and_inputs(settings: Settings) -> Iterator[str]:
    if settings.model and settings.kind.is_users_code:
        yield settings.model.rpartition(":")[0]
    elif settings.model and settings.kind.is_saved:
        yield settings.model
    if isinstance(settings.inputs, str):
        yield settings.inputs
