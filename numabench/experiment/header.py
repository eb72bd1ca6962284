"""What a run records about itself before it starts, and what must still hold to resume it."""

import hashlib
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path

from numabench.errors import NumabenchError
from numabench.machine.git import commit_of, describe_tree
from numabench.machine.host import describe_host
from numabench.machine.topology import Topology
from numabench.plan.planner import Plan
from numabench.runner.processes.procfs import own_memory_policy
from numabench.scenario.reading import Scenario
from numabench.scenario.settings import Settings
from numabench.store.records import FORMAT, Header

_HASHED_BYTES = 2**20


def make_header(scenario: Scenario, plan: Plan, topology: Topology) -> Header:
    names = {name for variant in plan.variants for name in _file_names(variant.settings)}
    revisions = {variant.settings.revision for variant in plan.variants}
    commit, uncommitted = describe_tree(scenario.directory)
    return Header(
        format=FORMAT,
        name=scenario.name,
        started=datetime.now().astimezone().isoformat(timespec="seconds"),
        host=describe_host(topology),
        inherited_memory=own_memory_policy(),
        measure=scenario.measure,
        goal=scenario.goal,
        variants=plan.variants,
        files={
            name: _digest(path)
            for name in sorted(names)
            if (path := scenario.directory / name).is_file()
        }
        | {name: commit_of(scenario.directory, name) for name in filter(None, revisions)},
        gate=scenario.gate,
        commit=commit,
        uncommitted=uncommitted,
    )


def _file_names(settings: Settings) -> Iterator[str]:
    if settings.model:
        yield settings.model.partition(".py:")[0] + (".py" if ".py:" in settings.model else "")
    yield from (word for word in (settings.command or ())[:2] if word.endswith((".py", ".sh")))
    yield from settings.imports


def _digest(path: Path) -> str:
    """Of the size and the beginning, since a model may take gigabytes."""
    with path.open("rb") as file:
        content = b"%d:%b" % (path.stat().st_size, file.read(_HASHED_BYTES))
    return hashlib.sha256(content).hexdigest()[:16]


def refuse_changes(folder: Path, stored: Header, now: Header) -> None:
    for subject, aspects in (("machine", _machine), ("scenario", _scenario)):
        old, new = aspects(stored), aspects(now)
        if changed := [name for name in old | new if old.get(name) != new.get(name)]:
            raise NumabenchError(
                f"{folder}: the {subject} has changed since this run began "
                f"({', '.join(changed[:5])}), so new rounds would not compare with the old; "
                "restore it, with the same --set and --only, or start a new run without --resume"
            )


def _machine(header: Header) -> dict[str, object]:
    host, topology = header.host, header.host.topology
    return {
        "CPU": host.cpu,
        "kernel": host.kernel,
        "libraries": host.libraries,
        "topology": (topology.cores, topology.domains),
        "allowed CPUs": topology.allowed_cpus,
        "allowed nodes": topology.allowed_nodes,
        "GPUs": [gpu.uuid for variant in header.variants for gpu in variant.gpus],
        "CPU quota": host.tuning.cpu_quota,
        "memory policy": header.inherited_memory,
        "environment": host.env,
    }


def _scenario(header: Header) -> dict[str, object]:
    variants = {variant.name: (variant.asked, variant.status) for variant in header.variants}
    return {"measure": header.measure, "goal": header.goal, **variants, **header.files}
